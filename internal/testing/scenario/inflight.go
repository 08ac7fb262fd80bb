package scenario

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// RunInFlight moves Shoots in which something is under way that gardenlet's snapshot
// has no field for, under both owners of the machine state.
func RunInFlight(t *testing.T, world World, g Gardenlet) {
	runUnderBothOwners(t, world, g, map[string]func(*transfer){
		"the terminating Machine goes, and no other":         terminatingMachineGoes,
		"a removed pool finishes draining":                   removedPoolFinishesDraining,
		"a pool that only the destination lacks is drained":  deferredRemovalIsDrained,
		"a zone that only the destination lacks is drained":  removedZoneIsDrained,
		"other names are refused until the VMs are given up": otherNamesAreRefused,
		"the old class of a roll arrives as it was":          oldClassArrives,
		"a paused roll stays paused":                         pausedRollStaysPaused,
		"the autoscaler's pick goes, and no other":           autoscalersPickGoes,
	})
}

// runUnderBothOwners gives each scenario a Shoot with one pool, "cpu", of two
// machines in one zone. A roll replaces one at a time.
func runUnderBothOwners(t *testing.T, world World, g Gardenlet, scenarios map[string]func(*transfer)) {
	all := map[string]func(*testing.T, World){}
	for _, setup := range BothOwners(g) {
		for name, run := range scenarios {
			all[setup.Name+"/"+name] = func(t *testing.T, world World) {
				run(newTransfer(t, world, setup, pacedPool(2, 2, "a")))
			}
		}
	}
	runAll(t, world, all)
}

func (m *transfer) patch(s *Site, object client.Object, format string, args ...any) {
	m.t.Helper()
	require.NoError(m.t, s.Client.Patch(m.t.Context(), object, mergePatch(format, args...)))
}

// lastToBeDeleted returns a Machine that a scale-down by count alone would delete last.
func (m *transfer) lastToBeDeleted() *machinev1alpha1.Machine {
	m.t.Helper()
	machine := m.from.Objects().Machines[0]
	m.patch(m.from, machine, `{"metadata":{"annotations":{%q:"5"}}}`, machines.PriorityAnnotation)
	return machine
}

// requireDrained requires that the destination deletes just these Machines, and that
// their VMs wait for the drain, which is stalled. A sweep would not wait.
func (m *transfer) requireDrained(names ...string) {
	m.t.Helper()
	require.ElementsMatch(m.t, names, m.to.awaitTerminating(len(names)))
	// A Machine in this phase has been seen by an MCM that has a class for it.
	m.to.await("MCM to begin the drain", func() bool {
		return len(kube.Filter(m.to.Objects().Machines, func(machine *machinev1alpha1.Machine) bool {
			return machine.Status.CurrentStatus.Phase == machinev1alpha1.MachineTerminating
		})) == len(names)
	})
	require.Empty(m.t, m.Cloud.Ledger().Deleted, "VMs went without a drain")
}

// AwaitPhaseCounts waits until the site has just so many Machines in each phase.
func (s *Site) AwaitPhaseCounts(want map[machinev1alpha1.MachinePhase]int) {
	s.t.Helper()
	s.Eventually(func() error {
		phases := map[machinev1alpha1.MachinePhase]int{}
		for _, machine := range s.Objects().Machines {
			phases[machine.Status.CurrentStatus.Phase]++
		}
		if !maps.Equal(phases, want) {
			return fmt.Errorf("the Machines have the phases %v, not %v", phases, want)
		}
		return nil
	})
}

func terminatingMachineGoes(m *transfer) {
	m.begin()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	leaving := m.lastToBeDeleted()
	require.NoError(m.t, m.from.Client.Delete(m.t.Context(), leaving))
	m.from.AwaitPhaseCounts(map[machinev1alpha1.MachinePhase]int{machinev1alpha1.MachineRunning: 2, machinev1alpha1.MachineTerminating: 1})
	m.healthy = m.Cloud.VMs()
	m.giveUp([]string{leaving.Name})

	arrival := m.move()
	m.requireDrained(leaving.Name)
	heal()
	m.finish(arrival)
}

// beginWithSecondPool is begin with a pool that the test is going to remove. It
// returns the names of that pool's Machines.
func (m *transfer) beginWithSecondPool() []string {
	m.t.Helper()
	m.Pools = append(m.Pools, Pool("gpu", 2, 2, "a"))
	m.begin()
	names := kube.Filter(kube.Names(m.from.Objects().Machines), func(name string) bool { return strings.Contains(name, "-gpu-") })
	m.giveUp(names)
	return names
}

func removedPoolFinishesDraining(m *transfer) {
	leaving := m.beginWithSecondPool()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	m.Pools = m.Pools[:1]
	m.requestReconcile()
	m.from.awaitTerminating(len(leaving))

	arrival := m.move()
	m.requireDrained(leaving...)
	heal()
	m.finish(arrival)
	requireOneClassEach(m.to)
}

func deferredRemovalIsDrained(m *transfer) {
	leaving := m.beginWithSecondPool()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	saved := m.leave()

	m.Pools = m.Pools[:1]
	arrival := m.restore(saved)
	m.requireDrained(leaving...)
	heal()
	m.finish(arrival)
	requireOneClassEach(m.to)
}

// beginRoll stops a roll when the first new VM exists. heal lets that one boot.
func (m *transfer) beginRoll() (heal func()) {
	m.t.Helper()
	heal = m.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.awaitPhases(2, 1)
	return heal
}

// finishRoll requires that the roll ends in the destination.
func (m *transfer) finishRoll(arrival *task) {
	m.t.Helper()
	m.lost = func() int { return 0 } // The roll replaces them.
	m.arrived(arrival)
	assert.ElementsMatch(m.t, m.healthy, m.Cloud.Ledger().Deleted, "the old VMs go, and no new one")
	requireOneClassEach(m.to)
}

func oldClassArrives(m *transfer) {
	m.begin()
	old := m.from.Objects().Classes[0]
	heal := m.beginRoll()

	arrival := m.move()
	m.to.awaitPhases(2, 1)
	arrived := kube.ByName(m.to.Objects().Classes)[old.Name]
	require.NotNil(m.t, arrived)
	assert.JSONEq(m.t, string(old.ProviderSpec.Raw), string(arrived.ProviderSpec.Raw))
	assert.Equal(m.t, old.NodeTemplate, arrived.NodeTemplate)
	assert.Equal(m.t, old.Provider, arrived.Provider)
	heal()
	m.finishRoll(arrival)
}

func pausedRollStaysPaused(m *transfer) {
	const key, value = "example.com/paused-by", "the on-call team"
	m.begin()
	heal := m.beginRoll()
	paused := m.from.Objects().Deployments[0]
	m.patch(m.from, paused, `{"metadata":{"annotations":{%q:%q}},"spec":{"paused":true}}`, key, value)
	bare{m.from}.awaitObserved(paused)
	heal()
	m.from.awaitPhases(3, 0)
	before := m.Cloud.Ledger()

	arrival := m.move()
	m.to.await("the deployment to arrive", func() bool { return len(m.to.Objects().Deployments) == 1 })
	deployment := m.to.Objects().Deployments[0]
	require.True(m.t, deployment.Spec.Paused)
	m.to.awaitPhases(3, 0)
	m.to.await("the status to say paused", func() bool {
		last := m.to.Worker().Status.LastOperation
		return last != nil && strings.Contains(last.Description, "paused")
	})
	deployment = m.to.Objects().Deployments[0]
	assert.True(m.t, deployment.Spec.Paused)
	assert.Equal(m.t, value, deployment.Annotations[key])
	m.RequireUntouched(before)

	m.patch(m.to, deployment, `{"spec":{"paused":false}}`)
	// Move does not wait for a paused roll, so it may have returned already.
	m.to.await("the old VMs to be replaced", func() bool {
		m.to.Objects() // The simulator works only during a call.
		return len(m.gone()) == len(m.healthy)
	})
	m.finishRoll(arrival)
}

func autoscalersPickGoes(m *transfer) {
	m.Pools[0] = Pool("cpu", 3, 3, "a")
	m.begin()
	m.Pools[0].Minimum = 1
	m.reconcile()
	pick := m.lastToBeDeleted()
	m.giveUp([]string{pick.Name})
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})

	m.from.StopMCM()
	m.patch(m.from, m.from.Objects().Deployments[0],
		`{"metadata":{"annotations":{"node.machine.sapcloud.io/trigger-deletion-by-mcm":"%s~%s"}},"spec":{"replicas":2}}`,
		pick.Name, time.Now().UTC().Format(time.RFC3339))

	arrival := m.move()
	m.requireDrained(pick.Name)
	heal()
	m.finish(arrival)
}
