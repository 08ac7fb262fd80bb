package rollout

import (
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// SetChange takes one MachineSet to its goal.
type SetChange struct {
	Current, Desired *machinev1alpha1.MachineSet
}

// StallsUntilApplied reports whether a held deployment was scaled in the middle of an update in place.
func StallsUntilApplied(before, after *machinev1alpha1.MachineDeployment) bool {
	return HeldBy(after) != "" && machines.InPlace(after.Spec.Strategy) && before.Spec.Replicas != after.Spec.Replicas &&
		after.Status.UpdatedReplicas < after.Status.Replicas
}

// fitInPlaceSets handles the deployments that are scaled in the middle of an update in
// place. MCM neither scales nor updates one while several of its sets have replicas.
func (p *pool) fitInPlaceSets() (changes []SetChange) {
	for _, z := range p.wanted {
		if z.needsSurge() || z.halfUpdated() && (!machines.Manual(z.Desired.Spec.Strategy) || HeldBy(z.Desired) != "") {
			changes = append(changes, z.continueUpdate()...)
		}
	}
	for _, z := range p.removed {
		if z.halfUpdated() && HeldBy(z.Current) == ByRemoval && HeldBy(z.Desired) == ByRemoval {
			changes = append(changes, z.shrinkSets()...)
		}
	}
	return changes
}

func (z *zone) updatesInPlace() bool {
	return z.Current != nil && z.Current.DeletionTimestamp == nil && machines.InPlace(z.Current.Spec.Strategy)
}

func (z *zone) halfUpdated() bool {
	return z.updatesInPlace() && len(z.activeSets()) > 1
}

// continueUpdate removes the annotation by which MCM sees that the deployment was scaled, and
// gives back the surge that a scale-up has used. The update then ends at the new replicas.
func (z *zone) continueUpdate() (changes []SetChange) {
	for _, set := range z.Sets {
		desired := set.DeepCopy()
		if !z.outdated(set) {
			// MCM leaves the label on a set that is current again, because its update was taken back.
			delete(desired.Labels, machines.ScaleUpDisabledLabel)
			if z.needsSurge() {
				desired.Spec.Replicas += z.Desired.Spec.Replicas + 1 - replicasOf(z.Sets)
			}
		}
		if desired.Spec.Replicas > 0 && set.Annotations[machines.DesiredReplicasAnnotation] != strconv.Itoa(int(z.Desired.Spec.Replicas)) {
			delete(desired.Annotations, machines.DesiredReplicasAnnotation)
		}
		if desired.Spec.Replicas != set.Spec.Replicas || len(desired.Annotations) != len(set.Annotations) || len(desired.Labels) != len(set.Labels) {
			changes = append(changes, SetChange{set, desired})
		}
	}
	return changes
}

// lacksSurge reports whether an update that may make no node unavailable has no VM to spare. MCM adds the surge only
// when it creates a set. The Machines count too, because MCM lowers the old set before it raises the new one.
func (z *zone) lacksSurge() bool {
	strategy, replicas := z.Desired.Spec.Strategy, z.Desired.Spec.Replicas
	if !z.updatesInPlace() || !z.hasCurrentSet() || !machines.InPlace(strategy) || machines.Manual(strategy) {
		return false
	}
	pace := machines.Pace(strategy)
	onlySurges := scaled(ptr.Deref(pace.MaxUnavailable, intstr.IntOrString{}), replicas, false) == 0 && scaled(ptr.Deref(pace.MaxSurge, intstr.IntOrString{}), replicas, true) > 0
	return onlySurges && replicasOf(z.Sets) <= replicas && int32(len(z.Machines))-z.terminating() <= replicas
}

// needsSurge keeps the new set below the deployment's replicas. Once it has them, MCM empties
// the old sets, whether the new machines serve or not.
func (z *zone) needsSurge() bool {
	return z.lacksSurge() && !z.Desired.Spec.Paused && z.missing() == 0 && z.awaitingUpdate() > 1
}

// awaitingUpdate leaves out the old machines that are being updated, which are about to count for the new set.
func (z *zone) awaitingUpdate() int32 {
	return replicasOf(kube.Filter(z.Sets, z.outdated)) - int32(len(kube.Filter(z.oldMachines(), beingUpdated)))
}

// lastNodeNote gives the remedy for an update that [zone.needsSurge] stops at its last old node.
// A Restore can stop there too, and Gardener refuses changes to the Shoot's spec until it has succeeded.
func lastNodeNote(want *machinev1alpha1.MachineDeployment, group *machines.Group) string {
	z := zone{&Change{Current: group.Deployment, Desired: want}, group}
	if !z.lacksSurge() || z.missing() > 0 || z.awaitingUpdate() != 1 {
		return ""
	}
	return "; the update in place has no surge left for its last node: set the pool's maxSurge to 0 and its maxUnavailable to 1" +
		" (in the Worker, if the Shoot is being restored)"
}

// shrinkSets takes the sets to the replicas that the deployment has now, the outdated ones first.
func (z *zone) shrinkSets() (changes []SetChange) {
	active := z.activeSets()
	surplus := replicasOf(active) - z.Current.Spec.Replicas
	if i := slices.IndexFunc(active, func(set *machinev1alpha1.MachineSet) bool { return !z.outdated(set) }); i >= 0 {
		active[i], active[len(active)-1] = active[len(active)-1], active[i]
	}
	for _, set := range active {
		if going := min(surplus, set.Spec.Replicas); going > 0 {
			desired := set.DeepCopy()
			desired.Spec.Replicas -= going
			surplus -= going
			changes = append(changes, SetChange{set, desired})
		}
	}
	return changes
}
