package rollout_test

import (
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
)

func TestAStagedZoneThatLacksReplicasCountsTheDrainsWithoutASet(t *testing.T) {
	for why, c := range map[string]struct {
		secondClass        string
		surge, unavailable int32
		wantPaused         bool
		wantSurge          int
	}{
		"MCM fills the new set of a paused deployment": {"new", 1, 1, true, 0},
		"only a roll makes the new set":                {"older", 1, 1, false, 0},
		"the rest of the surge is used":                {"older", 3, 1, false, 2},
		"a roll without unavailability needs a surge":  {"older", 1, 0, false, 1},
	} {
		g := goal()
		g.Controls.Staged = rollout.Pools{"cpu"}
		pool := &g.Worker.Spec.Pools[0]
		pool.MaxSurge, pool.MaxUnavailable = intstr.FromInt32(c.surge), intstr.FromInt32(c.unavailable)
		g.Wanted[0].Strategy = helper.Strategy(*pool, 0, 1)
		// The second zone has no machine that serves, as when MCM has yet to see the restored ones.
		g.Wanted = append(g.Wanted, g.Wanted[0])
		g.Wanted[1].Name = "e"
		planned := g.Plan([]*deployment{existing("d", 3), existing("e", 2)})
		live := settled{Objects: &machines.Objects{Deployments: []*deployment{planned[0].Desired, planned[1].Desired}}}
		for _, class := range []string{"old", c.secondClass} {
			live.addMachine(class, class).Status.CurrentStatus.Phase = machinev1alpha1.MachineRunning
			set := live.Sets[len(live.Sets)-1]
			set.Spec.Replicas, set.Spec.Template = 1, *live.Deployments[0].Spec.Template.DeepCopy()
			set.Spec.Template.Spec.Class.Name = class
		}
		other := live.Sets[0].DeepCopy()
		other.Name, other.Labels, other.Spec.Replicas = "e-old", map[string]string{machines.NameLabel: "e"}, 2
		live.Sets = append(live.Sets, other)
		live.Machines = append(live.Machines, &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{
			Name: "draining", Labels: map[string]string{machines.NameLabel: "d"}, DeletionTimestamp: new(metav1.Now()),
		}})

		decided := g.Decide(live.Objects).Wanted[0].Desired.Spec
		assert.Equal(t, c.wantPaused, decided.Paused, why)
		assert.Equal(t, c.wantSurge, decided.Strategy.RollingUpdate.MaxSurge.IntValue(), why)
	}
}
