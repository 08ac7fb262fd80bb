package component

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/state"
)

func TestAMachineThatIsGoneNeedsAReason(t *testing.T) {
	type saved = machinev1alpha1.Machine
	annotate := func(key, value string) func(*saved, *machines.Objects) {
		return func(m *saved, _ *machines.Objects) { m.Annotations = map[string]string{key: value} }
	}
	for reason, change := range map[string]func(*saved, *machines.Objects){
		"":                        func(*saved, *machines.Objects) {},
		"a saved deletion":        annotate(state.DeletingAnnotation, "true"),
		"the autoscaler's pick":   annotate(machines.PriorityAnnotation, "1"),
		"a roll":                  func(_ *saved, live *machines.Objects) { live.Deployments[0].Spec.Template.Spec.Class.Name = "next" },
		"a scale-down":            func(_ *saved, live *machines.Objects) { live.Deployments[0].Spec.Replicas = 1 },
		"the removal of its pool": func(_ *saved, live *machines.Objects) { live.Deployments = nil },
	} {
		stays, gone := saved{ObjectMeta: metav1.ObjectMeta{Name: "stays"}}, saved{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}
		live := &machines.Objects{Machines: []*saved{&stays}, Deployments: []*machinev1alpha1.MachineDeployment{{ObjectMeta: metav1.ObjectMeta{Name: "d"}}}}
		live.Deployments[0].Spec.Replicas = 2
		change(&gone, live)
		snapshot := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": {Replicas: 2, Machines: []saved{gone, stays}}}}

		want := comparison{kept: []string{"stays"}, retired: []string{"gone"}}
		assert.Equal(t, want, compare(snapshot, arrival{live: live}, func(string) bool { return true }), "an operator has given it up")
		if reason == "" {
			want = comparison{kept: []string{"stays"}, lost: []string{"gone"}, deployments: []string{"d"}}
		}
		assert.Equal(t, want, compare(snapshot, arrival{live: live}, func(string) bool { return false }), reason)
	}
}

func TestAScaleDownMayKeepNewMachinesInPlaceOfSavedOnes(t *testing.T) {
	for name, c := range map[string]struct {
		saved, inSet, now int32
		generation        int64
		restoredAgain     bool
		explained         bool
	}{
		"down by as many as are gone":  {saved: 4, inSet: 4, now: 2, generation: 2, explained: true},
		"down before the snapshot":     {saved: 2, inSet: 4, now: 2, generation: 1, explained: true},
		"down before it, and up since": {saved: 2, inSet: 4, now: 4, generation: 2, explained: true},
		"down and up before it":        {saved: 2, inSet: 0, now: 2, generation: 1, explained: true},
		"down by fewer":                {saved: 3, inSet: 3, now: 2, generation: 2},
		"down by fewer, and up":        {saved: 2, inSet: 1, now: 2, generation: 1},
		"up":                           {saved: 2, inSet: 2, now: 4, generation: 2},
		"up and down again":            {saved: 2, inSet: 2, now: 2, generation: 3, explained: true},
		"up, restored again, and down": {saved: 2, inSet: 2, now: 2, generation: 2, restoredAgain: true, explained: true},
	} {
		saved := []machinev1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
		snapshot := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": {
			Replicas: c.saved, Machines: saved, MachineSets: []machinev1alpha1.MachineSet{{Spec: machinev1alpha1.MachineSetSpec{Replicas: c.inSet}}},
		}}}
		live := &machines.Objects{Deployments: []*machinev1alpha1.MachineDeployment{{ObjectMeta: metav1.ObjectMeta{Name: "d", Generation: c.generation}}}}
		live.Deployments[0].Spec.Replicas = c.now

		want := comparison{lost: []string{"a", "b"}, deployments: []string{"d"}}
		if c.explained {
			want = comparison{retired: []string{"a", "b"}}
		}
		assert.Equal(t, want, compare(snapshot, arrival{live: live, restoredAgain: c.restoredAgain}, func(string) bool { return false }), name)
	}
}

func TestOneReasonExplainsOneMachine(t *testing.T) {
	for reason, change := range map[string]func(*state.Deployment, *machinev1alpha1.Machine){
		"a saved deletion": func(_ *state.Deployment, m *machinev1alpha1.Machine) {
			m.Annotations = map[string]string{state.DeletingAnnotation: "true"}
		},
		"the autoscaler's pick": func(_ *state.Deployment, m *machinev1alpha1.Machine) {
			m.Annotations = map[string]string{machines.PriorityAnnotation: "1"}
		},
		"a roll": func(d *state.Deployment, m *machinev1alpha1.Machine) {
			old := d.MachineSets[0]
			old.Spec.Template.Spec.Class.Name, m.Spec.Class.Name = "old", "old"
			d.MachineSets = append(d.MachineSets, old)
		},
	} {
		saved := &state.Deployment{
			Replicas:    1,
			MachineSets: []machinev1alpha1.MachineSet{{Spec: machinev1alpha1.MachineSetSpec{Replicas: 1}}},
			Machines:    []machinev1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "due"}}, {ObjectMeta: metav1.ObjectMeta{Name: "healthy"}}},
		}
		change(saved, &saved.Machines[0])
		live := &machines.Objects{Deployments: []*machinev1alpha1.MachineDeployment{{ObjectMeta: metav1.ObjectMeta{Name: "d"}}}}
		live.Deployments[0].Spec.Replicas = 1

		got := compare(&state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": saved}}, arrival{live: live}, func(string) bool { return false })

		assert.Equal(t, comparison{retired: []string{"due"}, lost: []string{"healthy"}, deployments: []string{"d"}}, got, reason)
	}
}

func TestAScaleDownIsSeenBesideARollOrAPickThatWasTakenBack(t *testing.T) {
	for name, change := range map[string]func(*state.Deployment){
		"the sets of a roll have not followed it": func(d *state.Deployment) {
			d.Replicas, d.MachineSets[0].Annotations = 2, map[string]string{machines.DesiredReplicasAnnotation: "6"}
		},
		"the autoscaler's pick has stayed": func(d *state.Deployment) {
			d.Machines[1].Annotations = map[string]string{machines.PriorityAnnotation: "1"}
		},
	} {
		saved := &state.Deployment{
			Replicas:    3,
			MachineSets: []machinev1alpha1.MachineSet{{Spec: machinev1alpha1.MachineSetSpec{Replicas: 2}}},
			Machines:    []machinev1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}, {ObjectMeta: metav1.ObjectMeta{Name: "stays"}}},
		}
		change(saved)
		live := &machines.Objects{
			Machines:    []*machinev1alpha1.Machine{&saved.Machines[1]},
			Deployments: []*machinev1alpha1.MachineDeployment{{ObjectMeta: metav1.ObjectMeta{Name: "d"}}},
		}
		live.Deployments[0].Spec.Replicas = 2

		got := compare(&state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": saved}}, arrival{live: live}, func(string) bool { return false })

		assert.Equal(t, comparison{kept: []string{"stays"}, retired: []string{"gone"}}, got, name)
	}
}

func TestADeploymentThatSomebodyDeletedIsNoReason(t *testing.T) {
	saved := []machinev1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}}
	snapshot := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": {Replicas: 1, Machines: saved}}}

	got := compare(snapshot, arrival{live: &machines.Objects{}, published: []extensionsv1alpha1.MachineDeployment{{Name: "d"}}}, func(string) bool { return false })

	assert.Equal(t, comparison{lost: []string{"gone"}, deployments: []string{"d"}}, got)
}
