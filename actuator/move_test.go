package actuator_test

import (
	"io"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

func TestRestoreEndsWithTheDeploymentsPublished(t *testing.T) {
	r := rig.Running(t).Moved()
	require.NoError(t, r.Run((*actuator.Actuator).RestoreWithoutReconcile))
	assert.Empty(t, r.Worker().Status.MachineDeployments)

	request := reconcile.Request{NamespacedName: r.Key}
	_, err := controller.NewReconciler(r.Client, provider.Type, actuator.New(r.Client, r.Factory)).Reconcile(t.Context(), request)
	require.NoError(t, err)
	worker := r.Worker()
	assert.True(t, workers.Finished(worker, gardencorev1beta1.LastOperationTypeRestore))
	assert.Contains(t, worker.Finalizers, controller.Finalizer)
	assert.Len(t, worker.Status.MachineDeployments, 2)
}

func TestAMoveBackOrOnwardTakesANewSnapshot(t *testing.T) {
	for _, back := range []bool{true, false} {
		first := rig.Running(t)
		second := first.Moved()
		require.NoError(t, second.Restore())
		second.Autoscale(5)
		require.NoError(t, second.Client.Delete(t.Context(), second.Objects().Machines[0]))
		want, untouched := second.Machines(), second.Untouched()

		third := second.Moved()
		if back {
			first.SetState(workers.State(second.Worker()))
			first.Request("restore")
			third = first
		}
		require.NoError(t, third.Restore())
		untouched()
		assert.Equal(t, want, third.Machines())
	}
}

func TestReconcileRefusesASealedWorker(t *testing.T) {
	source := rig.Running(t)
	stale := source.Worker()
	destination := source.Moved()
	waiting := source.Destination(nil)
	waiting.Request("wait-for-state")
	leaving := rig.Running(t)
	leaving.SetLastOperation("Migrate", "Error")
	for _, r := range []*rig.Rig{source, destination, waiting, leaving} {
		r.Calls()
		err := actuator.New(r.SDK(), r.Factory).Reconcile(t.Context(), logr.Discard(), stale.DeepCopy(), r.Cluster)
		assert.ErrorIs(t, err, state.ErrSealed)
		assert.Empty(t, r.Writes())
	}
}

func TestDeleteOnlyReleasesASealedWorker(t *testing.T) {
	source := rig.Running(t)
	untouched := source.Untouched()
	source.FailFrom(3, "delete", "Machine")
	require.Error(t, source.Migrate())
	destination := source.Destination(workers.State(source.Worker()))
	destination.FailFrom(1, "create", "MachineDeployment")
	require.Error(t, destination.Restore())

	for _, r := range []*rig.Rig{source, destination} {
		r.Around = nil
		require.NotEmpty(t, r.Machines())
		require.NoError(t, r.Delete())
		assert.Empty(t, r.Objects().Summary())
		assert.Len(t, r.Saved().Machines(), 6)
	}
	untouched()
}

func TestUnderAGardenletMigrateAndThenDeleteTouchNothing(t *testing.T) {
	r := rig.Running(t)
	r.UnderGardenlet("v1.155.2")
	require.NoError(t, r.Migrate())
	for _, write := range r.Writes() {
		assert.Contains(t, write, "patch MachineSet", "Migrate only annotates")
	}
	r.SetLastOperation("Migrate", "Succeeded")
	require.NoError(t, r.Delete())
	assert.ErrorIs(t, r.Reconcile(), state.ErrSealed)
	assert.Empty(t, r.Writes())
}

func TestUnderAGardenletAnOldSealDoesNotStartARelease(t *testing.T) {
	r := rig.Running(t).Moved()
	r.UnderGardenlet("v1.155.2")
	require.NoError(t, r.Restore())
	require.NoError(t, r.Migrate())
	require.NoError(t, r.Migrate())
	assert.Len(t, r.Machines(), 6)
}

func TestMigrateWithoutAClusterNeedsAPinnedOwner(t *testing.T) {
	r := rig.Running(t)
	r.Cluster = nil
	assert.ErrorContains(t, r.Migrate(), "actuator.WithOwner")
	assert.Empty(t, r.Writes())

	r.Options = []actuator.Option{actuator.WithOwner(state.OwnerExtension)}
	require.NoError(t, r.Migrate())
	assert.Empty(t, r.Machines())
}

func TestAReleaseThatHasBegunIsFinished(t *testing.T) {
	r := rig.Running(t)
	r.FailFrom(2, "delete", "Machine")
	require.Error(t, r.Migrate())
	r.Around = nil
	r.UnderGardenlet("v1.155.2")
	r.Factory = failingAt(t, r.Factory, "PreMigrateHook", io.EOF)
	require.NoError(t, r.Migrate())
	assert.Empty(t, r.Objects().Summary())
}

func TestStateWhoseRestoreRequestWasLostStopsReconcile(t *testing.T) {
	source := rig.Running(t)
	require.NoError(t, source.SaveState())
	source.StopMCM()
	r, untouched := source.Destination(workers.State(source.Worker())), source.Untouched()
	r.Request("")
	assert.ErrorIs(t, r.Reconcile(), state.ErrSealed)
	require.NoError(t, r.SaveState())
	require.NoError(t, r.Restore())
	untouched()
}

func TestAGardenerVersionProvesNothingWithoutAGardenlet(t *testing.T) {
	r := rig.New(t).Destination(nil)
	r.UnderGardenlet("v1.155.2")
	r.Options = []actuator.Option{actuator.WithOwner(state.OwnerExtension)}
	assert.ErrorIs(t, r.Restore(), restore.ErrMissingState)
}

func TestDeleteReleasesAPartialReplayFromTheShootState(t *testing.T) {
	r := rig.Running(t).Moved()
	untouched := r.Untouched()
	r.FailFrom(3, "create", "Machine")
	require.Error(t, r.Restore())
	r.Around = nil
	r.SetState(nil)
	require.NoError(t, r.Delete())
	assert.Empty(t, r.Machines())
	untouched()
}

func TestALaggingDeploymentIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		lagging := &appsv1.Deployment{}
		require.NoError(t, r.Client.Get(t.Context(), client.ObjectKey{Namespace: r.Key.Namespace, Name: mcm.Name}, lagging))
		lagging.Status.ObservedGeneration = lagging.Generation
		require.NoError(t, r.Client.Status().Update(t.Context(), lagging))
		assert.ErrorContains(t, r.Migrate(), "to report 0 replicas")
		assert.Len(t, r.Machines(), 6)
	})
}
