package rollout_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/wait"
)

type deployment = machinev1alpha1.MachineDeployment

func wanted() delegate.MachineDeployment {
	return delegate.MachineDeployment{Name: "d", PoolName: "cpu", ClassName: "new", SecretName: "new", Minimum: 2, Maximum: 5}
}

func goal() rollout.Goal {
	return rollout.Goal{Worker: actuatortest.NewWorker("x", actuatortest.NewPool("cpu", 2, 5)), Wanted: delegate.MachineDeployments{wanted()}}
}

func existing(name string, replicas int32) *deployment {
	return &deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: machinev1alpha1.MachineDeploymentSpec{Replicas: replicas}}
}

func TestReplicas(t *testing.T) {
	hibernate := func(g *rollout.Goal) { g.Hibernating = true }
	restore := func(g *rollout.Goal) { g.Saved = map[string]rollout.Saved{"d": {Replicas: 4}} }
	fix := func(g *rollout.Goal) { g.Worker.Spec.Pools[0].Maximum = 2 }
	for _, c := range []struct {
		why      string
		changes  []func(*rollout.Goal)
		existing []*deployment
		want     int32
	}{
		{"the Shoot hibernates", []func(*rollout.Goal){hibernate, restore}, nil, 0},
		{"the saved count", []func(*rollout.Goal){restore, fix}, nil, 4},
		{"the pool has a fixed size", []func(*rollout.Goal){fix}, []*deployment{existing("d", 3)}, 2},
		{"a new deployment starts at its minimum", nil, nil, 2},
		{"the Shoot wakes up", nil, []*deployment{existing("d", 0)}, 2},
		{"the minimum is 2", nil, []*deployment{existing("d", 0), existing("e", 1)}, 2},
		{"the maximum is 5", nil, []*deployment{existing("d", 9)}, 5},
		{"the autoscaler decides", []func(*rollout.Goal){restore}, []*deployment{existing("d", 3)}, 3},
	} {
		g := goal()
		for _, change := range c.changes {
			change(&g)
		}
		change := g.Plan(c.existing)[0]
		assert.Equal(t, c.why, change.Why)
		assert.Equal(t, c.want, change.Desired.Spec.Replicas, c.why)
	}
}

func TestPlanKeepsWhatOthersWroteAndReplacesTheTemplatesLabels(t *testing.T) {
	current := existing("d", 3)
	current.Labels, current.Annotations = map[string]string{"theirs": "1"}, map[string]string{"theirs": "2", "gone": "x"}
	current.Spec.Template.Labels, current.Spec.Template.Annotations = map[string]string{"theirs": "3"}, map[string]string{"theirs": "4"}
	g := goal()
	g.Wanted[0].ClusterAutoscalerAnnotations = map[string]string{"gone": "", "set": "y"}
	g.Wanted[0].Strategy.Type = machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType

	got := g.Plan([]*deployment{current})[0].Desired
	assert.Equal(t, map[string]string{"theirs": "1", "worker.gardener.cloud/pool": "cpu"}, got.Labels)
	assert.Equal(t, map[string]string{"theirs": "2", "set": "y"}, got.Annotations)
	assert.Equal(t, map[string]string{"name": "d", "worker.gardener.cloud/name": "worker"}, got.Spec.Template.Labels)
	assert.Equal(t, map[string]string{"theirs": "4"}, got.Spec.Template.Annotations)
	assert.Equal(t, map[string]string{"name": "d"}, got.Spec.Selector.MatchLabels)
	assert.False(t, g.Plan([]*deployment{got})[0].Needed())
}

// settled is a deployment of three running machines, as written and as seen.
type settled struct {
	written, seen *deployment
	*machines.Objects
}

func newSettled() settled {
	written := goal().Plan([]*deployment{existing("d", 3)})[0].Desired
	written.Generation = 2
	seen := written.DeepCopy()
	seen.Status = machinev1alpha1.MachineDeploymentStatus{
		ObservedGeneration: 2, Replicas: 3, UpdatedReplicas: 3, AvailableReplicas: 3,
		Conditions: []machinev1alpha1.MachineDeploymentCondition{{Type: "Available", Status: "True"}},
	}
	s := settled{written, seen, &machines.Objects{Deployments: []*deployment{seen}}}
	s.addMachine("m", "new").Status.CurrentStatus.Phase = machinev1alpha1.MachineRunning
	return s
}

// addMachine adds its set too.
func (s settled) addMachine(name, class string) *machinev1alpha1.Machine {
	set := &machinev1alpha1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: class, Labels: map[string]string{"name": "d"}}}
	set.Spec.Template.Spec.Class.Name = class
	machine := &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: "MachineSet", Name: class}}}}
	s.Sets, s.Machines = append(s.Sets, set), append(s.Machines, machine)
	return machine
}

func (s settled) fail(name, cause string) {
	s.seen.Status.FailedMachines = append(s.seen.Status.FailedMachines, &machinev1alpha1.MachineSummary{
		Name: name, LastOperation: machinev1alpha1.LastOperation{Type: "Create", State: machinev1alpha1.MachineStateFailed, Description: cause},
	})
}

func TestReady(t *testing.T) {
	condition := func(kind machinev1alpha1.MachineDeploymentConditionType, status machinev1alpha1.ConditionStatus) func(settled) {
		return func(s settled) {
			s.seen.Status.Conditions = append(s.seen.Status.Conditions, machinev1alpha1.MachineDeploymentCondition{Type: kind, Status: status})
		}
	}
	manual := func(reason string) func(settled) {
		return func(s settled) {
			pool := actuatortest.NewPool("cpu", 1, 1)
			pool.UpdateStrategy = new(gardencorev1beta1.ManualInPlaceUpdate)
			s.written.Spec.Strategy, s.seen.Status.UpdatedReplicas = helper.Strategy(pool, 0, 1), 2
			s.addMachine("o", "old").Status.Conditions = []corev1.NodeCondition{{Type: machinev1alpha1.NodeInPlaceUpdate, Reason: reason}}
		}
	}
	for why, c := range map[string]struct {
		change           func(settled)
		pending, failure string
	}{
		"the old set is pruned":        {change: func(settled) {}},
		"a copy before the write":      {change: func(s settled) { s.written.Generation = 3 }, pending: "not visible yet"},
		"a copy of a namesake":         {change: func(s settled) { s.written.UID = "new" }, pending: "not visible yet"},
		"MCM has not seen it":          {change: func(s settled) { s.seen.Status.ObservedGeneration = 1 }, pending: "has not seen"},
		"3 available and 1 updated":    {change: func(s settled) { s.seen.Status.UpdatedReplicas = 1 }, pending: "2 old machines left"},
		"the status hides an old one":  {change: func(s settled) { s.addMachine("o", "old") }, pending: "1 old machine left"},
		"no set":                       {change: func(s settled) { s.Sets = nil }, pending: "no MachineSet has class new"},
		"one is missing":               {change: func(s settled) { s.seen.Status.AvailableReplicas = 2 }, pending: "1 machine not available"},
		"one is preserved":             {change: func(s settled) { s.seen.Status.AvailableReplicas, s.seen.Status.PreservedFailedReplicas = 2, 1 }},
		"no condition":                 {change: func(s settled) { s.seen.Status.Conditions = nil }, pending: "no Available condition"},
		"frozen":                       {change: condition("Frozen", "True"), pending: "Frozen is True"},
		"not progressing":              {change: condition("Progressing", "False"), pending: "Progressing is False"},
		"replica failure":              {change: condition("ReplicaFailure", "Unknown"), pending: "ReplicaFailure is Unknown"},
		"manual: a candidate may stay": {change: manual(machinev1alpha1.CandidateForUpdate)},
		"manual: a picked one may not": {change: manual(machinev1alpha1.SelectedForUpdate), pending: "being updated in place"},
		"it has recovered":             {change: func(s settled) { s.fail("m", "quota") }},
		"it was replaced":              {change: func(s settled) { s.fail("gone", "quota") }},
		"failures are grouped by cause": {change: func(s settled) {
			for name, cause := range map[string]string{"a": "quota", "b": "sold out", "c": "quota"} {
				s.addMachine(name, "new")
				s.fail(name, cause)
			}
		}, failure: "3 machines failed: a, c: quota; b: sold out"},
		"the new class is the remedy": {change: func(s settled) {
			s.addMachine("o", "old")
			s.fail("o", "bad image")
		}, pending: "1 old machine left"},
	} {
		s := newSettled()
		c.change(s)
		status, err := rollout.Ready([]*deployment{s.written}, nil, s.Objects)
		if c.failure != "" {
			assert.EqualError(t, err, c.failure, why)
			continue
		}
		assert.NoError(t, err, why)
		assert.Contains(t, status.Pending, c.pending, why)
		assert.Equal(t, c.pending == "", status == wait.Status{}, why)
	}
}

func TestAClassThatAMachineOrASetUsesIsNoLeftover(t *testing.T) {
	s := newSettled()
	s.addMachine("o", "of-a-machine").Spec.Class.Name = "of-a-machine"
	for _, class := range []string{"of-a-set", "of-an-emptied-set"} {
		s.addMachine("gone", class)
		s.Machines = s.Machines[:len(s.Machines)-1]
	}
	s.Sets[2].Spec.Replicas = 1
	for _, name := range []string{"new", "unused", "of-a-machine", "of-a-set", "of-an-emptied-set"} {
		held := metav1.ObjectMeta{Name: name, Finalizers: []string{machines.Finalizer}}
		s.Classes = append(s.Classes, &machinev1alpha1.MachineClass{ObjectMeta: held, SecretRef: &corev1.SecretReference{Name: name}})
		s.Secrets = append(s.Secrets, &metav1.PartialObjectMetadata{ObjectMeta: held})
	}
	classes, secrets := rollout.Leftovers(goal().Wanted, s.Objects)
	assert.ElementsMatch(t, []string{"unused", "of-an-emptied-set"}, kube.Names(classes))
	assert.ElementsMatch(t, []string{"unused", "of-an-emptied-set"}, kube.Names(secrets))

	s.Sets, s.seen.Spec.Paused = s.Sets[1:], true
	classes, _ = rollout.Leftovers(goal().Wanted, s.Objects)
	assert.Equal(t, []string{"unused"}, kube.Names(classes), "MCM scales the old sets of a paused deployment")
}

func TestAMachineThatAnEmptiedSetHasYetToAdoptIsOld(t *testing.T) {
	d := existing("d", 1)
	d.Spec.Template.Spec.Class.Name = "new"
	old := &machinev1alpha1.MachineSet{Spec: machinev1alpha1.MachineSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"hash": "1"}}}}
	old.Name, old.Spec.Template.Spec.Class.Name = "d-1", "old"
	for hash, unfinished := range map[string]bool{"1": true, "2": false} {
		machine := &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"hash": hash}}}
		group := &machines.Group{Deployment: d, Sets: []*machinev1alpha1.MachineSet{old}, Machines: []*machinev1alpha1.Machine{machine}}
		assert.Equal(t, unfinished, rollout.Unfinished(group), hash)
	}
}
