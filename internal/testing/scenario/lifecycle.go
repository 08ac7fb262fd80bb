package scenario

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/state"
)

// Run runs the lifecycle scenarios in parallel, each on a Shoot of its own.
func Run(t *testing.T, world World) {
	runAll(t, world, map[string]func(*testing.T, World){
		"create and delete":               createAndDelete,
		"scale":                           scale,
		"roll":                            roll,
		"remove a pool":                   removePool,
		"hibernate and wake":              hibernateAndWake,
		"move, extension-owned":           moveExtensionOwned,
		"move, gardenlet-owned":           moveGardenletOwned,
		"control: MCM sweeps without one": sweepWithoutMachines,
	})
}

func runAll[W World](t *testing.T, world W, scenarios map[string]func(*testing.T, W)) {
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenarios[name](t, world)
		})
	}
}

func createAndDelete(t *testing.T, world World) {
	site := NewShoot(t, world, Pool("cpu", 3, 5, "a", "b")).In(SeedA)
	site.Deploy()
	assert.Equal(t, map[string]int32{"cpu-z1": 2, "cpu-z2": 1}, site.Replicas())
	assert.Len(t, site.Cloud.VMs(), 3)
	assert.Len(t, site.Worker().Status.MachineDeployments, 2)
	site.Eventually(func() error {
		saved, err := state.Decode(workers.State(site.Worker()))
		if err == nil && len(saved.Machines()) != 3 {
			err = fmt.Errorf("status.state has %d machines", len(saved.Machines()))
		}
		return err
	})

	site.Destroy()
	assert.Empty(t, site.Cloud.VMs())
	requireVacated(site)
}

func requireVacated(site *Site) {
	site.t.Helper()
	require.Empty(site.t, site.Objects().Summary())
	credentials, err := machines.ReadSecret(site.t.Context(), site.Client, client.ObjectKey{Namespace: site.Namespace, Name: v1beta1constants.SecretNameCloudProvider})
	require.NoError(site.t, err)
	require.Empty(site.t, credentials.Finalizers)
}

func scale(t *testing.T, world World) {
	site := NewShoot(t, world, Pool("cpu", 1, 4, "a")).In(SeedA)
	site.Deploy()
	first := site.Machines()

	site.Pools[0].Minimum = 2
	site.Deploy()
	assert.Equal(t, map[string]int32{"cpu-z1": 2}, site.Replicas())
	assert.Subset(t, site.Machines(), first)

	site.Autoscale("cpu-z1", 4)
	site.Deploy()
	assert.Equal(t, map[string]int32{"cpu-z1": 4}, site.Replicas(), "within the bounds, the autoscaler decides")

	site.Pools[0].Maximum = 3
	site.Deploy()
	assert.Len(t, site.Cloud.VMs(), 3)
}

func roll(t *testing.T, world World) {
	site := NewShoot(t, world, Pool("cpu", 2, 2, "a", "b")).In(SeedA)
	site.Deploy()
	old := site.Cloud.VMs()

	site.SetImage("2.0.0")
	require.NoError(t, site.Request().Wait(t.Context()))
	assert.Subset(t, site.Cloud.Ledger().Deleted, old, "the wait ends when the old VMs are gone")
	site.Settle()
	assert.Len(t, site.Cloud.VMs(), 2)
	requireOneClassEach(site)
}

func requireOneClassEach(site *Site) {
	site.t.Helper()
	site.Eventually(func() error {
		if live := site.Objects(); len(live.Classes) != len(live.Deployments) || len(live.Secrets) != len(live.Deployments) {
			return fmt.Errorf("old classes or secrets are left among %s", live.Summary())
		}
		return nil
	})
}

func removePool(t *testing.T, world World) {
	site := NewShoot(t, world, Pool("cpu", 2, 2, "a"), Pool("gpu", 1, 1, "a")).In(SeedA)
	site.Deploy()
	before := site.Cloud.Ledger()

	site.Pools = site.Pools[:1]
	site.Deploy()
	assert.Equal(t, map[string]int32{"cpu-z1": 2}, site.Replicas())
	since := site.Cloud.Ledger().Since(before)
	assert.Empty(t, since.Created)
	require.Len(t, since.Deleted, 1)
	assert.Contains(t, since.Deleted[0].Machine, "-gpu-z1-")
	requireOneClassEach(site)
}

func hibernateAndWake(t *testing.T, world World) {
	site := NewShoot(t, world, Pool("cpu", 2, 4, "a", "b")).In(SeedA)
	site.Deploy()

	site.SetHibernation(true)
	require.NoError(t, site.Request().Wait(t.Context()))
	assert.Empty(t, site.Cloud.VMs())
	assert.Equal(t, mcm.Stopped, site.MCM())

	site.SetHibernation(false)
	site.Deploy()
	assert.Equal(t, map[string]int32{"cpu-z1": 1, "cpu-z2": 1}, site.Replicas())
	assert.Len(t, site.Cloud.VMs(), 2)
}

// requireMoved runs move on an autoscaled Shoot, and judges the outcome.
func requireMoved(s *Shoot, prepare func(*Site), move func(from, to *Site)) {
	from, to := s.In(SeedA), s.In(SeedB)
	prepare(from)
	from.Deploy()
	from.Autoscale("cpu-z1", 3)
	from.Settle()
	ids, before := from.Machines(), s.Cloud.Ledger()

	move(from, to)
	to.Settle()
	s.RequireUntouched(before)
	assert.Equal(s.t, ids, to.Machines())
	assert.Equal(s.t, map[string]int32{"cpu-z1": 3, "cpu-z2": 1}, to.Replicas())
	assert.True(s.t, apierrors.IsNotFound(from.Client.Get(s.t.Context(), from.Key(), &extensionsv1alpha1.Worker{})), "the source Worker is gone")
	requireVacated(from)

	to.Destroy()
	assert.Empty(s.t, s.Cloud.VMs(), "the destination is in charge of the VMs")
}

func moveExtensionOwned(t *testing.T, world World) {
	requireMoved(NewShoot(t, world, Pool("cpu", 2, 8, "a", "b")), func(*Site) {}, func(from, to *Site) {
		result, err := component.Move(t.Context(), from.Key().Name, from.Location, to.Location)
		require.NoError(t, err)
		assert.Len(t, result.Kept, 4)
		assert.Equal(t, mcm.Stopped, from.MCM())
	})
}

func moveGardenletOwned(t *testing.T, world World) {
	requireMoved(NewShoot(t, world, Pool("cpu", 2, 8, "a", "b")).UnderGardenlet(), (*Site).StartMCM, func(from, to *Site) {
		shootState := from.LeaveUnderGardenlet()
		destination := to.Component()
		require.NoError(t, destination.Restore(t.Context(), shootState))
		require.NoError(t, destination.Wait(t.Context()))
		assert.Nil(t, to.Worker().Status.State, "the replayed state is cleared")
	})
}

// LeaveUnderGardenlet plays gardenlet's part in the source of a move.
func (s *Site) LeaveUnderGardenlet() *gardencorev1beta1.ShootState {
	ctx, before := s.t.Context(), s.Machines()
	s.StopMCM()
	source := s.Component()
	require.NoError(s.t, source.Migrate(ctx))
	require.NoError(s.t, source.WaitMigrate(ctx))
	worker := s.Worker()
	require.Nil(s.t, worker.Status.State, "under a gardenlet, nothing writes the state")
	require.Equal(s.t, before, s.Machines(), "under a gardenlet, Migrate releases nothing")

	snapshot, err := state.Capture(ctx, s.Client, s.Namespace)
	require.NoError(s.t, err)
	encoded, err := state.Encode(snapshot)
	require.NoError(s.t, err)
	s.Destroy()
	_, err = migrate.ReleaseUnsaved(ctx, s.Client, worker)
	require.NoError(s.t, err)
	return ShootState(encoded)
}

// ShootState returns one with the given machine state, where gardenlet puts it.
func ShootState(machineState []byte) *gardencorev1beta1.ShootState {
	return &gardencorev1beta1.ShootState{Spec: gardencorev1beta1.ShootStateSpec{Gardener: []gardencorev1beta1.GardenerResourceData{{
		Name: v1beta1constants.DataTypeMachineState, Type: v1beta1constants.DataTypeMachineState, Data: runtime.RawExtension{Raw: machineState},
	}}}}
}

// sweepWithoutMachines proves that the judge can fail. It makes the mistake that
// the invariants of a move rule out.
func sweepWithoutMachines(t *testing.T, world World) {
	s := NewShoot(t, world, Pool("cpu", 2, 2, "a"))
	from, to := s.In(SeedA), s.In(SeedB)
	from.Deploy()
	from.StopMCM()
	vms := s.Cloud.VMs()

	d, err := provider.NewFactory(to.Client).WorkerDelegate(t.Context(), from.Worker(), s.Cluster)
	require.NoError(t, err)
	require.NoError(t, d.DeployMachineClasses(t.Context()))
	to.StartMCM()
	to.Eventually(func() error {
		if left := s.Cloud.VMs(); len(left) > 0 {
			return fmt.Errorf("%d VMs are not swept yet", len(left))
		}
		return nil
	})
	assert.Subset(t, s.Cloud.Ledger().Deleted, vms)
}
