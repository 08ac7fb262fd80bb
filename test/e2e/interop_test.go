package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/test/adapter"
)

func TestMixedLifecycle(t *testing.T) {
	t.Parallel()
	for name, mix := range map[string]struct {
		component func(*scenario.Site) caller
		extension build
	}{
		"gardenlet drives our controller": {gardenletComponent, ourBuild},
		"gardenlet drives the adapter":    {gardenletComponent, adaptedBuild},
		"our component drives Gardener":   {ourComponent, gardenerBuild},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mixedLifecycle(t, mix.component, mix.extension)
		})
	}
}

// mixedLifecycle deploys, migrates, restores and destroys, in gardenlet's order.
func mixedLifecycle(t *testing.T, componentFor func(*scenario.Site) caller, extension build) {
	ctx, shoot := t.Context(), scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 6, "a", "b")).UnderGardenlet()
	shoot.Type = "mixed"
	from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	serve(t, scenario.SeedA, from, extension)
	serve(t, scenario.SeedB, to, extension)

	from.StartMCM()
	reconcile(t, from, componentFor(from))
	from.Autoscale("cpu-z1", 2)
	from.Settle()
	ids, before := from.Machines(), shoot.Cloud.Ledger()
	require.Len(t, ids, 3)

	from.StopMCM()
	source := componentFor(from)
	require.NoError(t, source.Migrate(ctx))
	require.NoError(t, source.WaitMigrate(ctx))
	migrated, saved := from.Worker(), saveShootState(t, from)
	require.Empty(t, saved.Spec.Extensions, "the Worker has no state of its own")
	destroy(t, source)
	require.Equal(t, ids, from.Machines(), "releasing the machine objects is left to gardenlet")
	_, err := migrate.ReleaseUnsaved(ctx, from.Client, migrated)
	require.NoError(t, err)

	destination := componentFor(to)
	require.NoError(t, destination.Restore(ctx, saved))
	// Gardener's controller takes its own status writes for requests, so a Reconcile
	// follows its Restore. Gardenlet's wait then fails on a conflict, and is repeated.
	to.Eventually(func() error { return destination.Wait(ctx) })
	to.Settle()
	shoot.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())
	assert.Equal(t, map[string]int32{"cpu-z1": 2, "cpu-z2": 1}, to.Replicas())

	assert.Nil(t, to.Worker().Status.State, "the replayed state is cleared")

	destroy(t, componentFor(to))
	assert.Empty(t, shoot.Cloud.VMs())
	assert.Empty(t, to.Objects().Summary())
}

func TestGardenerRestoresASnapshotWithOurAnnotations(t *testing.T) {
	t.Parallel()
	for name, underGardenlet := range map[string]bool{"extension-owned": false, "under a gardenlet": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, shoot := t.Context(), scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 3, 3, "a", "b"))
			shoot.Type = "handed-back"
			if underGardenlet {
				shoot.UnderGardenlet()
			}
			from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
			serve(t, scenario.SeedA, from, ourBuild)
			serve(t, scenario.SeedB, to, gardenerBuild)
			from.StartMCM()
			from.Deploy()

			heal := shoot.Cloud.Inject(actuatortest.Fault{StallDrain: true})
			leaving := from.Objects().Machines[0]
			require.NoError(t, from.Client.Delete(ctx, leaving))
			from.AwaitPhaseCounts(map[machinev1alpha1.MachinePhase]int{machinev1alpha1.MachineRunning: 3, machinev1alpha1.MachineTerminating: 1})
			ids, before := from.Machines(), shoot.Cloud.Ledger()
			delete(ids, leaving.Name)

			from.StopMCM()
			source := from.Component()
			require.NoError(t, source.Migrate(ctx))
			require.NoError(t, source.WaitMigrate(ctx))
			var saved *gardencorev1beta1.ShootState
			if underGardenlet {
				saved = saveShootState(t, from)
			} else {
				saved = scenario.ShootState(from.Worker().Status.State.Raw)
			}
			decoded, err := shootstate.UnmarshalMachineState(saved.Spec.Gardener[0].Data.Raw)
			require.NoError(t, err)
			content, err := json.Marshal(decoded)
			require.NoError(t, err)
			require.Contains(t, string(content), "workerkit.github.io/deleting")
			require.Contains(t, string(content), "workerkit.github.io/carry")

			heal()
			destination := gardenletComponent(to)
			require.NoError(t, destination.Restore(ctx, saved))
			to.Eventually(func() error { return destination.Wait(ctx) })
			to.Settle()
			assert.Empty(t, shoot.Cloud.Ledger().Since(before).Created)
			assert.Equal(t, ids, to.Machines(), "the Machine that was being deleted goes, and no other")
		})
	}
}

func TestAdapterKeepsCodesAndDelay(t *testing.T) {
	t.Parallel()
	const quota = gardencorev1beta1.ErrorInfraQuotaExceeded
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a")).UnderGardenlet()
	shoot.Type = "delayed"
	site := shoot.In(scenario.SeedB)
	site.StartMCM()
	gardenlet := gardenletComponent(site)
	require.NoError(t, gardenlet.Deploy(t.Context()))
	// Gardener's reconciler can meet a conflict when it adds its finalizer, and
	// would then sit out the back-off below.
	held := site.Worker()
	held.Finalizers = []string{worker.FinalizerName}
	require.NoError(t, site.Client.Update(t.Context(), held))

	var refusals atomic.Int32
	var healed atomic.Bool
	factory := delegate.FactoryFunc(func(ctx context.Context, w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		if healed.Load() {
			return provider.NewFactory(site.Client).WorkerDelegate(ctx, w, cluster)
		}
		refusals.Add(1)
		return nil, delegate.RetryAfter(delegate.WithCodes(errors.New("no room"), quota), time.Second)
	})
	serve(t, scenario.SeedB, site, func(ctx context.Context, mgr manager.Manager, workerType string) error {
		args := addArgs(ctx, mgr, workerType, adapter.New(mgr.GetClient(), actuator.NewForManager(mgr, factory)))
		// With this back-off, only the delay can bring a retry.
		args.ControllerOptions.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](time.Hour, time.Hour)
		return worker.Add(ctx, mgr, args)
	})

	var status extensionsv1alpha1.WorkerStatus
	site.Eventually(func() error {
		n := refusals.Load()
		status = site.Worker().Status
		if n < 3 || status.LastOperation.State != gardencorev1beta1.LastOperationStateError {
			return fmt.Errorf("after %d refusals, the last operation is %v", n, status.LastOperation)
		}
		return nil
	})
	assert.Equal(t, []gardencorev1beta1.ErrorCode{quota}, status.LastError.Codes)
	assert.Contains(t, status.LastError.Description, "no room")

	healed.Store(true)
	site.Eventually(func() error {
		if last := site.Worker().Status.LastError; last != nil {
			return errors.New(last.Description)
		}
		return nil
	})
	require.NoError(t, gardenlet.Wait(t.Context()))
	assert.Len(t, shoot.Cloud.VMs(), 2)
}
