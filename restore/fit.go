package restore

import (
	"cmp"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/state"
)

// setMembers sorts the Machines of a set that are not being deleted.
type setMembers struct {
	set         *machinev1alpha1.MachineSet
	alive, gone []*machinev1alpha1.Machine
}

// fit sizes a deployment and its sets so that MCM gives up no Machine that has a VM, and
// reports whether it had to resize them. joined names the sets that have adopted a VM.
func (a *adoption) fit(saved *state.Deployment, joined sets.Set[string], wanted *delegate.MachineDeployment) (grown bool) {
	staying := kube.Filter(kube.Pointers(saved.Machines), func(m *machinev1alpha1.Machine) bool { return !wasDeleting(m) })
	gone := kube.Filter(staying, a.isGone)
	a.gone = append(a.gone, kube.Names(gone)...)
	// An earlier attempt may have deleted the Machines of the VMs that are gone.
	lost := len(gone) > 0 || a.served && slices.ContainsFunc(kube.Pointers(saved.Machines), a.isGone)
	if !lost && len(joined) == 0 {
		return false
	}
	all := a.membersBySet(saved, staying)
	grown = slices.ContainsFunc(all, func(c setMembers) bool { return joined.Has(c.set.Name) && int32(len(c.alive)) > c.set.Spec.Replicas })
	// Served sets may have room for VMs that the deployment has none for. The reverse is so
	// if an earlier attempt has only raised the deployment.
	unfit := a.served && (overSurge(saved, all, wanted) || totalReplicas(all) < saved.Replicas)
	grown = grown || len(joined) > 0 && (unfit || outgrown(saved, all))
	if wanted != nil && lost && saved.Replicas > wanted.Maximum {
		// Over the maximum, a VM that is gone would be replaced only to be drained.
		saved.Replicas, grown = wanted.Maximum, true
	}
	if grown {
		grow(saved, all, wanted)
	} else if wanted != nil {
		a.followScaleDown(saved, all)
	}
	// A Machine without a VM stays only where its set has room. Otherwise MCM, which
	// cannot tell at first, might give up a healthy one in its place.
	replaced := sets.New[string]()
	liveSets, liveMachines := kube.ByName(a.live.Sets), kube.ByName(a.live.Machines)
	for _, c := range all {
		if liveSets[c.set.Name] != nil && !a.served {
			// Sets are created after Machines, so MCM has deleted the missing ones since.
			c.gone = kube.Filter(c.gone, func(m *machinev1alpha1.Machine) bool { return liveMachines[m.Name] != nil })
		}
		// Those that have had a VM get the room first, because the list may have missed it, and among them the highest priorities.
		slices.SortStableFunc(c.gone, func(x, y *machinev1alpha1.Machine) int { return byPriority(y, x) })
		c.gone = slices.Concat(kube.Filter(c.gone, machines.HasVM), slices.DeleteFunc(c.gone, machines.HasVM))
		if room := int(c.set.Spec.Replicas) - len(c.alive); room > 0 && wanted != nil {
			replaced.Insert(kube.Names(c.gone[:min(room, len(c.gone))])...)
		}
	}
	for _, machine := range gone {
		if replaced.Has(machine.Name) {
			forgetVM(machine)
		} else {
			metav1.SetMetaDataAnnotation(&machine.ObjectMeta, state.DeletingAnnotation, "true")
		}
	}
	return grown
}

// outgrown reports whether a deployment that is not rolling has more VMs than replicas.
// Its set may have room for them, if it was saved before it had followed a scale-down.
func outgrown(saved *state.Deployment, all []setMembers) bool {
	used := kube.Filter(all, func(c setMembers) bool { return len(c.alive) > 0 })
	return len(used) == 1 && int32(len(used[0].alive)) > saved.Replicas
}

// followScaleDown takes from a set the room that its deployment no longer has, as far as no VM uses it.
// MCM would otherwise replace a VM that is gone, and then might give up a healthy one.
func (a *adoption) followScaleDown(saved *state.Deployment, all []setMembers) {
	active := kube.Filter(all, func(c setMembers) bool { return c.set.Spec.Replicas > 0 })
	if len(active) != 1 || kube.ByName(a.live.Sets)[active[0].set.Name] != nil {
		return // A set that exists would keep its replicas.
	}
	c := active[0]
	members := slices.Concat(c.gone, c.alive)
	if int32(len(members)) <= c.set.Spec.Replicas && int32(len(c.gone)) > c.set.Spec.Replicas-saved.Replicas {
		return // The scale-down does not explain them all, so the list may have missed one. MCM can look for each.
	}
	// As MCM would, it deletes the lowest priorities, and among equals those whose VMs are not listed.
	slices.SortStableFunc(members, byPriority)
	deleted := kube.Filter(members[:max(len(members)-int(saved.Replicas), 0)], a.isGone)
	if needed := max(saved.Replicas, int32(len(members)-len(deleted))); len(c.gone) > 0 && c.set.Spec.Replicas > needed {
		resize(c.set, needed)
	}
}

func byPriority(x, y *machinev1alpha1.Machine) int {
	return cmp.Compare(machines.Priority(x), machines.Priority(y))
}

// overSurge reports whether a deployment has more VMs than even a roll would explain.
func overSurge(saved *state.Deployment, all []setMembers, wanted *delegate.MachineDeployment) bool {
	var alive, surge int
	for _, c := range all {
		alive += len(c.alive)
	}
	if wanted != nil && !machines.Manual(wanted.Strategy) {
		surge, _ = intstr.GetScaledValueFromIntOrPercent(machines.Pace(wanted.Strategy).MaxSurge, int(saved.Replicas), true)
	}
	return alive > int(saved.Replicas)+surge
}

func (a *adoption) isGone(machine *machinev1alpha1.Machine) bool {
	return a.found.gone.Has(machine.Name)
}

// membersBySet returns the newest set first.
func (a *adoption) membersBySet(saved *state.Deployment, staying []*machinev1alpha1.Machine) []setMembers {
	var all []setMembers
	for _, set := range kube.Pointers(saved.MachineSets) {
		members := membersOf(set, staying)
		alive := kube.Filter(members, func(m *machinev1alpha1.Machine) bool { return !a.isGone(m) })
		all = append(all, setMembers{set: set, alive: alive, gone: kube.Filter(members, a.isGone)})
	}
	slices.SortStableFunc(all, func(x, y setMembers) int { return byRevision(*y.set, *x.set) })
	return all
}

// grow gives each set the replicas for its VMs. The snapshot is out of date, so a set keeps
// more than that only as far as the deployment's saved replicas reach.
func grow(saved *state.Deployment, all []setMembers, wanted *delegate.MachineDeployment) {
	var alive, victims int32
	for _, c := range all {
		alive += int32(len(c.alive))
		// The autoscaler has drained these, and has lowered the replicas for them.
		victims += int32(len(kube.Filter(c.alive, func(m *machinev1alpha1.Machine) bool { return machines.Priority(m) == 1 })))
	}
	spare := max(saved.Replicas-alive, 0)
	needed := alive - victims
	if rolling := len(kube.Filter(all, func(c setMembers) bool { return len(c.alive) > 0 })) > 1; rolling && wanted != nil && needed > wanted.Maximum {
		// The VMs over the maximum are the roll's surge, which replicas do not count.
		surge, _ := intstr.GetScaledValueFromIntOrPercent(machines.Pace(wanted.Strategy).MaxSurge, int(wanted.Maximum), true)
		needed = max(wanted.Maximum, needed-int32(surge))
	}
	saved.Replicas = max(saved.Replicas, needed)
	for _, c := range all {
		share := min(spare, max(c.set.Spec.Replicas-int32(len(c.alive)), 0))
		spare -= share
		resize(c.set, int32(len(c.alive))+share)
	}
	if wanted != nil && machines.InPlace(wanted.Strategy) && !machines.Manual(wanted.Strategy) {
		// MCM does not scale a half-updated deployment. The actuator adds the surge, once all machines serve.
		all[0].set.Spec.Replicas += max(saved.Replicas-totalReplicas(all), 0)
	}
}

func totalReplicas(all []setMembers) (total int32) {
	for _, c := range all {
		total += c.set.Spec.Replicas
	}
	return total
}

// resize also removes MCM's notes of the deployment's earlier size. With them it would
// scale the sets in proportion, or not at all if they are updated in place.
func resize(set *machinev1alpha1.MachineSet, replicas int32) {
	set.Spec.Replicas = replicas
	delete(set.Annotations, machines.DesiredReplicasAnnotation)
	delete(set.Annotations, "deployment.kubernetes.io/max-replicas")
}

// forgetVM has MCM look for a VM of the Machine's name, and create one if there is none.
// If the list has merely missed the VM, MCM finds it.
func forgetVM(machine *machinev1alpha1.Machine) {
	machine.Spec.ProviderID = ""
	delete(machine.Labels, machinev1alpha1.NodeLabelKey)
	metav1.SetMetaDataLabel(&machine.ObjectMeta, machines.RecoveredLabel, machines.Replaced)
}
