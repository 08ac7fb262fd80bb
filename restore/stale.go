package restore

import (
	"context"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

// This file handles the objects that a stale replica has created from the snapshot of an
// earlier move. Their replicas and Machines are out of date, so MCM would delete healthy VMs.

// separateStale returns those objects, and the others.
func (r *replay) separateStale(live *machines.Objects) (stale []client.Object, others *machines.Objects) {
	if r.served {
		return nil, live
	}
	superseded := r.view.Supersedes()
	isStale := func(object client.Object) bool {
		return len(object.GetOwnerReferences()) == 0 && superseded(object.GetAnnotations()[machines.OriginAnnotation])
	}
	staleDeployment := func(d *machinev1alpha1.MachineDeployment) bool { return !machines.Held(d) && isStale(d) }
	staleSet := func(s *machinev1alpha1.MachineSet) bool { return !machines.Held(s) && isStale(s) }
	staleMachine := func(m *machinev1alpha1.Machine) bool { return m.Status.CurrentStatus.Phase == "" && isStale(m) }
	stale = slices.Concat(
		kube.Objects(kube.Filter(live.Deployments, staleDeployment)),
		kube.Objects(kube.Filter(live.Sets, staleSet)),
		kube.Objects(kube.Filter(live.Machines, staleMachine)),
	)
	return stale, &machines.Objects{
		Deployments: slices.DeleteFunc(slices.Clone(live.Deployments), staleDeployment),
		Sets:        slices.DeleteFunc(slices.Clone(live.Sets), staleSet),
		Machines:    slices.DeleteFunc(slices.Clone(live.Machines), staleMachine),
	}
}

func (r *replay) releaseStaleObjects(ctx context.Context) error {
	stale, _ := r.separateStale(r.live)
	if len(stale) == 0 {
		return nil
	}
	return steps.Run(ctx, r.restart, r.releaseClasses, func(ctx context.Context) error {
		return steps.EachInParallel(ctx, stale, func(ctx context.Context, object client.Object) error { return r.discard(ctx, object, false) })
	}, r.readLive)
}
