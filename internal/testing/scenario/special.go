package scenario

import (
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
)

// RunSpecialMoves moves Shoots that are hibernated, updated in place or changed on
// the way, and repeats steps as gardenlet does when it retries its flow.
func RunSpecialMoves(t *testing.T, world World, g Gardenlet) {
	runUnderBothOwners(t, world, g, map[string]func(*transfer){
		"an update in place goes on":                   updateInPlaceGoesOn,
		"a manual update in place stays half done":     manualUpdateStaysHalfDone,
		"a hibernated Shoot wakes in the destination":  hibernatedShootWakes,
		"a hibernation finishes in the destination":    hibernationFinishes,
		"a Shoot that is hibernated on the way drains": hibernatedOnTheWay,
		"all pools are replaced on the way":            allPoolsReplaced,
		"a repeated Migrate saves the newer state":     repeatedMigrate,
		"a repeated Restore replays nothing":           repeatedRestore,
		"a Restore is repeated while a pool drains":    restoreRepeatedWhileDraining,
	})
}

func updateInPlaceGoesOn(m *transfer) {
	m.Pools[0] = inPlacePool(gardencorev1beta1.AutoInPlaceUpdate)
	m.begin()
	first, before := m.from.wantedClass(), m.Cloud.Ledger()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.await("a machine to be selected", func() bool {
		return slices.ContainsFunc(m.from.Objects().Machines, func(machine *machinev1alpha1.Machine) bool {
			reason := machines.InPlaceReason(machine)
			return reason != "" && reason != machinev1alpha1.CandidateForUpdate
		})
	})

	arrival := m.move()
	m.to.awaitPhases(2, 0)
	heal()
	m.finish(arrival)
	m.RequireUntouched(before)
	m.to.requireUpdated(first)
}

func manualUpdateStaysHalfDone(m *transfer) {
	m.Pools[0] = inPlacePool(gardencorev1beta1.ManualInPlaceUpdate)
	m.begin()
	first := m.from.wantedClass()
	m.SetImage("2.0.0")
	m.reconcile()
	// A new machine gives the new set a member.
	m.Pools[0].Minimum, m.Pools[0].Maximum = 3, 3
	m.reconcile()
	m.takeStock()
	halfway, before := map[string]int32{first: 2, m.from.wantedClass(): 1}, m.Cloud.Ledger()
	require.Equal(m.t, halfway, m.from.setSizes())

	m.finish(m.move())
	m.RequireUntouched(before)
	assert.Equal(m.t, halfway, m.to.setSizes())
}

// requireHibernated is finish for a Shoot that is to have no VM.
func (m *transfer) requireHibernated(arrival *task) {
	m.t.Helper()
	m.healthy = nil
	m.finish(arrival)
	require.Equal(m.t, mcm.Stopped, m.to.MCM())
}

func hibernatedShootWakes(m *transfer) {
	m.begin()
	m.SetHibernation(true)
	m.reconcile()
	m.Cluster.Shoot.Status.IsHibernated = true
	before := m.Cloud.Ledger()

	m.requireHibernated(m.move())
	m.RequireUntouched(before)

	m.SetHibernation(false)
	if m.Gardenlet != nil {
		m.scaleUpMCM(m.to)
	}
	m.to.Deploy()
	assert.Len(m.t, m.Cloud.VMs(), 2)
}

func hibernationFinishes(m *transfer) {
	m.begin()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	m.SetHibernation(true)
	m.requestReconcile()
	leaving := m.from.awaitTerminating(2)

	arrival := m.move()
	m.requireDrained(leaving...)
	heal()
	m.requireHibernated(arrival)
	assert.Len(m.t, m.Cloud.Ledger().Created, 2)
}

func hibernatedOnTheWay(m *transfer) {
	m.begin()
	saved := m.leave()
	m.SetHibernation(true)
	m.requireHibernated(m.restore(saved))
	assert.Len(m.t, m.Cloud.Ledger().Created, 2)
}

func allPoolsReplaced(m *transfer) {
	m.begin()
	old := kube.Names(m.from.Objects().Machines)
	saved := m.leave()
	healBoot := m.Cloud.Inject(actuatortest.Fault{Match: "-next-", StallBoot: true})
	healDrain := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})

	m.Pools[0].Name = "next"
	arrival := m.restore(saved)
	m.to.awaitPhases(2, 2)
	healBoot()
	m.requireDrained(old...)
	m.healthy = m.Cloud.VMs()
	m.giveUp(old)
	healDrain()
	m.finish(arrival)
	requireOneClassEach(m.to)
}

// repeatedMigrate has the source change between two Migrates, as it can under a
// gardenlet. The extension has released the objects by then.
func repeatedMigrate(m *transfer) {
	m.Pools[0].Maximum = 3
	m.begin()
	if m.Gardenlet != nil {
		m.patch(m.from, m.from.Objects().Deployments[0], `{"spec":{"paused":true}}`)
	}
	m.migrate()
	if m.Gardenlet != nil {
		m.patch(m.from, m.from.Objects().Deployments[0], `{"spec":{"paused":false}}`)
	}

	m.leave()
	arrival := m.move()
	m.to.await("the deployment to arrive", func() bool { return len(m.to.Objects().Deployments) == 1 })
	require.False(m.t, m.to.Objects().Deployments[0].Spec.Paused)
	m.finish(arrival)
}

// repeatedRestore hands the old state over again, when a later step of the flow has failed.
func repeatedRestore(m *transfer) {
	m.Pools[0].Maximum = 3
	m.begin()
	saved := m.leave()
	m.finish(m.restore(saved))

	replaced := m.to.Objects().Machines[0]
	require.NoError(m.t, m.to.Client.Delete(m.t.Context(), replaced))
	m.to.Autoscale("cpu-z1", 3)
	m.to.Settle()
	m.healthy = m.Cloud.VMs()
	before := m.Cloud.Ledger()

	m.finish(m.restore(saved))
	m.RequireUntouched(before)
}

func restoreRepeatedWhileDraining(m *transfer) {
	leaving := m.beginWithSecondPool()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	saved := m.leave()
	m.Pools = m.Pools[:1]
	first := m.restore(saved)
	m.requireDrained(leaving...)
	first.stop()

	arrival := m.restore(saved)
	m.requireDrained(leaving...)
	heal()
	m.finish(arrival)
	requireOneClassEach(m.to)
}
