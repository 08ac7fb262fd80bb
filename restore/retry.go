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
// cloud's list or the backup has changed.

// leftByEarlierAttempt reports whether a replay has created the objects, and MCM has served none.
func (r *replay) leftByEarlierAttempt(live *machines.Objects) bool {
	return r.retry &&
		!slices.ContainsFunc(live.Machines, func(m *machinev1alpha1.Machine) bool {
			return m.Status.CurrentStatus.Phase != "" || len(m.OwnerReferences) > 0
		}) &&
		!slices.ContainsFunc(live.Sets, machines.Held) &&
		!slices.ContainsFunc(live.Deployments, machines.Held)
}

// remember adopts the VMs of an earlier attempt that neither the list nor the snapshot has
// now. The list may have missed them, and without a Machine they would be swept.
func (a *adoption) remember(earlier []*machinev1alpha1.Machine, vms []delegates.VM) {
	known := sets.New(kube.Names(a.snapshot.Machines())...)
	for _, vm := range vms {
		known.Insert(vm.Machine)
	}
	deployments := a.deploymentNames()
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
	_, lists := r.delegate.(delegate.VMLister)
	planned := kube.ByName(r.plan.machines)
	// Without a list, a Machine that the plan lacks may be all that keeps its VM.
	replannable := lists || r.worker.Annotations[lifecycle.RecoveryAnnotation] != "" &&
		!slices.ContainsFunc(r.live.Machines, func(m *machinev1alpha1.Machine) bool { return planned[m.Name] == nil })
	if !replannable || !r.leftByEarlierAttempt(r.live) || r.plan.includes(r.live) {
		return nil
	}
	if err := r.restart(ctx); err != nil {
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
