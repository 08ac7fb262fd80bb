package actuatortest

import (
	"cmp"
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// desiredAnnotation holds the deployment's replicas at the time when a set was last sized.
const desiredAnnotation = "deployment.kubernetes.io/desired-replicas"

// active returns the sets that have replicas.
func (f family) active() []*machinev1alpha1.MachineSet {
	return kube.Filter(f.all, func(s *machinev1alpha1.MachineSet) bool { return s.Spec.Replicas > 0 })
}

func (f family) sizedForOtherReplicas(set *machinev1alpha1.MachineSet) bool {
	desired, sized := set.Annotations[desiredAnnotation]
	return sized && desired != strconv.Itoa(int(f.Spec.Replicas))
}

// rescaled reports whether the replicas have changed since an active set was sized.
func (f family) rescaled() bool {
	return slices.ContainsFunc(f.active(), f.sizedForOtherReplicas)
}

// resize returns the action that sizes a set, or nil if that would change nothing.
func (v *view) resize(f family, set *machinev1alpha1.MachineSet, replicas int32) action {
	if set.Spec.Replicas == replicas && !f.sizedForOtherReplicas(set) {
		return nil
	}
	return edit(v.MCM, set, func(s *machinev1alpha1.MachineSet) {
		s.Spec.Replicas = replicas
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, desiredAnnotation, strconv.Itoa(int(f.Spec.Replicas)))
	})
}

// keepSizes records that the active sets fit the deployment's replicas as they are.
func (v *view) keepSizes(f family) action {
	for _, set := range f.active() {
		if f.sizedForOtherReplicas(set) {
			return v.resize(f, set, set.Spec.Replicas)
		}
	}
	return nil
}

// scale returns the next step of a deployment that is scaled and not updated, or nil.
func (v *view) scale(f family) action {
	want := f.Spec.Replicas
	switch active := f.active(); {
	case len(f.all) == 0:
		return nil
	case len(active) == 0:
		return v.resize(f, cmp.Or(f.current, slices.MaxFunc(f.all, byAge)), want)
	case len(active) == 1:
		return v.resize(f, active[0], want)
	case f.current != nil && f.current.Spec.Replicas == want && !f.sizedForOtherReplicas(f.current) && v.usableIn(f.current) == want:
		return v.emptyOldSets(f)
	case f.Spec.Strategy.Type == machinev1alpha1.RollingUpdateMachineDeploymentStrategyType:
		return v.scaleDuringRoll(f, active)
	default:
		return nil
	}
}

// scaleDuringRoll holds the total at replicas plus surge. The current set takes all
// growth, and the sets shrink in proportion.
func (v *view) scaleDuringRoll(f family, active []*machinev1alpha1.MachineSet) action {
	surge, _ := f.pace()
	allowed, total := f.Spec.Replicas+surge, replicasOf(active)
	if allowed > total && slices.Contains(active, f.current) {
		return v.resize(f, f.current, f.current.Spec.Replicas+allowed-total)
	}
	if allowed >= total {
		return v.keepSizes(f)
	}
	// The largest set comes last, and takes what rounding has left.
	slices.SortStableFunc(active, func(a, b *machinev1alpha1.MachineSet) int {
		return cmp.Or(cmp.Compare(a.Spec.Replicas, b.Spec.Replicas), byAge(b, a))
	})
	var steps []action
	left := allowed
	for i, set := range active {
		share := min(left, (2*set.Spec.Replicas*allowed+total)/(2*total))
		if i == len(active)-1 {
			share = left
		}
		left -= share
		steps = append(steps, v.resize(f, set, share))
	}
	return inTurn(steps...)
}

func (v *view) emptyOldSets(f family) action {
	for _, set := range f.old {
		if set.Spec.Replicas > 0 {
			return v.resize(f, set, 0)
		}
	}
	return nil
}

// byAge puts older sets first. Sets made in the same second are ordered by revision.
func byAge(a, b *machinev1alpha1.MachineSet) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(revisionOf(a), revisionOf(b)))
}

func revisionOf(set *machinev1alpha1.MachineSet) int {
	revision, _ := strconv.Atoi(set.Annotations[machines.RevisionAnnotation])
	return revision
}
