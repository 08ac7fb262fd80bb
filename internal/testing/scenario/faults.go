package scenario

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/state"
)

// fault is a way in which a move can cost VMs. Its scenario gets a Shoot with one
// pool, "cpu", in three zones.
type fault struct {
	name string
	// prevented says that gardenlet normally keeps it from happening.
	prevented bool
	run       func(*transfer)
}

var faults = []fault{
	{"Clean", false, cleanMove},
	{"Interrupted, MCM stopped", false, interruptedWithMCMStopped},
	// In a restore, gardenlet deploys MCM with 0 replicas until a deployment reports machines.
	{"Interrupted, MCM running", true, interruptedWithMCMRunning},
	// Gardenlet takes a snapshot of its own at each move, and writes it wrapped.
	{"Plain state", true, plainState},
	// Gardenlet rewrites the namespaces in its own snapshot.
	{"Saved under another namespace", true, anotherNamespace},
	{"A deployment is no longer generated", false, noLongerGenerated},
	{"Other machines are being deleted", false, beingDeleted},
	{"In the middle of a roll", false, midRoll},
}

// size is the number of VMs that the first pool asks for.
func (m *transfer) size() int { return int(m.Pools[0].Minimum) }

func cleanMove(m *transfer) {
	m.begin()
	m.finish(m.move())
	if m.Gardenlet == nil {
		assert.Len(m.t, m.moved.Kept, m.size())
	}
}

func interruptedWithMCMStopped(m *transfer) {
	m.beginByHand()
	half := m.size() / 2
	m.requestMigrate()
	switch {
	case m.Gardenlet == nil:
		require.ErrorIs(m.t, m.from.serve(cutAfter(half, "delete", "Machine")), errCut)
		require.Len(m.t, m.from.Machines(), m.size()-half)
	case m.judged(): // Gardener's Migrate writes nothing.
		require.ErrorIs(m.t, m.from.serve(cutAfter(1, "patch", "MachineSet")), errCut)
	}

	m.requestRestore(m.leave())
	m.interruptRestore(half, "Machine")
	require.Len(m.t, m.to.Machines(), half)
	m.finish(m.awaitRestore())
}

// interruptedWithMCMRunning has somebody start MCM before each attempt.
func interruptedWithMCMRunning(m *transfer) {
	m.beginByHand()
	saved, half := m.leave(), m.size()/2

	m.scaleUpMCM(m.to)
	m.requestRestore(saved)
	m.interruptRestore(half, "Machine")
	if m.judged() {
		require.Len(m.t, m.to.Machines(), half)
		require.Empty(m.t, m.to.Objects().Classes, "through a class, MCM would sweep the VMs that have no Machine yet")
	}
	m.letMCMSweep()

	m.interruptRestore(0, "MachineDeployment")
	require.NotEmpty(m.t, m.to.Objects().Classes)
	m.letMCMSweep()
	m.finish(m.awaitRestore())
}

// letMCMSweep starts the destination's MCM. If that has a class, it waits until the
// deletion of a VM without a Machine shows that it has looked for orphans.
func (m *transfer) letMCMSweep() {
	m.t.Helper()
	if len(m.to.Objects().Classes) == 0 {
		m.scaleUpMCM(m.to)
		return
	}
	decoy, err := m.Cloud.CreateVM("decoy", m.healthy[0].Class)
	require.NoError(m.t, err)
	m.scaleUpMCM(m.to)
	m.to.await("the orphan to be swept", func() bool {
		m.to.Objects() // The simulator works only during a call.
		return !slices.Contains(m.Cloud.VMs(), decoy)
	})
}

func plainState(m *transfer) {
	m.begin()
	snapshot, err := state.Decode(m.machineState(m.leave()))
	require.NoError(m.t, err)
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
	require.NoError(m.t, err)

	m.finish(m.restore(m.asWorkerState(plain)))
}

func anotherNamespace(m *transfer) {
	namesake := m.to
	m.to = m.InNamespace(SeedB, namesake.Namespace+"-new")
	m.begin()
	saved := m.machineState(m.leave())
	snapshot, err := state.Decode(saved)
	require.NoError(m.t, err)
	require.Equal(m.t, namesake.Namespace, snapshot.Machines()[0].Namespace)

	if m.Gardenlet == nil {
		m.finish(m.move())
	} else {
		m.finish(m.restore(m.asWorkerState(saved)))
	}
	if m.judged() {
		assert.Empty(m.t, namesake.Objects().Summary())
	}
}

// noLongerGenerated removes a zone on the way. A VM counts as lost if it goes without a drain.
func noLongerGenerated(m *transfer) {
	m.begin()
	saved, rest := m.leave(), m.Pools[0].Minimum/3*2
	m.Pools[0] = Pool("cpu", rest, rest, zones[:2]...)
	if !m.judged() {
		m.finish(m.restore(saved))
		return
	}
	leaving := m.giveUpZone("cpu-z3")
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	arrival := m.restore(saved)
	m.requireDrained(leaving...)
	m.remark = "that zone is drained"
	heal()
	m.finish(arrival)
}

// requireRefusal waits until the destination reports an error with these parts,
// and requires that nothing was started there.
func (m *transfer) requireRefusal(parts ...string) {
	m.t.Helper()
	m.to.await("Restore to be refused", func() bool { return m.to.Worker().Status.LastError != nil })
	for _, part := range parts {
		require.Contains(m.t, m.to.Worker().Status.LastError.Description, part)
	}
	require.Equal(m.t, mcm.Stopped, m.to.MCM())
	require.Empty(m.t, m.to.Objects().Summary())
}

// beingDeleted has a third as many Machines terminating as there are healthy ones.
func beingDeleted(m *transfer) {
	healthy, leaving := m.size(), m.size()/3
	m.Pools[0] = Pool("cpu", int32(healthy+leaving), int32(healthy+leaving), zones...)
	m.begin()
	m.Pools[0].Minimum = int32(healthy)
	m.reconcile()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	for deployment := range m.from.Replicas() {
		m.from.Autoscale(deployment, int32(healthy/len(zones)))
	}
	m.giveUp(m.from.awaitTerminating(leaving))
	m.leave()
	require.Len(m.t, m.Cloud.VMs(), healthy+leaving, "the destination has all the deletions to finish")
	heal()

	m.finish(m.move())
	if m.Gardenlet == nil {
		assert.Len(m.t, m.moved.Retired, leaving)
	}
}

// terminating names the Machines that are being deleted.
func (s *Site) terminating() []string {
	return kube.Names(kube.Filter(s.Objects().Machines, func(machine *machinev1alpha1.Machine) bool { return machine.DeletionTimestamp != nil }))
}

// awaitTerminating waits until so many Machines are being deleted, and names them.
func (s *Site) awaitTerminating(count int) (names []string) {
	s.t.Helper()
	s.Eventually(func() error {
		names = s.terminating()
		if len(names) != count {
			return fmt.Errorf("%d Machines are being deleted, not %d", len(names), count)
		}
		return nil
	})
	return names
}

// midRoll counts an old VM as lost if it goes before a new one runs in its place.
func midRoll(m *transfer) {
	// The surge is less than the fleet, so the destination has VMs to create too.
	old, surge := m.size(), (m.size()/len(zones)+1)/2*len(zones)
	m.Pools[0].MaxSurge, m.Pools[0].MaxUnavailable = new(intstr.FromInt32(int32(surge))), new(intstr.FromInt32(0))
	m.begin()
	heal := m.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.awaitPhases(old, surge)

	arrival := m.restore(m.leave())
	if m.judged() {
		m.to.awaitPhases(old, surge)
		require.Empty(m.t, m.gone(), "no replacement runs yet")
	}

	var early int
	m.lost = func() int { return early }
	heal()
	for tick, ended := time.Tick(250*time.Millisecond), false; !ended; {
		// Read in this order, a replacement that came in time is never missed.
		gone, live := m.gone(), m.to.Objects().Machines
		early = max(early, m.unreplaced(gone, live))
		select {
		case <-tick:
		case <-arrival.done:
			ended = true
		}
	}
	if !m.arrived(arrival) {
		return
	}
	m.remark = "the roll finishes"
	if m.judged() {
		require.Zero(m.t, early, "old VMs went before their replacements ran")
		assert.Len(m.t, m.gone(), old)
		assert.Len(m.t, m.Cloud.VMs(), old)
		requireOneClassEach(m.to)
	}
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
