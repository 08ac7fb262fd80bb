package actuator

import (
	"context"
	"fmt"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/cloud"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/restore"
)

// This file has what the operations do if the delegate lists its VMs.

// refuseIfVMsRun comes before a namespace's first class, through which MCM would delete them all.
func (r *reconciliation) refuseIfVMsRun(ctx context.Context) error {
	lister, lists := r.delegate.(delegate.VMLister)
	if !lists || r.view.Objects || len(r.goal.Wanted) == 0 {
		return nil
	}
	vms, err := cloud.List(ctx, lister, r.worker)
	if err != nil || len(vms) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s has no machine objects, but the cloud has %s, which MCM would delete: %s; "+
		"make sure that no other seed runs this Shoot, and then adopt them by annotating the Worker with %s=%s",
		restore.ErrMissingState, kube.Describe(r.worker), prose.Count(len(vms), "VM"), prose.List(cloud.Describe(vms)),
		v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationRestore)
}

func (o *operation) announceAdoption(result *restore.Result) {
	var parts []string
	if len(result.Adopted) > 0 {
		parts = append(parts, fmt.Sprintf("Adopted %s that the snapshot lacks: %s.", prose.Count(len(result.Adopted), "VM"), prose.List(result.Adopted)))
	}
	if len(result.Unverified) > 0 {
		parts = append(parts, fmt.Sprintf("%d of them may be out of date, and are kept: see the Machines with the label %s=%s.",
			len(result.Unverified), machines.RecoveredLabel, machines.Unverified))
	}
	if len(parts) > 0 {
		o.announce(corev1.EventTypeWarning, "VMsAdopted", "%s", strings.Join(parts, " "))
	}
	if len(result.Gone) > 0 {
		o.announce(corev1.EventTypeWarning, "VMsGone", "The cloud has no VM for %s: %s", prose.Count(len(result.Gone), "saved machine"), prose.List(result.Gone))
	}
}

// awaitAdoption comes before Reconcile scales a deployment down to its maximum. Until MCM
// has looked at an adopted Machine, that may name the wrong node, and so would not be drained.
func (o *operation) awaitAdoption(ctx context.Context, result *restore.Result) error {
	if _, lists := o.delegate.(delegate.VMLister); !lists || !result.Resumed && len(result.Adopted) == 0 || shoot.WantsHibernation(o.cluster) {
		return nil
	}
	_, err := o.poll(ctx, machines.Machines, func(seen *machines.Objects) (wait.Status, error) {
		unseen := kube.Filter(seen.Machines, func(m *machinev1alpha1.Machine) bool {
			how := m.Labels[machines.RecoveredLabel]
			return how != "" && how != machines.Replaced && m.Status.CurrentStatus.Phase == "" && m.DeletionTimestamp == nil
		})
		if len(unseen) == 0 {
			return wait.Status{}, nil
		}
		return wait.For("machine-controller-manager to find the VMs of %s", prose.List(kube.Names(unseen))), nil
	})
	return err
}
