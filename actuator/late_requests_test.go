package actuator_test

import (
	"context"
	"sync"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

func deleteWorker(r *rig.Rig) {
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{controller.Finalizer} })
	require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Worker()))
}

func TestRestoreBeforeTheFirstSnapshotLeavesARunningWorkerRunning(t *testing.T) {
	r := rig.Running(t)
	untouched := r.Untouched()
	r.Request("restore")
	require.NoError(t, r.Restore())
	untouched()
}

func TestDeleteReleasesNothingThatGardenletHasYetToSave(t *testing.T) {
	r := rig.New(t)
	r.UnderGardenlet("v1.148.1")
	r.StartMCM()
	require.NoError(t, r.Reconcile())
	want := r.Machines()
	r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: gardencorev1beta1.LastOperationTypeMigrate}
	r.Request("wait-for-state")
	deleteWorker(r)
	require.ErrorIs(t, r.Delete(), state.ErrSealed)
	assert.Equal(t, want, r.Machines())
}

func TestWorkerThatIsDeletedInGardenletsRestoreGoes(t *testing.T) {
	source := rig.Running(t)
	require.NoError(t, source.SaveState())
	source.StopMCM()
	r := source.Destination(workers.State(source.Worker()))
	r.UnderGardenlet("v1.148.1")
	r.SetLastOperation(gardencorev1beta1.LastOperationTypeRestore, gardencorev1beta1.LastOperationStateProcessing)
	untouched := r.Untouched()
	r.FailFrom(1, "create", "MachineSet")
	require.ErrorIs(t, r.Restore(), rig.ErrInjected)
	r.Around = nil
	deleteWorker(r)
	require.NoError(t, r.Delete())
	untouched()
}

func TestRestoreThatIsAskedBeforeGardenletHasPutTheStateIsRefused(t *testing.T) {
	source := rig.Running(t)
	source.StopMCM()
	r := source.Destination(nil)
	r.UnderGardenlet("v1.148.1")
	r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: gardencorev1beta1.LastOperationTypeRestore}
	untouched := r.Untouched()
	require.ErrorIs(t, r.Restore(), restore.ErrMissingState)
	untouched()
}

func TestStaleRestoreRemovesTheMachinesOfAPoolThatHasDrainedSince(t *testing.T) {
	for _, classIsLeft := range []bool{false, true} {
		source := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("old", 1, 1, "a"))
		old := source.Objects().Classes[1]
		r := source.Moved()
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
		var other sync.Once
		r.Around = func(ctx context.Context, call intercept.Call, do func() error) error {
			if call.Verb == "create" && call.Kind == "Machine" {
				other.Do(func() {
					if classIsLeft {
						defer r.Create(machines.StandIn(old.Name, old))
					}
					assert.NoError(t, actuator.New(r.Client, provider.NewFactory(r.Client)).Restore(ctx, logr.Discard(), r.Worker(), r.Cluster))
				})
			}
			return do()
		}
		require.ErrorContains(t, r.Restore(), "out of date")
		assert.Len(t, r.Objects().Machines, 1)
		assert.Len(t, r.Objects().Sets, 1)
		assert.Len(t, r.Cloud.VMs(), 1)
	}
}

func TestWorkerOnStandbyReleasesAMachineThatAStaleRestoreHasCreated(t *testing.T) {
	r := rig.Running(t)
	require.NoError(t, r.Migrate())
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		w.Annotations["workerkit.github.io/move"] = `{"hop":1,"to":"elsewhere","standby":true}`
	})
	r.Create(&machinev1alpha1.Machine{ObjectMeta: r.Meta("retired"), Spec: machinev1alpha1.MachineSpec{ProviderID: "sim:///gone"}})
	require.NoError(t, r.Migrate())
	assert.Empty(t, r.Objects().Machines)
}

func TestReconcileNamesAnOldMachineThatNoSetWillRemove(t *testing.T) {
	rig.Test(t, "after the roll", func(t *testing.T) {
		r := rig.Running(t)
		old := r.Objects().Machines[0]
		r.NewImage()
		require.NoError(t, r.Reconcile())
		late := &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name, Labels: old.Labels}, Spec: old.Spec}
		r.Create(late)
		require.ErrorContains(t, r.Reconcile(), "without a MachineSet: delete "+late.Name)
		require.NoError(t, r.Client.Delete(t.Context(), late))
		require.NoError(t, r.Reconcile())
	})
}
