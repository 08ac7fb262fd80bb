package restore

import (
	"context"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/release"
	"github.com/workerkit/workerkit/internal/rollout"
)

// This file handles a retry whose plan is not that of the earlier attempt, because the
// cloud's list or the backup has changed. It also handles the objects that a stale replica
// has created from the snapshot of an earlier move.

// leftByEarlierAttempt reports whether a replay has created the objects, and MCM has served none.
// Before the first attempt, Machines alone may be an operator's.
func (r *replay) leftByEarlierAttempt(live *machines.Objects) bool {
	return (r.retry || len(live.Sets)+len(live.Deployments) > 0) &&
		!slices.ContainsFunc(live.Machines, seenByMCM) &&
		!slices.ContainsFunc(live.Sets, machines.Held) &&
		!slices.ContainsFunc(live.Deployments, machines.Held)
}

func seenByMCM(machine *machinev1alpha1.Machine) bool {
	return machine.Status.CurrentStatus.Phase != "" || len(machine.OwnerReferences) > 0
}

// remember adopts the VMs of an earlier attempt that neither the list nor the snapshot has
// now. The list may have missed them, and without a Machine they would be swept.
func (a *adoption) remember(earlier []*machinev1alpha1.Machine, vms []delegates.VM) {
	known := sets.New(kube.Names(a.snapshot.Machines())...)
	for _, vm := range vms {
		known.Insert(vm.Machine)
	}
	var deployments []string
	for _, wanted := range a.goal.Wanted {
		deployments = append(deployments, wanted.Name)
	}
	a.unlisted = sets.New[string]()
	for _, m := range earlier {
		_, fits := machines.OriginOf(m.Name, deployments)
		hadVM := m.Spec.ProviderID != "" || slices.Contains([]string{machines.Adopted, machines.Unverified}, m.Labels[machines.RecoveredLabel])
		if fits && hadVM && !wasDeleting(m) && !known.Has(m.Name) {
			a.unlisted.Insert(m.Name)
			a.found.unknown = append(a.found.unknown, delegates.VM{ID: m.Spec.ProviderID, Machine: m.Name})
		}
	}
	if len(a.unlisted) == 0 {
		return
	}
	// The list is in doubt, so these must not take the room of saved Machines that it lacks too.
	for _, m := range earlier {
		if _, fits := machines.OriginOf(m.Name, deployments); fits && !wasDeleting(m) && a.isGone(m) {
			a.found.gone.Delete(m.Name)
			a.found.changed.Insert(m.Name)
		}
	}
}

// releaseEarlierAttempt removes its objects if they are not the planned ones. A mixture of
// two plans would have MCM create and delete VMs.
func (r *replay) releaseEarlierAttempt(ctx context.Context) error {
	if !r.leftByEarlierAttempt(r.live) || !r.mayStartAgain() || r.plan.includes(r.live) {
		return nil
	}
	if err := r.view.RestartReplay(ctx, r.client); err != nil {
		return err
	}
	if err := r.stopMCM(ctx); err != nil { // The fence must be that of the new mark.
		return err
	}
	earlier := release.Release{
		Client: r.client, Worker: r.worker, Timeout: r.timeout, StopMCM: r.stopMCM,
		Permit: func(ctx context.Context, _ *machines.Objects) error { return r.confirm(ctx) },
	}
	if err := earlier.All(ctx); err != nil {
		return err
	}
	r.live = &machines.Objects{}
	return nil
}

// mayStartAgain reports whether the plan can take the place of all live objects.
func (r *replay) mayStartAgain() bool {
	if !r.retry && r.plan.conflicts(r.live) != nil {
		return false
	}
	if _, lists := r.delegate.(delegate.VMLister); lists {
		return true
	}
	// Without a list, only a recovery changes its plan, and a Machine that the plan lacks may be all that keeps its VM.
	planned := kube.ByName(r.plan.machines)
	return (!r.retry || r.worker.Annotations[lifecycle.RecoveryAnnotation] != "") &&
		!slices.ContainsFunc(r.live.Machines, func(m *machinev1alpha1.Machine) bool { return planned[m.Name] == nil })
}

// includes reports whether each live object is as the plan would create it.
func (p *plan) includes(live *machines.Objects) bool {
	plannedMachines, plannedSets := kube.ByName(p.machines), kube.ByName(p.sets)
	deployments := kube.ByName(p.removed)
	for _, change := range p.goal.Plan(nil) {
		deployments[change.Desired.Name] = change.Desired
	}
	return !slices.ContainsFunc(live.Machines, func(m *machinev1alpha1.Machine) bool {
		want := plannedMachines[m.Name]
		return want == nil || !maps.Equal(m.Labels, want.Labels) || m.Spec.ProviderID != want.Spec.ProviderID ||
			m.Spec.Class != want.Spec.Class || m.DeletionTimestamp != nil && !wasDeleting(want) || machines.Held(want) && !machines.Held(m)
	}) && !slices.ContainsFunc(live.Sets, func(s *machinev1alpha1.MachineSet) bool {
		want := plannedSets[s.Name]
		return want == nil || !maps.Equal(s.Labels, want.Labels) || s.Spec.Replicas != want.Spec.Replicas
	}) && !slices.ContainsFunc(live.Deployments, func(d *machinev1alpha1.MachineDeployment) bool {
		want := deployments[d.Name]
		return want == nil || d.Spec.Replicas != want.Spec.Replicas || rollout.PausedByHand(d) != rollout.PausedByHand(want)
	})
}
