package rollout

import (
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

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
		if z.halfUpdated() && (!machines.Manual(z.Desired.Spec.Strategy) || HeldBy(z.Desired) != "") {
			changes = append(changes, z.dropDesiredReplicas()...)
		}
	}
	for _, z := range p.removed {
		if z.halfUpdated() && HeldBy(z.Current) == ByRemoval && HeldBy(z.Desired) == ByRemoval {
			changes = append(changes, z.shrinkSets()...)
		}
	}
	return changes
}

func (z *zone) halfUpdated() bool {
	return z.Current != nil && z.Current.DeletionTimestamp == nil && machines.InPlace(z.Current.Spec.Strategy) && len(z.activeSets()) > 1
}

// dropDesiredReplicas removes the annotation by which MCM sees that the deployment was
// scaled. It then goes on with the update, which ends at the new replicas.
func (z *zone) dropDesiredReplicas() (changes []SetChange) {
	for _, set := range z.activeSets() {
		if sizedFor, noted := set.Annotations[machines.DesiredReplicasAnnotation]; noted && sizedFor != strconv.Itoa(int(z.Desired.Spec.Replicas)) {
			desired := set.DeepCopy()
			delete(desired.Annotations, machines.DesiredReplicasAnnotation)
			changes = append(changes, SetChange{set, desired})
		}
	}
	return changes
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
