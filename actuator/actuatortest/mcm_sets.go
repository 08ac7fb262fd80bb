package actuatortest

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

func (v *view) runSets() (actions []action) {
	for _, set := range v.Sets {
		actions = append(actions, v.runSet(set)...)
	}
	return actions
}

func (v *view) runSet(set *machinev1alpha1.MachineSet) (actions []action) {
	active := kube.Filter(v.members[set.Name], func(m *machinev1alpha1.Machine) bool { return !deleted(m) })
	switch {
	case deleted(set) && len(v.members[set.Name]) == 0 && machines.Held(set):
		return []action{v.letGo(set)}
	case deleted(set):
		return v.deleteAll(kube.Objects(active))
	case !machines.Held(set):
		return []action{v.hold(set, machines.Finalizer)}
	}
	for _, machine := range v.members[""] {
		if adoptable(machine, set.Spec.Selector) {
			actions = append(actions, edit(v.MCM, machine, func(m *machinev1alpha1.Machine) { m.OwnerReferences = ownedBy(set) }))
		}
	}
	if len(actions) > 0 {
		return actions
	}
	if surplus := len(active) - int(set.Spec.Replicas); surplus > 0 {
		return v.deleteAll(kube.Objects(machines.DeletionOrder(active, time.Now())[:surplus]))
	}
	if due := kube.Filter(active, func(m *machinev1alpha1.Machine) bool { return dueForDeletion(m, set) }); len(due) > 0 {
		return v.deleteAll(kube.Objects(due))
	}
	if _, disabled := set.Labels[machines.ScaleUpDisabledLabel]; !disabled {
		for range int(set.Spec.Replicas) - len(active) {
			actions = append(actions, v.newMachine(set))
		}
	}
	room := set.Spec.AutoPreserveFailedMachineMax - count(active, preserved)
	for _, machine := range active {
		switch failed := phaseOf(machine) == machinev1alpha1.MachineFailed && !preserved(machine); {
		case failed && room > 0:
			room--
			actions = append(actions, editStatus(v.MCM, machine, func(m *machinev1alpha1.Machine) {
				m.Status.CurrentStatus.PreserveExpiryTime = &metav1.Time{Time: time.Now().Add(72 * time.Hour)}
			}))
		case failed:
			actions = append(actions, v.delete(machine))
		case !sameSettings(machine.Spec, set.Spec.Template.Spec):
			actions = append(actions, edit(v.MCM, machine, func(m *machinev1alpha1.Machine) { copySettings(&m.Spec, set.Spec.Template.Spec) }))
		}
	}
	return actions
}

func (v *view) newMachine(set *machinev1alpha1.MachineSet) action {
	return func(ctx context.Context) error {
		template := set.Spec.Template.DeepCopy()
		return v.client.Create(ctx, &machinev1alpha1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: set.Name + "-" + v.cloud.newSuffix(),
			Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: ownedBy(set),
		}})
	}
}

func (v *view) deleteAll(objects []client.Object) (actions []action) {
	for _, object := range objects {
		if !deleted(object) {
			actions = append(actions, v.delete(object))
		}
	}
	return actions
}

// sameSettings compares what reaches a Machine without a roll.
func sameSettings(a, b machinev1alpha1.MachineSpec) bool {
	// Field by field, because this runs for each Machine in each round.
	x, y := a.NodeTemplateSpec, b.NodeTemplateSpec
	return maps.Equal(x.Labels, y.Labels) && maps.Equal(x.Annotations, y.Annotations) &&
		slices.EqualFunc(x.Spec.Taints, y.Spec.Taints, func(s, t corev1.Taint) bool { return s.MatchTaint(&t) && s.Value == t.Value }) &&
		reflect.DeepEqual(a.MachineConfiguration, b.MachineConfiguration)
}

func copySettings(to *machinev1alpha1.MachineSpec, from machinev1alpha1.MachineSpec) {
	to.NodeTemplateSpec, to.MachineConfiguration = *from.NodeTemplateSpec.DeepCopy(), from.MachineConfiguration.DeepCopy()
}
