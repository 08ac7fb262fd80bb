package actuatortest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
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
		f.all = append(f.all, set)
		if f.current == nil && templateHash(set.Spec.Template) == hash {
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
		if !ignored(d) {
			actions = append(actions, v.runDeployment(v.familyOf(d))...)
		}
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
	if marks := v.markForDeletion(f.MachineDeployment); len(marks) > 0 {
		return marks
	}
	// MCM scales a deployment before it makes the set for a new template, whose surge depends on that.
	if f.current == nil && !f.Spec.Paused && (!machines.InPlace(f.Spec.Strategy) || !f.rescaled()) {
		set := f.newSet()
		return []action{inTurn(v.create(set), editStatus(v.MCM, set, func(s *machinev1alpha1.MachineSet) { s.Status.ObservedGeneration = s.Generation }))}
	}
	for _, step := range []func(family) action{v.passOnSettings, v.strategyOf(f), v.passOnScalerTime} {
		if act := step(f); act != nil {
			return []action{act}
		}
	}
	return v.deleteAll(kube.Objects(kube.Filter(f.old, func(s *machinev1alpha1.MachineSet) bool { return s.Spec.Replicas == 0 && v.sizeOf(s) == 0 })))
}

// sizeOf counts a set's Machines, with those that it has yet to adopt. MCM adopts them
// before it writes the set's status.
func (v *view) sizeOf(set *machinev1alpha1.MachineSet) int32 {
	return int32(len(v.members[set.Name])) + count(v.members[""], func(m *machinev1alpha1.Machine) bool { return adoptable(m, set.Spec.Selector) })
}

// strategyOf returns the function that finds a deployment's next step.
func (v *view) strategyOf(f family) func(family) action {
	switch inPlace := machines.InPlace(f.Spec.Strategy); {
	case f.Spec.Paused, inPlace && f.rescaled():
		return v.scale
	case inPlace:
		return v.updateInPlace
	case f.Spec.Strategy.Type == machinev1alpha1.RecreateMachineDeploymentStrategyType:
		return v.recreate
	default:
		return v.roll
	}
}

// passOnSettings gives the current set the changes that need no roll.
func (v *view) passOnSettings(f family) action {
	if f.current == nil ||
		sameSettings(f.current.Spec.Template.Spec, f.Spec.Template.Spec) && f.current.Spec.AutoPreserveFailedMachineMax == f.Spec.AutoPreserveFailedMachineMax {
		return nil
	}
	return edit(v.MCM, f.current, func(s *machinev1alpha1.MachineSet) {
		copySettings(&s.Spec.Template.Spec, f.Spec.Template.Spec)
		s.Spec.AutoPreserveFailedMachineMax = f.Spec.AutoPreserveFailedMachineMax
	})
}

// ignored reports whether a deployment fails MCM's validation. MCM then does
// nothing with it and writes no status, even when it is deleted. Like templateHash,
// this shares no code with the SDK.
func ignored(d *machinev1alpha1.MachineDeployment) bool {
	var config machinev1alpha1.UpdateConfiguration
	switch s := d.Spec.Strategy; {
	case s.Type == machinev1alpha1.RecreateMachineDeploymentStrategyType:
		return false
	case s.Type == machinev1alpha1.RollingUpdateMachineDeploymentStrategyType && s.RollingUpdate != nil:
		config = s.RollingUpdate.UpdateConfiguration
	case machines.Manual(s), machines.InPlace(s) && s.InPlaceUpdate != nil && s.InPlaceUpdate.OrchestrationType == machinev1alpha1.OrchestrationTypeAuto:
		config = s.InPlaceUpdate.UpdateConfiguration
	}
	return slices.ContainsFunc([]*intstr.IntOrString{config.MaxSurge, config.MaxUnavailable}, func(step *intstr.IntOrString) bool {
		n, err := intstr.GetScaledValueFromIntOrPercent(step, int(d.Spec.Replicas), true)
		return err != nil || n > math.MaxInt32
	})
}

func (f family) newSet() *machinev1alpha1.MachineSet {
	revision, hash := 0, templateHash(f.Spec.Template)
	for _, set := range f.old {
		revision = max(revision, revisionOf(set))
	}
	// MCM hashes again if the name is taken.
	for kube.ByName(f.old)[f.Name+"-"+hash] != nil {
		hash = fmt.Sprintf("%x", sha256.Sum256([]byte(hash)))[:5]
	}
	template := *f.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey: hash})
	set := &machinev1alpha1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: f.Namespace, Name: f.Name + "-" + hash, Labels: template.Labels, OwnerReferences: ownedBy(f.MachineDeployment),
			Annotations: map[string]string{machines.RevisionAnnotation: strconv.Itoa(revision + 1)},
		},
		Spec: machinev1alpha1.MachineSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}
	// In place, the surge counts only here: so many machines are replaced, not updated.
	if machines.InPlace(f.Spec.Strategy) && !machines.Manual(f.Spec.Strategy) {
		surge, _ := f.pace()
		set.Spec.Replicas = min(f.Spec.Replicas, max(f.Spec.Replicas+surge-replicasOf(f.old), 0))
		set.Annotations[desiredAnnotation] = strconv.Itoa(int(f.Spec.Replicas))
	}
	return set
}

// pace resolves the strategy. With neither surge nor unavailability, MCM drains first.
func (f family) pace() (surge, unavailable int32) {
	config := machines.Pace(f.Spec.Strategy)
	if machines.InPlace(f.Spec.Strategy) {
		config = f.Spec.Strategy.InPlaceUpdate.UpdateConfiguration
	}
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

// roll returns the next step of a rolling update or of a scaling, or nil.
func (v *view) roll(f family) action {
	surge, unavailable := f.pace()
	want, have, total := f.Spec.Replicas, f.current.Spec.Replicas, replicasOf(f.all)
	if have > want {
		return v.resize(f, f.current, want)
	}
	// MCM takes the surge from the sets' status, which counts terminating Machines, and which a
	// restored set lacks at first.
	var counted int32
	for _, set := range f.all {
		if set.Status.ObservedGeneration == 0 {
			counted += set.Status.Replicas
		} else {
			counted += max(set.Spec.Replicas, v.sizeOf(set))
		}
	}
	if grow := min(want-have, want+surge-counted); grow > 0 {
		return v.resize(f, f.current, have+grow)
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
			return v.resize(f, set, set.Spec.Replicas-shrink)
		}
	}
	return v.keepSizes(f)
}

// recreate returns the next step of a deployment that deletes all old machines first, or nil.
func (v *view) recreate(f family) action {
	if slices.ContainsFunc(f.old, func(s *machinev1alpha1.MachineSet) bool { return s.Spec.Replicas > 0 || len(v.members[s.Name]) > 0 }) {
		return v.emptyOldSets(f)
	}
	return v.resize(f, f.current, f.Spec.Replicas)
}

// inTurn makes one action of several, of which some may be nil.
func inTurn(actions ...action) action {
	return func(ctx context.Context) error {
		for _, act := range actions {
			if act == nil {
				continue
			}
			if err := act(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}
