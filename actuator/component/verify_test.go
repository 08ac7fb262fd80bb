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
		assert.Equal(t, want, compare(snapshot, live, nil, func(string) bool { return true }), "an operator has given it up")
		if reason == "" {
			want = comparison{kept: []string{"stays"}, lost: []string{"gone"}, deployments: []string{"d"}}
		}
		assert.Equal(t, want, compare(snapshot, live, nil, func(string) bool { return false }), reason)
	}
}

func TestADeploymentThatSomebodyDeletedIsNoReason(t *testing.T) {
	saved := []machinev1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}}
	snapshot := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{"d": {Replicas: 1, Machines: saved}}}

	got := compare(snapshot, &machines.Objects{}, []extensionsv1alpha1.MachineDeployment{{Name: "d"}}, func(string) bool { return false })

	assert.Equal(t, comparison{lost: []string{"gone"}, deployments: []string{"d"}}, got)
}
