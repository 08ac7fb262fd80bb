package actuatortest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// family is a deployment with its sets.
type family struct {
	*machinev1alpha1.MachineDeployment
	// current has the deployment's template, and is nil until MCM has made it.
	current *machinev1alpha1.MachineSet
	old     []*machinev1alpha1.MachineSet
	all     []*machinev1alpha1.MachineSet
}

func (v *view) familyOf(d *machinev1alpha1.MachineDeployment) family {
	f, hash := family{MachineDeployment: d}, templateHash(d.Spec.Template)
	for _, set := range v.Sets {
		if machines.Owner(set, "MachineDeployment") != d.Name {
			continue
		}
		if f.all = append(f.all, set); f.current == nil && templateHash(set.Spec.Template) == hash {
			f.current = set
		} else {
			f.old = append(f.old, set)
		}
	}
	return f
}

// templateHash covers what rolls. It is the simulator's own reading of MCM, so
// that it can catch a mistake in the SDK's.
func templateHash(t machinev1alpha1.MachineTemplateSpec) string {
	given := maps.Clone(t.Labels)
	delete(given, machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey)
	sum := sha256.Sum256(fmt.Append(nil, given, t.Annotations, t.Spec.Class.Name, t.Spec.Class.APIGroup, t.Spec.ProviderID))
	return hex.EncodeToString(sum[:])[:5]
}

func (v *view) runDeployments() (actions []action) {
	for _, d := range v.Deployments {
		actions = append(actions, v.runDeployment(v.familyOf(d))...)
	}
	return actions
}

func (v *view) runDeployment(f family) []action {
	if !deleted(f) && !machines.Held(f) {
		return []action{v.hold(f.MachineDeployment, machines.Finalizer)}
	}
	if deleted(f) {
		if len(f.all) == 0 && machines.Held(f) {
			return []action{v.letGo(f.MachineDeployment)}
		}
		return v.deleteAll(kube.Objects(f.all))
	}
	for _, set := range v.Sets {
		if adoptable(set, f.Spec.Selector) {
			return []action{edit(v.MCM, set, func(s *machinev1alpha1.MachineSet) { s.OwnerReferences = ownedBy(f.MachineDeployment) })}
		}
	}
	if f.current == nil {
		set := f.newSet()
		return []action{inTurn(v.create(set), editStatus(v.MCM, set, func(s *machinev1alpha1.MachineSet) { s.Status.ObservedGeneration = s.Generation }))}
	}
	if !sameSettings(f.current.Spec.Template.Spec, f.Spec.Template.Spec) || f.current.Spec.AutoPreserveFailedMachineMax != f.Spec.AutoPreserveFailedMachineMax {
		return []action{edit(v.MCM, f.current, func(s *machinev1alpha1.MachineSet) {
			copySettings(&s.Spec.Template.Spec, f.Spec.Template.Spec)
			s.Spec.AutoPreserveFailedMachineMax = f.Spec.AutoPreserveFailedMachineMax
		})}
	}
	next := v.roll
	if machines.InPlace(f.Spec.Strategy) {
		next = v.updateInPlace
	}
	if act := next(f); act != nil {
		return []action{act}
	}
	return v.deleteAll(kube.Objects(kube.Filter(f.old, func(s *machinev1alpha1.MachineSet) bool { return s.Spec.Replicas == 0 && len(v.members[s.Name]) == 0 })))
}

func (f family) newSet() *machinev1alpha1.MachineSet {
	revision, hash := 0, templateHash(f.Spec.Template)
	for _, set := range f.old {
		n, _ := strconv.Atoi(set.Annotations[machines.RevisionAnnotation])
		revision = max(revision, n)
	}
	template := *f.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey: hash})
	return &machinev1alpha1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: f.Namespace, Name: f.Name + "-" + hash, Labels: template.Labels, OwnerReferences: ownedBy(f.MachineDeployment),
			Annotations: map[string]string{machines.RevisionAnnotation: strconv.Itoa(revision + 1)},
		},
		Spec: machinev1alpha1.MachineSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}
}

// pace resolves the strategy. With neither surge nor unavailability, MCM drains first.
func (f family) pace() (surge, unavailable int32) {
	config := machines.Pace(f.Spec.Strategy)
	s, _ := intstr.GetScaledValueFromIntOrPercent(config.MaxSurge, int(f.Spec.Replicas), true)
	u, _ := intstr.GetScaledValueFromIntOrPercent(config.MaxUnavailable, int(f.Spec.Replicas), false)
	if s == 0 && u == 0 {
		u = 1
	}
	return int32(min(s, int(f.Spec.Replicas))), int32(min(u, int(f.Spec.Replicas)))
}

func replicasOf(all []*machinev1alpha1.MachineSet) (sum int32) {
	for _, set := range all {
		sum += set.Spec.Replicas
	}
	return sum
}

// usableIn counts the machines of a set that serve, and are to stay.
func (v *view) usableIn(set *machinev1alpha1.MachineSet) int32 {
	return min(set.Spec.Replicas, count(v.members[set.Name], available))
}

func (v *view) resize(set *machinev1alpha1.MachineSet, by int32) action {
	return edit(v.MCM, set, func(s *machinev1alpha1.MachineSet) { s.Spec.Replicas += by })
}

// roll returns the next step of a rolling update or of a scaling, or nil.
func (v *view) roll(f family) action {
	surge, unavailable := f.pace()
	want, have, total := f.Spec.Replicas, f.current.Spec.Replicas, replicasOf(f.all)
	if have > want {
		return v.resize(f.current, want-have)
	}
	// MCM takes the surge from the sets' status, which a restored set lacks at first.
	var counted int32
	for _, set := range f.all {
		if set.Status.ObservedGeneration == 0 {
			counted += set.Status.Replicas
		} else {
			counted += set.Spec.Replicas
		}
	}
	if grow := min(want-have, want+surge-counted); grow > 0 {
		return v.resize(f.current, grow)
	}
	// Old machines may go as long as enough are left besides the new that do not serve yet.
	spare := total - max(want-unavailable, 0) - (have - v.usableIn(f.current))
	serving := -max(want-unavailable, 0)
	for _, set := range f.all {
		serving += v.usableIn(set)
	}
	for _, set := range f.old {
		idle := set.Spec.Replicas - v.usableIn(set)
		if shrink := min(set.Spec.Replicas, spare, idle+max(serving, 0)); shrink > 0 {
			return v.resize(set, -shrink)
		}
	}
	return nil
}

// updateInPlace returns the next step of an update in place or of a scaling, or nil.
func (v *view) updateInPlace(f family) action {
	short := f.Spec.Replicas - replicasOf(f.all)
	for _, set := range append(slices.Clone(f.old), f.current) {
		if short < 0 && set.Spec.Replicas > 0 {
			return v.resize(set, max(short, -set.Spec.Replicas))
		}
	}
	if short > 0 {
		return v.resize(f.current, short)
	}
	for _, set := range f.old {
		for _, machine := range kube.Filter(v.members[set.Name], available) {
			_, selected := machine.Labels[machinev1alpha1.LabelKeyNodeSelectedForUpdate]
			switch reason := machines.InPlaceReason(machine); {
			case reason == "" || reason == machinev1alpha1.UpdateSuccessful:
				return v.setInPlaceReason(machine, machinev1alpha1.CandidateForUpdate)
			case reason == machinev1alpha1.CandidateForUpdate && (selected || !machines.Manual(f.Spec.Strategy)):
				return v.setInPlaceReason(machine, machinev1alpha1.SelectedForUpdate)
			case reason == machinev1alpha1.SelectedForUpdate && !v.cloud.FaultFor(machine.Name).StallDrain && set.Spec.Replicas > 0:
				return v.transfer(machine, set, f.current)
			}
		}
	}
	return nil
}

func (v *view) setInPlaceReason(machine *machinev1alpha1.Machine, reason string) action {
	return editStatus(v.MCM, machine, func(m *machinev1alpha1.Machine) {
		m.Status.Conditions = []corev1.NodeCondition{{Type: machinev1alpha1.NodeInPlaceUpdate, Status: corev1.ConditionTrue, Reason: reason}}
	})
}

// transfer moves an updated Machine to the new set. As with the real MCM, the
// Machine goes on naming its old class.
func (v *view) transfer(machine *machinev1alpha1.Machine, from, to *machinev1alpha1.MachineSet) action {
	move := edit(v.MCM, machine, func(m *machinev1alpha1.Machine) {
		m.OwnerReferences, m.Labels = ownedBy(to), labels.Merge(m.Labels, to.Spec.Template.Labels)
		delete(m.Labels, machinev1alpha1.LabelKeyNodeSelectedForUpdate)
	})
	return inTurn(move, v.resize(to, 1), v.resize(from, -1), v.setInPlaceReason(machine, machinev1alpha1.UpdateSuccessful))
}

// inTurn makes one action of several.
func inTurn(actions ...action) action {
	return func(ctx context.Context) error {
		for _, act := range actions {
			if err := act(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}
