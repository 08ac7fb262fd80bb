package actuatortest

import (
	"context"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
)

// versionLabel, on MCM's Deployment, names the version to simulate.
const versionLabel = "app.kubernetes.io/version"

// updateInPlace returns the next step of an update in place, or nil.
func (v *view) updateInPlace(f family) action {
	for _, set := range f.old {
		if _, disabled := set.Labels[machines.ScaleUpDisabledLabel]; !disabled && set.Spec.Replicas > 0 {
			return edit(v.MCM, set, func(s *machinev1alpha1.MachineSet) {
				metav1.SetMetaDataLabel(&s.ObjectMeta, machines.ScaleUpDisabledLabel, "true")
			})
		}
		// The current set replaces the Machines that an old one has lost.
		if left := v.sizeOf(set); left < set.Spec.Replicas {
			return v.resize(f, set, left)
		}
	}
	switch want, have, old := f.Spec.Replicas, f.current.Spec.Replicas, replicasOf(f.old); {
	case have > want:
		return v.resize(f, f.current, want)
	case have+old < want:
		return v.resize(f, f.current, want-old)
	case have == want:
		return v.emptyOldSets(f)
	default:
		return v.updateNextMachine(f)
	}
}

func (v *view) updateNextMachine(f family) action {
	for _, set := range f.old {
		for _, machine := range kube.Filter(v.members[set.Name], available) {
			_, selected := machine.Labels[machinev1alpha1.LabelKeyNodeSelectedForUpdate]
			switch reason := machines.InPlaceReason(machine); {
			case reason == "" || reason == machinev1alpha1.UpdateSuccessful:
				return v.setInPlaceReason(machine, machinev1alpha1.CandidateForUpdate)
			case reason == machinev1alpha1.CandidateForUpdate && (selected || v.maySelect(f)):
				return v.setInPlaceReason(machine, machinev1alpha1.SelectedForUpdate)
			case reason == machinev1alpha1.SelectedForUpdate && !v.cloud.FaultFor(machine.Name).StallDrain && set.Spec.Replicas > 0:
				return v.transfer(f, machine, set)
			}
		}
	}
	return nil
}

// maySelect reports whether MCM may start to update one more machine by itself.
func (v *view) maySelect(f family) bool {
	if machines.Manual(f.Spec.Strategy) {
		return false
	}
	var serving, updating int32
	for _, set := range f.all {
		serving += v.usableIn(set)
		updating += count(v.members[set.Name], func(m *machinev1alpha1.Machine) bool {
			return machines.InPlaceReason(m) == machinev1alpha1.SelectedForUpdate
		})
	}
	_, unavailable := f.pace()
	return updating+f.current.Spec.Replicas < f.Spec.Replicas && serving-updating > f.Spec.Replicas-unavailable
}

func (v *view) setInPlaceReason(machine *machinev1alpha1.Machine, reason string) action {
	return editStatus(v.MCM, machine, func(m *machinev1alpha1.Machine) {
		m.Status.Conditions = []corev1.NodeCondition{{Type: machinev1alpha1.NodeInPlaceUpdate, Status: corev1.ConditionTrue, Reason: reason}}
	})
}

// transfer moves an updated Machine to the current set.
func (v *view) transfer(f family, machine *machinev1alpha1.Machine, from *machinev1alpha1.MachineSet) action {
	return func(ctx context.Context) error {
		keepClass, err := v.olderThan(ctx, version.MajorMinor(0, 63))
		if err != nil {
			return err
		}
		to := f.current
		move := edit(v.MCM, machine, func(m *machinev1alpha1.Machine) {
			m.OwnerReferences, m.Labels = ownedBy(to), labels.Merge(m.Labels, to.Spec.Template.Labels)
			delete(m.Labels, machinev1alpha1.LabelKeyNodeSelectedForUpdate)
			if !keepClass {
				m.Spec.Class.Name = to.Spec.Template.Spec.Class.Name
			}
		})
		return inTurn(move, v.resize(f, to, to.Spec.Replicas+1), v.resize(f, from, from.Spec.Replicas-1),
			v.setInPlaceReason(machine, machinev1alpha1.UpdateSuccessful))(ctx)
	}
}

// olderThan reports whether MCM's Deployment names a version before the given one.
func (m *MCM) olderThan(ctx context.Context, other *version.Version) (bool, error) {
	var deployment appsv1.Deployment
	if err := m.client.Get(ctx, client.ObjectKey{Namespace: m.namespace, Name: mcm.Name}, &deployment); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	label, named := deployment.Labels[versionLabel]
	if !named {
		return false, nil
	}
	own, err := version.ParseGeneric(label)
	return err == nil && own.LessThan(other), err
}
