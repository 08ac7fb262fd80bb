package chaos

import (
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/machines"
)

// situation is what a Worker is doing when its move begins.
type situation struct {
	name    string
	prepare func(*world, *site)
	// created and deleted count the VMs that the situation itself has yet to cost.
	created, deleted int
}

var situations = []situation{
	{name: "settled", prepare: func(*world, *site) {}},
	{name: "mid-roll", prepare: stallRoll, created: 1, deleted: 3},
	{name: "deleting", prepare: stallDeletion, deleted: 1},
	{name: "hibernated", prepare: hibernate},
}

// stallRoll leaves three old machines, and in each zone a new one that does not boot.
func stallRoll(w *world, home *site) {
	w.heal = w.shoot.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	w.judge.outdate(home)
	w.shoot.SetImage("2.0.0")
	home.Request()
	home.serve()
	require.Len(w.t, home.read(machines.Sets).Sets, 4)
}

func stallDeletion(w *world, home *site) {
	w.heal = w.shoot.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	home.autoscale("cpu-z1", 1)
	home.settle()
	require.True(w.t, slices.ContainsFunc(home.read(machines.Machines).Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp != nil }))
}

func hibernate(w *world, home *site) {
	w.judge.outdate(home)
	w.shoot.SetHibernation(true)
	home.Request()
	home.serve()
	w.shoot.Cluster.Shoot.Status.IsHibernated = true
	for _, s := range w.sites {
		s.Supply()
	}
	for home.hasMCMPod() {
		home.settle()
	}
	require.Empty(w.t, w.shoot.Cloud.VMs())
}
