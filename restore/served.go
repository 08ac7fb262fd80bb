package restore

import (
	"context"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/state"
)

// This file is for a seed with objects that MCM has served, and that are older than some
// of the VMs. That is so after the seed's etcd was restored from a backup.

// preferServedObjects makes the seed's objects the snapshot. They stay, so the plan must
// start from them, and not from a snapshot of another age.
func (r *replay) preferServedObjects(ctx context.Context, vms []delegates.VM) error {
	if !r.recovering() {
		return nil
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree)
	if err != nil || !slices.ContainsFunc(live.Deployments, machines.Held) {
		return err
	}
	captured, err := state.Capture(ctx, r.client, r.worker.Namespace)
	if err != nil {
		return err
	}
	r.served = true
	listed := sets.New[string]()
	for _, vm := range vms {
		listed.Insert(vm.Machine)
	}
	known := listed.Union(sets.New(kube.Names(live.Machines)...))
	groups, _ := live.Groups()
	for name, group := range groups {
		deployment := captured.MachineDeployments[name]
		if deployment == nil {
			continue
		}
		deployment.Machines = servedMachines(group.Machines, deployment.Machines, listed)
		if saved := r.snapshot.MachineDeployments[name]; saved != nil {
			// The list may have missed one of these.
			deployment.Machines = append(deployment.Machines, slices.DeleteFunc(saved.Machines, func(m machinev1alpha1.Machine) bool { return known.Has(m.Name) })...)
		}
		r.snapshot.MachineDeployments[name] = deployment
	}
	return r.guardRolls(ctx) // It has only seen the snapshot.
}

// servedMachines also returns those without a VM, which a capture leaves out. They take up
// room in their set. It leaves out those that an earlier attempt has adopted, because that
// may have failed before it had made their set, or room in it.
func servedMachines(live []*machinev1alpha1.Machine, captured []machinev1alpha1.Machine, listed sets.Set[string]) []machinev1alpha1.Machine {
	var served []machinev1alpha1.Machine
	byName := kube.ByName(kube.Pointers(captured))
	for _, machine := range live {
		saved := byName[machine.Name]
		if saved == nil {
			saved = &machinev1alpha1.Machine{
				ObjectMeta: metav1.ObjectMeta{Name: machine.Name, Labels: machine.Labels, Annotations: machine.Annotations}, Spec: machine.Spec,
			}
		}
		// An earlier attempt has created such a Machine only to delete it.
		unfinished := wasDeleting(machine) && len(machine.OwnerReferences) == 0 && !listed.Has(machine.Name)
		switch {
		case machine.DeletionTimestamp != nil, unfinished:
			metav1.SetMetaDataAnnotation(&saved.ObjectMeta, state.DeletingAnnotation, "true")
		case awaitsSet(machine) && listed.Has(machine.Name):
			continue
		}
		served = append(served, *saved)
	}
	return served
}

// awaitsSet reports whether a replay has made the Machine from the list, and MCM has not seen it.
func awaitsSet(machine *machinev1alpha1.Machine) bool {
	return machine.Labels[machines.RecoveredLabel] != "" && len(machine.OwnerReferences) == 0
}

// resizeSets makes room for adopted VMs in the sets that exist. It changes the others only
// if the plan starts from the seed's objects, and so has counted all of their Machines.
func (r *replay) resizeSets(ctx context.Context) error {
	planned := kube.ByName(r.plan.sets)
	resized := kube.Filter(r.live.Sets, func(set *machinev1alpha1.MachineSet) bool {
		want := planned[set.Name]
		return r.grown.Has(set.Labels[machines.NameLabel]) && want != nil && (r.served || want.Spec.Replicas > set.Spec.Replicas)
	})
	if len(resized) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	patch := func(ctx context.Context, set *machinev1alpha1.MachineSet) error {
		changed := set.DeepCopy()
		resize(changed, planned[set.Name].Spec.Replicas)
		if err := r.client.Patch(ctx, changed, kube.LockedPatch(set)); err != nil {
			return fmt.Errorf("fitting %s to the VMs that run: %w", kube.Describe(set), err)
		}
		return nil
	}
	// A retry resizes the sets only while one of them lacks room for its VMs, or all together
	// lack replicas. So those that shrink come first, and those that lack room last.
	withVM := kube.Filter(r.plan.machines, func(m *machinev1alpha1.Machine) bool { return machines.HasVM(m) && !wasDeleting(m) })
	var shrinking, growing, lackingRoom []*machinev1alpha1.MachineSet
	for _, set := range resized {
		switch {
		case planned[set.Name].Spec.Replicas <= set.Spec.Replicas:
			shrinking = append(shrinking, set)
		case len(membersOf(set, withVM)) <= int(set.Spec.Replicas):
			growing = append(growing, set)
		default:
			lackingRoom = append(lackingRoom, set)
		}
	}
	for _, group := range [][]*machinev1alpha1.MachineSet{shrinking, growing, lackingRoom} {
		if err := steps.EachInParallel(ctx, group, patch); err != nil {
			return err
		}
	}
	return nil
}

// growDeployments raises the replicas of the deployments that exist. It comes before their
// sets get room, because a retry could then take the adopted VMs for a roll's surge.
func (r *replay) growDeployments(ctx context.Context) error {
	short := kube.Filter(r.live.Deployments, func(d *machinev1alpha1.MachineDeployment) bool {
		saved := r.plan.goal.Saved[d.Name]
		return saved.Grown && saved.Replicas > d.Spec.Replicas
	})
	if len(short) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return steps.EachInParallel(ctx, short, func(ctx context.Context, d *machinev1alpha1.MachineDeployment) error {
		grown := d.DeepCopy()
		grown.Spec.Replicas = r.plan.goal.Saved[d.Name].Replicas
		if err := r.client.Patch(ctx, grown, kube.LockedPatch(d)); err != nil {
			return fmt.Errorf("making room for adopted VMs in %s: %w", kube.Describe(d), err)
		}
		return nil
	})
}
