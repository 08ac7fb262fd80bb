package scenario

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// RunFaults moves 27 VMs in each of the ways that can cost some of them. Every
// scenario logs how many it lost and what Restore returned, and fails on a loss.
func RunFaults(t *testing.T, world World) {
	runAll(t, world, map[string]func(*testing.T, World){
		"clean":                          cleanMove,
		"interrupted, MCM stopped":       interruptedWithMCMStopped,
		"interrupted, MCM running":       interruptedWithMCMRunning,
		"plain state":                    plainState,
		"saved under another namespace":  anotherNamespace,
		"deployment no longer generated": noLongerGenerated,
		"machines being deleted":         beingDeleted,
		"mid-roll":                       midRoll,
	})
}

func cleanMove(t *testing.T, world World) {
	m := newTrial(t, world)
	m.begin()
	assert.Len(t, m.move().Kept, fleet)
	m.requireArrived()
}

func interruptedWithMCMStopped(t *testing.T, world World) {
	m := newTrial(t, world)
	m.beginByHand()
	require.NoError(t, m.from.Component().Migrate(t.Context()))
	require.ErrorIs(t, m.from.serve(cutAfter(fleet/2, "delete", "Machine")), errCut)
	require.Len(t, m.from.Machines(), fleet-fleet/2)
	require.NoError(t, m.from.serve(uncut))

	m.requestRestore(m.sealedState())
	m.interruptRestore(fleet/2, "Machine")
	require.Len(t, m.to.Machines(), fleet/2)
	m.restored(m.to.serve(uncut))
	m.requireArrived()
}

// interruptedWithMCMRunning has somebody start MCM before each attempt.
func interruptedWithMCMRunning(t *testing.T, world World) {
	m := newTrial(t, world)
	m.beginByHand()
	require.NoError(t, m.from.Component().Migrate(t.Context()))
	require.NoError(t, m.from.serve(uncut))

	m.to.StartMCM()
	m.requestRestore(m.sealedState())
	m.interruptRestore(fleet/2, "Machine")
	require.Len(t, m.to.Machines(), fleet/2)
	require.Empty(t, m.to.Objects().Classes, "through a class, MCM would sweep the VMs that have no Machine yet")

	m.to.StartMCM()
	m.interruptRestore(0, "MachineDeployment")
	// Now it has classes. The decoy's end shows that it has looked for orphans.
	decoy, err := m.Cloud.CreateVM("decoy", m.healthy[0].Class)
	require.NoError(t, err)
	m.to.StartMCM()
	m.to.Eventually(func() error {
		if slices.Contains(m.Cloud.VMs(), decoy) {
			return fmt.Errorf("the orphan %s is not swept yet", decoy.ID)
		}
		return nil
	})

	m.restored(m.to.serve(uncut))
	m.requireArrived()
}

func plainState(t *testing.T, world World) {
	m := newTrial(t, world)
	m.begin()
	snapshot, err := state.Decode(m.leave())
	require.NoError(t, err)
	type deployment struct {
		Replicas    int32                        `json:"replicas"`
		MachineSets []machinev1alpha1.MachineSet `json:"machineSets"`
		Machines    []machinev1alpha1.Machine    `json:"machines"`
	}
	all := map[string]deployment{}
	for name, saved := range snapshot.MachineDeployments {
		all[name] = deployment{saved.Replicas, saved.MachineSets, saved.Machines}
	}
	plain, err := json.Marshal(map[string]map[string]deployment{"machineDeployments": all})
	require.NoError(t, err)

	m.restored(m.requestRestore(plain).Wait(t.Context()))
	m.requireArrived()
}

func anotherNamespace(t *testing.T, world World) {
	m := newTrial(t, world)
	namesake := m.to
	m.to = m.InNamespace(SeedB, namesake.Namespace+"-new")
	m.begin()
	for _, saved := range m.move().Snapshot.Machines() {
		require.Equal(t, namesake.Namespace, saved.Namespace)
	}
	m.requireArrived()
	assert.Empty(t, namesake.Objects().Summary())
}

func noLongerGenerated(t *testing.T, world World) {
	m := newTrial(t, world)
	m.begin()
	saved, whole := m.leave(), m.Pools[0]

	m.Pools[0] = Pool("cpu", 2*perZone, 2*perZone, zones[:2]...)
	refusal := m.requestRestore(saved, component.WithErrorTolerance(0)).Wait(t.Context())
	m.note(refusal)
	for _, part := range []string{"no longer generates " + m.from.Namespace + "-cpu-z3", "bring the pool or zone back", restore.AbandonAnnotation} {
		require.ErrorContains(t, refusal, part)
	}
	require.Equal(t, mcm.Stopped, m.to.MCM())
	require.Empty(t, m.to.Objects().Summary())

	m.Pools[0] = whole
	m.restored(m.requestRestore(saved).Wait(t.Context()))
	m.requireArrived()
}

func beingDeleted(t *testing.T, world World) {
	const leaving = 9
	m := newTrial(t, world)
	m.begin()
	m.Pools[0].Minimum = fleet - leaving
	m.from.Deploy()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	for deployment := range m.from.Replicas() {
		m.from.Autoscale(deployment, int32(perZone-leaving/len(zones)))
	}
	var deleting []string
	m.from.Eventually(func() error {
		deleting = kube.Names(kube.Filter(m.from.Objects().Machines, func(machine *machinev1alpha1.Machine) bool { return machine.DeletionTimestamp != nil }))
		if len(deleting) != leaving {
			return fmt.Errorf("%d Machines are being deleted", len(deleting))
		}
		return nil
	})
	m.healthy = kube.Filter(m.healthy, func(vm actuatortest.VM) bool { return !slices.Contains(deleting, vm.Machine) })
	m.leave()
	require.Len(t, m.Cloud.VMs(), fleet, "the destination has all the deletions to finish")
	heal()

	assert.Len(t, m.move().Retired, leaving)
	m.requireArrived()
}

// midRoll counts an old VM as lost if it goes before a new one runs in its place.
func midRoll(t *testing.T, world World) {
	const surge = 15 // less than the fleet, so the destination has VMs to create too
	m := newTrial(t, world)
	m.Pools[0].MaxSurge, m.Pools[0].MaxUnavailable = new(intstr.FromInt32(surge)), new(intstr.FromInt32(0))
	m.begin()
	heal := m.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	m.SetImage("2.0.0")
	m.from.Request()
	m.from.awaitPhases(fleet, surge)

	destination := m.requestRestore(m.leave())
	m.to.awaitPhases(fleet, surge)
	require.Empty(t, m.gone(), "no replacement runs yet")

	var early int
	m.lost = func() int { return early }
	heal()
	m.to.Eventually(func() error {
		// Read in this order, a replacement that came in time is never missed.
		gone, live := m.gone(), m.to.Objects().Machines
		early = max(early, m.unreplaced(gone, live))
		if early == 0 && len(gone) < fleet {
			return fmt.Errorf("%d old VMs are left", fleet-len(gone))
		}
		return nil
	})
	require.Zero(t, early, "old VMs went before their replacements ran")
	m.restored(destination.Wait(t.Context()))
	m.to.Settle()
	assert.Len(t, m.Cloud.VMs(), fleet)
	requireOneClassEach(m.to)
}

// unreplaced counts the old VMs that are gone with no new Machine running for
// them in their zone.
func (m *trial) unreplaced(gone []actuatortest.VM, live []*machinev1alpha1.Machine) (count int) {
	replacements := kube.Names(kube.Filter(live, func(machine *machinev1alpha1.Machine) bool {
		old := slices.ContainsFunc(m.healthy, func(vm actuatortest.VM) bool { return vm.Machine == machine.Name })
		return !old && machine.Status.CurrentStatus.Phase == machinev1alpha1.MachineRunning
	}))
	for i := range zones {
		zone := fmt.Sprintf("-cpu-z%d-", i+1)
		went := kube.Filter(gone, func(vm actuatortest.VM) bool { return strings.Contains(vm.Machine, zone) })
		came := kube.Filter(replacements, func(name string) bool { return strings.Contains(name, zone) })
		count += max(0, len(went)-len(came))
	}
	return count
}

// awaitPhases waits until the site has just these Machines, each with its VM.
func (s *Site) awaitPhases(running, pending int) {
	s.t.Helper()
	s.Eventually(func() error {
		live, phases := s.Objects().Machines, map[machinev1alpha1.MachinePhase]int{}
		for _, machine := range live {
			if machine.Spec.ProviderID != "" && machine.DeletionTimestamp == nil {
				phases[machine.Status.CurrentStatus.Phase]++
			}
		}
		if len(live) != running+pending || phases[machinev1alpha1.MachineRunning] != running || phases[machinev1alpha1.MachinePending] != pending {
			return fmt.Errorf("%d Machines have the phases %v", len(live), phases)
		}
		return nil
	})
}
