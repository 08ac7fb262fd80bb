package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/restore"
)

// In these scenarios somebody deletes a Worker or a Machine while a move is open.

// failOnMachine has the source's Reconcile fail on a machine that cannot be created.
func (m *moveTest) failOnMachine() {
	m.t.Helper()
	m.Cloud.Inject(actuatortest.Fault{Match: "-spare-", CreateError: errors.New("out of quota")})
	m.from.Autoscale("spare-z1", 1)
	m.from.Request()
	require.Contains(m.t, m.from.awaitFailure(gardencorev1beta1.LastOperationTypeReconcile), "out of quota")
}

// failAfterReplay runs a Move whose Restore replays the snapshot, and then keeps
// failing on a machine that cannot be created. repair removes that machine.
func (m *moveTest) failAfterReplay() (repair func(*moveEnd)) {
	m.t.Helper()
	m.failOnMachine()
	m.handOver() // A Worker that only waits for machines may move.
	m.to.startExtension()
	_, err := m.tryMove(m.from, m.to, component.WithErrorTolerance(0))
	require.ErrorContains(m.t, err, "out of quota")
	require.Contains(m.t, m.to.awaitFailure(gardencorev1beta1.LastOperationTypeRestore), "out of quota")
	return func(e *moveEnd) {
		e.Autoscale("spare-z1", 0)
		e.Settle()
	}
}

func destinationDeletedWhileRestoreFails(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	repair := m.failAfterReplay()
	m.to.deleteWorker()
	require.Contains(t, m.to.awaitFailure(gardencorev1beta1.LastOperationTypeDelete), "run the move that takes it out of this seed")
	require.Equal(t, mcm.Running, m.to.MCM())

	// The source's snapshot does not have this VM.
	m.grow(m.to, fewVMs+1)
	repair(m.to)
	_, err := m.tryMove(m.from, m.to)
	require.ErrorIs(t, err, component.ErrMoveRefused)
	require.ErrorContains(t, err, "the other way")
	m.move(m.to, m.from)
}

func sourceDeletedWhileRestoreFails(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	repair := m.failAfterReplay()
	m.from.deleteWorker()
	require.NotNil(t, m.from.find(), "the source is gone before the destination is verified")
	require.NoError(t, m.checkSaved(m.from))

	repair(m.to)
	m.move(m.from, m.to)
}

func destinationDeletedBeforeRestore(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.handOver()
	m.to.deleteWorker()
	m.to.startExtension()
	require.NotNil(t, m.to.find())
	require.NoError(t, m.checkSaved(m.to))
	m.move(m.to, m.from)
}

func sourceDeletedAfterMigrateWasAsked(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.from.stopExtension()
	m.from.ask(v1beta1constants.GardenerOperationMigrate)
	m.from.deleteWorker()
	m.from.startExtension()
	require.Contains(t, m.from.awaitFailure(gardencorev1beta1.LastOperationTypeMigrate), "move it with component.Move")
	require.NoError(t, m.checkSaved(m.from))

	// The extension retries after each write of the Move.
	m.from.stopExtension()
	retry := func(_ context.Context, call intercept.Call, do func() error) error {
		err := do()
		if call.Writes() && m.from.find() != nil {
			assert.Error(t, m.from.serve(uncut), "only its error keeps the finalizer on the Worker")
		}
		return err
	}
	m.to.startExtension()
	_, err := m.tryMove(m.from.through(retry), m.to)
	require.NoError(t, err)
	m.requireRunsIn(m.to)
	m.from.requireLeft()
}

// restoreUnverified leaves a move open whose destination runs.
func (m *moveTest) restoreUnverified() {
	m.t.Helper()
	m.handOver()
	m.to.startExtension()
	require.NoError(m.t, m.to.Component().Wait(m.t.Context()))
	m.to.Settle()
}

func unexplainedLossKeepsTheSource(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.restoreUnverified()
	victim := m.to.Objects().Machines[0]
	m.protected = slices.DeleteFunc(m.protected, func(vm actuatortest.VM) bool { return vm.Machine == victim.Name })
	require.NoError(t, m.to.Client.Delete(t.Context(), victim))
	m.to.Eventually(func() error {
		if _, exists := m.to.Machines()[victim.Name]; exists {
			return fmt.Errorf("%s is not deleted yet", victim.Name)
		}
		return nil
	})
	m.to.Settle()

	_, err := m.tryMove(m.from, m.to)
	t.Log(err)
	require.ErrorContains(t, err, victim.Name)
	require.ErrorContains(t, err, restore.AbandonAnnotation)
	require.NoError(t, m.checkSaved(m.from))

	m.protect(fewVMs)
	m.from.annotate(restore.AbandonAnnotation, m.from.Namespace+"-cpu-z1")
	m.move(m.from, m.to)
}

func scaleDownExplainsALoss(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.grow(m.from, fewVMs+1)
	m.restoreUnverified()
	m.protected = nil
	m.to.Autoscale("cpu-z1", fewVMs)
	m.to.Settle()
	m.protect(fewVMs)

	result := m.move(m.from, m.to)
	assert.Len(t, result.Kept, fewVMs)
	assert.Len(t, result.Retired, 1)
}
