package scenario

import (
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

func (s *Site) awaitPause() {
	s.t.Helper()
	s.awaitStatus(gardencorev1beta1.LastOperationStateError, "cannot finish: "+actuator.ErrPaused.Error())
}

// movePaused returns when the destination has reported the pause. Its Restore does not succeed.
func (m *transfer) movePaused() {
	m.t.Helper()
	if m.Gardenlet != nil {
		m.requestRestore(m.leave())
	} else {
		arrival := m.move()
		<-arrival.done
		m.restored(arrival.err)
	}
	m.to.awaitPause()
}

func (s *Site) replaceMachine() {
	s.t.Helper()
	unhealthy := s.Objects().Machines[0]
	require.NoError(s.t, s.Client.Delete(s.t.Context(), unhealthy))
	s.await("the Machine to be replaced", func() bool { return s.Machines()[unhealthy.Name] == "" })
	s.Settle()
}

func pauseBeforeRoll(m *transfer) {
	m.Pools[0].Maximum = 4
	m.begin()
	old := m.from.wantedClass()
	m.annotateShoot(actuator.PauseRollsAnnotation, "cpu")
	m.SetImage("2.0.0")
	before := m.Cloud.Ledger()
	m.requestReconcile()
	m.from.awaitPause()
	m.RequireUntouched(before)

	m.from.Autoscale("cpu-z1", 3)
	m.from.Settle()
	m.from.replaceMachine()
	require.Equal(m.t, map[string]int{old: 3}, m.vmsByClass())

	m.healthy, before = m.Cloud.VMs(), m.Cloud.Ledger()
	m.movePaused()
	m.to.Settle()
	m.RequireUntouched(before)

	m.to.replaceMachine()
	require.Equal(m.t, map[string]int{old: 3}, m.vmsByClass())

	m.healthy, before = m.Cloud.VMs(), m.Cloud.Ledger()
	m.annotateWorker(m.to, actuator.PauseRollsAnnotation, "")
	m.finishReplaced()
	m.requireExtremes(before, 4, 3)
}

func pauseInRoll(m *transfer) {
	m.begin()
	before := m.Cloud.Ledger()
	heal := m.beginRoll()
	m.annotateWorker(m.from, actuator.PauseRollsAnnotation, "*")
	m.from.awaitPause()
	heal()
	m.from.awaitPhases(3, 0)

	m.movePaused()
	m.to.awaitPhases(3, 0)
	require.Empty(m.t, m.gone())
	require.Len(m.t, m.Cloud.Ledger().Since(before).Created, 1)

	m.removeFromWorker(m.to, actuator.PauseRollsAnnotation)
	m.finishReplaced()
	m.requireExtremes(before, 3, 2)
}

// updating returns the Machines whose update in place has begun, and not ended.
func (s *Site) updating() []*machinev1alpha1.Machine {
	return kube.Filter(s.Objects().Machines, func(machine *machinev1alpha1.Machine) bool {
		return slices.Contains([]string{machinev1alpha1.SelectedForUpdate, machinev1alpha1.DrainSuccessful, machinev1alpha1.ReadyForUpdate}, machines.InPlaceReason(machine))
	})
}

func pauseInUpdateInPlace(m *transfer) {
	m.Pools[0] = inPlacePool(gardencorev1beta1.AutoInPlaceUpdate)
	m.begin()
	first, before := m.from.wantedClass(), m.Cloud.Ledger()
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.await("one machine to be selected", func() bool { return len(m.from.updating()) == 1 })
	m.annotateWorker(m.from, actuator.PauseRollsAnnotation, "cpu")
	m.from.awaitPause()
	heal()
	halfway := map[string]int32{first: 1, m.from.wantedClass(): 1}
	m.from.awaitSetSizes(halfway)

	m.movePaused()
	m.to.Settle()
	require.Equal(m.t, halfway, m.to.setSizes())
	require.Empty(m.t, m.to.updating())

	m.removeFromWorker(m.to, actuator.PauseRollsAnnotation)
	m.to.awaitSuccess()
	m.to.requireUpdated(first)
	m.RequireUntouched(before)
}

func pausedShootHibernates(m *transfer) {
	m.begin()
	m.annotateShoot(actuator.PauseRollsAnnotation, "cpu")
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.awaitPause()

	m.healthy = nil
	m.SetHibernation(true)
	m.reconcile()
	require.Empty(m.t, m.Cloud.VMs())
	m.SetHibernation(false)
	if m.Gardenlet != nil {
		m.from.StartMCM()
	}
	m.reconcile()
	assert.Equal(m.t, map[string]int{m.from.wantedClass(): 2}, m.vmsByClass(), "no old machine is left to keep")

	m.SetImage("1.0.0")
	m.requestReconcile()
	m.from.awaitPause()
	m.from.Destroy()
	assert.Empty(m.t, m.Cloud.VMs())
	requireVacated(m.from)
}
