package restore

import (
	"context"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/release"
	"github.com/workerkit/workerkit/internal/steps"
)

// This file handles the objects that a stale replica has created from the snapshot of an
// earlier move. Their replicas and Machines are out of date, so MCM would delete healthy VMs.

// separateStale returns those objects, and the others. It returns none if that could cost a VM.
func (r *replay) separateStale(live *machines.Objects) (stale []client.Object, others *machines.Objects) {
	// A Machine that MCM has served stays, but a set or deployment that is made anew may have no room for it.
	if r.served || slices.ContainsFunc(live.Machines, func(m *machinev1alpha1.Machine) bool { return r.isOfEarlierReplay(m) && r.mayKeepVM(m) }) {
		return nil, live
	}
	owners := ownersOf(live)
	isStale := func(object client.Object) bool {
		return r.isOfEarlierReplay(object) && len(object.GetOwnerReferences()) == 0 && !owners.Has(object.GetUID())
	}
	staleDeployment := func(d *machinev1alpha1.MachineDeployment) bool { return !machines.Held(d) && isStale(d) }
	staleSet := func(s *machinev1alpha1.MachineSet) bool { return !machines.Held(s) && isStale(s) }
	staleMachine := func(m *machinev1alpha1.Machine) bool { return m.Status.CurrentStatus.Phase == "" && isStale(m) }
	stale = slices.Concat(kube.Objects(kube.Filter(live.Deployments, staleDeployment)), kube.Objects(kube.Filter(live.Sets, staleSet)),
		kube.Objects(kube.Filter(live.Machines, staleMachine)))
	return stale, &machines.Objects{
		Deployments: slices.DeleteFunc(slices.Clone(live.Deployments), staleDeployment),
		Sets:        slices.DeleteFunc(slices.Clone(live.Sets), staleSet),
		Machines:    slices.DeleteFunc(slices.Clone(live.Machines), staleMachine),
	}
}

// ownersOf returns the objects with which the garbage collector would delete sets or Machines.
func ownersOf(live *machines.Objects) sets.Set[types.UID] {
	owners := sets.New[types.UID]()
	for _, object := range slices.Concat(kube.Objects(live.Sets), kube.Objects(live.Machines)) {
		for _, owner := range object.GetOwnerReferences() {
			owners.Insert(owner.UID)
		}
	}
	return owners
}

func originOf(object client.Object) (lifecycle.Origin, bool) {
	return lifecycle.ParseOrigin(object.GetAnnotations()[machines.OriginAnnotation])
}

func (r *replay) isOfEarlierReplay(object client.Object) bool {
	origin, replayed := originOf(object)
	return replayed && (r.view.IsOfAnotherWorker(origin) || r.view.SealIsNewerThan(origin))
}

// mayKeepVM reports whether a Machine of an earlier replay may be all that keeps a VM, as if the snapshot is a backup.
func (r *replay) mayKeepVM(machine *machinev1alpha1.Machine) bool {
	if id, saved := r.savedIDs[machine.Name]; saved && id == machine.Spec.ProviderID || wasDeleting(machine) {
		return false
	}
	origin, _ := originOf(machine)
	_, lists := r.delegate.(delegate.VMLister)
	gone := r.view.SealIsNewerThan(origin) || lists && r.annotated && r.view.GardenletHasReplaced(origin, r.origin)
	return !gone
}

func (r *replay) releaseStaleObjects(ctx context.Context) error {
	stale, _ := r.separateStale(r.live)
	if len(stale) == 0 {
		return nil
	}
	remove := func(ctx context.Context, object client.Object) error {
		if err := release.Remove(ctx, r.client, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing %s, which is left from an earlier move: %w", kube.Describe(object), err)
		}
		return nil
	}
	return steps.Run(ctx, r.restart, r.releaseClasses, func(ctx context.Context) error { return steps.EachInParallel(ctx, stale, remove) }, r.readLive)
}
