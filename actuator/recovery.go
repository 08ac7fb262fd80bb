package actuator

import (
	"context"
	"fmt"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
)

// This file has what the operations do about VMs that may have no Machine.

// refuseIfObjectsAreLost is for a Worker under a gardenlet, which has no snapshot to show that it had VMs.
func (r *reconciliation) refuseIfObjectsAreLost(context.Context) error {
	_, lists := r.delegate.(delegate.VMLister)
	lost := !r.view.Objects && len(r.worker.Status.MachineDeployments) > 0 && len(r.goal.Wanted) > 0
	if !lost || lists || r.ownsState() || shoot.Hibernated(r.cluster) || r.view.RestoreAsked && workers.HasState(r.worker) {
		return nil
	}
	return fmt.Errorf("%w: %s has had MachineDeployments and now has no machine objects, so MCM would delete the VMs that may still run; "+
		`put a snapshot of them into status.state, or {"machineDeployments":{}} if there are none, and annotate the Worker with %s=%s`,
		restore.ErrMissingState, kube.Describe(r.worker), v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationRestore)
}

// refuseIfVMsRun comes before a namespace's first class, through which MCM would delete them all.
func (r *reconciliation) refuseIfVMsRun(ctx context.Context) error {
	lister, lists := r.delegate.(delegate.VMLister)
	if !lists || r.view.Objects || len(r.goal.Wanted) == 0 {
		return nil
	}
	vms, err := delegates.ListVMs(ctx, lister, r.worker)
	if err != nil || len(vms) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s has no machine objects, but the cloud has %s, which MCM would delete: %s; "+
		"make sure that no other seed runs this Shoot, and then adopt them by annotating the Worker with %s=%s",
		restore.ErrMissingState, kube.Describe(r.worker), prose.Count(len(vms), "VM"), prose.List(delegates.DescribeVMs(vms)),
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

func (r *reconciliation) mayHaveAdopted() bool {
	_, lists := r.delegate.(delegate.VMLister)
	return lists && r.view.RestoreAsked && !r.goal.Hibernating
}

// awaitAdoptedMachines comes before a Restore scales a deployment with adopted VMs down to its
// maximum. Until MCM has looked at a Machine, that may name the wrong node, and so would
// not be drained. The adopted ones are then deleted first, because a list may name a VM that is gone.
func (r *reconciliation) awaitAdoptedMachines(ctx context.Context) error {
	if !r.mayHaveAdopted() {
		return nil
	}
	live, err := r.readLive(ctx, machines.Deployments)
	if err != nil {
		return err
	}
	shrinking := sets.New[string]()
	for _, change := range r.goal.Plan(live.Deployments) {
		if change.Current != nil && change.Desired.Spec.Replicas < change.Current.Spec.Replicas {
			shrinking.Insert(change.Current.Name)
		}
	}
	if len(shrinking) == 0 {
		return nil
	}
	var adopted []*machinev1alpha1.Machine
	if _, err := r.poll(ctx, machines.Machines, func(seen *machines.Objects) (wait.Status, error) {
		members := kube.Filter(seen.Machines, func(m *machinev1alpha1.Machine) bool {
			return shrinking.Has(m.Labels[machines.NameLabel]) && m.DeletionTimestamp == nil
		})
		adopted = kube.Filter(members, func(m *machinev1alpha1.Machine) bool { return m.Labels[machines.RecoveredLabel] != "" })
		unseen := kube.Filter(members, func(m *machinev1alpha1.Machine) bool { return m.Status.CurrentStatus.Phase == "" })
		if len(adopted) == 0 || len(unseen) == 0 {
			return wait.Status{}, nil
		}
		return wait.For("machine-controller-manager to find the VMs of %s", prose.List(kube.Names(unseen))), nil
	}); err != nil {
		return r.explain(ctx, err)
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return machines.LowerPriority(ctx, r.client, adopted)
}

// resetPriorities comes after that scale-down. In a later one, MCM would otherwise delete an
// adopted Machine that serves before one that has no VM. An earlier attempt may have lowered them.
// What a pause holds back is left to the attempt that follows it.
func (r *reconciliation) resetPriorities(ctx context.Context) error {
	if !r.mayHaveAdopted() {
		return nil
	}
	return kube.OnConflict(func() error {
		var kept []*machinev1alpha1.Machine
		// A deployment can be ready before its set has chosen the Machines to delete.
		if _, err := r.poll(ctx, machines.Tree, func(seen *machines.Objects) (wait.Status, error) {
			groups, _ := seen.Groups()
			kept = nil
			for _, change := range r.applied.Wanted {
				group := groups[change.Desired.Name]
				if group == nil || change.Surplus > 0 || rollout.Unfinished(group) {
					continue
				}
				staying := kube.Filter(group.Machines, func(m *machinev1alpha1.Machine) bool {
					return m.DeletionTimestamp == nil && machines.Owner(m, "MachineSet") != ""
				})
				lowered := kube.Filter(staying, func(m *machinev1alpha1.Machine) bool {
					return m.Labels[machines.RecoveredLabel] != "" && machines.HasLowerPriority(m)
				})
				if len(lowered) > 0 && len(staying) > int(group.Deployment.Spec.Replicas) {
					return wait.For("machine-controller-manager to scale %s down", group.Deployment.Name), nil
				}
				kept = append(kept, lowered...)
			}
			return wait.Status{}, nil
		}); err != nil {
			return r.explain(ctx, err)
		}
		if len(kept) == 0 {
			return nil
		}
		if err := r.confirm(ctx); err != nil {
			return err
		}
		return machines.ResetPriority(ctx, r.client, kept)
	})
}
