package scenario

import (
	"context"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// RunRecoveries lets the seed of a Shoot with size VMs in three zones die, and recovers
// the Shoot in the other, under both owners of the machine state. size is a multiple of 9.
func RunRecoveries(t *testing.T, world World, g Gardenlet, size int32) {
	all := map[string]func(*testing.T, World){}
	for _, setup := range BothOwners(g) {
		for name, run := range map[string]func(*outage){
			"a current snapshot":                        recoverFromCurrentSnapshot,
			"a snapshot that lacks a third":             recoverFromShortSnapshot,
			"no snapshot":                               recoverFromNothing,
			"a third of the saved VMs were replaced":    recoverAfterReplacements,
			"a third of the saved VMs are gone":         recoverAfterLosses,
			"in a roll, with a snapshot from before it": func(o *outage) { recoverInRoll(o, true) },
			"in a roll, with no snapshot":               func(o *outage) { recoverInRoll(o, false) },
			"in place, at the maximum":                  func(o *outage) { recoverInPlace(o, 0) },
			"in place, below the maximum":               func(o *outage) { recoverInPlace(o, 3) },
			"more VMs than the maximum":                 recoverSurplus,
			"a Worker is applied to the empty seed":     applyToEmptySeed,
		} {
			all[setup.Name+"/"+name] = func(t *testing.T, world World) {
				pool := Pool("cpu", size, size, zones...)
				pool.MaxSurge, pool.MaxUnavailable = new(intstr.FromInt32(3)), new(intstr.FromInt32(0))
				o := &outage{transfer: newTransfer(t, world, setup, pool), size: size}
				o.Type = "by-hand"
				run(o)
			}
		}
	}
	runAll(t, world, all)
}

// outage is a transfer whose source dies. No controller of the world serves its Worker.
type outage struct {
	*transfer
	size   int32
	backup component.Backup
	// atDeath is the cloud's ledger when the source died.
	atDeath   actuatortest.Ledger
	recovered *component.RecoveryResult
}

// serveListing runs the operation that is due, in an extension that can list the VMs.
func (s *Site) serveListing(ctx context.Context) error {
	factory := provider.NewListingFactory(s.Client, func(ctx context.Context, _ string) (map[string]string, error) { return s.Cloud.ListVMs(ctx) })
	_, err := controller.NewReconciler(s.Client, s.Type, actuator.New(s.Client, factory)).Reconcile(ctx, reconcile.Request{NamespacedName: s.Key()})
	return err
}

func (o *outage) start() {
	o.t.Helper()
	if o.Gardenlet != nil {
		o.from.StartMCM()
	}
	o.deploy()
	require.NoError(o.t, o.from.serveListing(o.t.Context()))
	o.from.Settle()
}

// backUp keeps the Worker, and the machine state where its owner does.
func (o *outage) backUp() {
	o.t.Helper()
	require.NoError(o.t, state.NewActuator(o.from.Client).Save(o.t.Context(), o.from.Worker(), o.Cluster))
	o.backup = component.Backup{Worker: o.from.Worker()}
	if o.Gardenlet != nil {
		o.backup.ShootState = o.Gardenlet.Save(o.t, o.from)
	}
}

func (o *outage) backUpSpecOnly() {
	o.backup = component.Backup{Worker: o.from.Worker()}
	o.backup.Worker.Status = extensionsv1alpha1.WorkerStatus{}
}

// die leaves the source's objects as they are, and stops its MCM for good.
func (o *outage) die() {
	o.t.Helper()
	o.stopReconcile()
	o.from.StopMCM()
	o.healthy, o.atDeath = o.Cloud.VMs(), o.Cloud.Ledger()
	o.to.Supply()
}

type whileWaiting func()

func (f whileWaiting) Waiting(wait.Status)         { f() }
func (whileWaiting) Working(context.Context) error { return nil }

// recover has the destination's extension work while Recover waits for it.
func (o *outage) recover() *task {
	return o.inBackground(func(ctx context.Context) (err error) {
		serve := whileWaiting(func() { _ = o.to.serveListing(ctx) }) // The Worker's status has the error.
		o.recovered, err = component.Recover(wait.WithObserver(ctx, serve), o.backup, o.to.Location, component.WithFencedSource())
		return err
	})
}

func (o *outage) await(recovery *task) {
	o.t.Helper()
	<-recovery.done
	o.restored(recovery.err)
	o.to.Settle()
}

// requireUnchanged requires that the destination runs just the VMs that the source has left.
func (o *outage) requireUnchanged(kept, adopted, unverified int32) {
	o.t.Helper()
	o.RequireUntouched(o.atDeath)
	require.Len(o.t, o.to.Machines(), int(o.size))
	assert.Len(o.t, o.recovered.Kept, int(kept))
	assert.Len(o.t, o.recovered.Adopted, int(adopted))
	assert.Len(o.t, o.recovered.Unverified, int(unverified))
}

// awaitMCM waits until MCM has looked at a Machine for each VM, and so has swept if it ever does.
func (o *outage) awaitMCM() {
	o.t.Helper()
	o.to.await("MCM to look at each VM's Machine", func() bool {
		present := kube.ByName(o.to.Objects().Machines)
		return len(o.gone()) > 0 || !slices.ContainsFunc(o.healthy, func(vm actuatortest.VM) bool {
			return present[vm.Machine] == nil || present[vm.Machine].Status.CurrentStatus.Phase == ""
		})
	})
}

func recoverFromCurrentSnapshot(o *outage) {
	o.start()
	o.backUp()
	o.die()
	o.await(o.recover())
	o.requireUnchanged(o.size, 0, 0)
}

func (o *outage) autoscaleEachZone(replicas int32) {
	for _, deployment := range []string{"cpu-z1", "cpu-z2", "cpu-z3"} {
		o.from.Autoscale(deployment, replicas)
	}
	o.from.Settle()
}

func recoverFromShortSnapshot(o *outage) {
	o.Pools[0].Minimum = o.size / 3 * 2
	o.start()
	o.backUp()
	o.autoscaleEachZone(o.size / 3)
	o.die()
	o.await(o.recover())
	o.requireUnchanged(o.size/3*2, o.size/3, 0)
}

func recoverFromNothing(o *outage) {
	o.start()
	o.backUpSpecOnly()
	o.die()
	o.await(o.recover())
	o.requireUnchanged(0, o.size, o.size)

	// The rebuilt sets are ordinary ones.
	require.NoError(o.t, o.to.Client.Delete(o.t.Context(), o.to.Objects().Machines[0]))
	o.to.await("a new VM", func() bool { return len(o.Cloud.Ledger().Since(o.atDeath).Created) > 0 })
	o.to.Settle()
	require.Len(o.t, o.gone(), 1)
	o.giveUp([]string{o.gone()[0].Machine})
}

func everyThird[T any](all []T) (third []T) {
	for i := 0; i < len(all); i += 3 {
		third = append(third, all[i])
	}
	return third
}

func recoverAfterReplacements(o *outage) {
	o.start()
	o.backUp()
	require.NoError(o.t, kube.Delete(o.t.Context(), o.from.Client, everyThird(o.from.Objects().Machines)))
	o.from.await("the old VMs to be deleted", func() bool { return len(o.Cloud.Ledger().Deleted) == int(o.size/3) })
	o.from.Settle()
	o.die()
	o.await(o.recover())
	o.requireUnchanged(o.size/3*2, o.size/3, 0)
	assert.Len(o.t, o.recovered.Retired, int(o.size/3))
}

func recoverAfterLosses(o *outage) {
	o.start()
	o.backUp()
	o.die()
	for _, vm := range everyThird(o.Cloud.VMs()) {
		require.NoError(o.t, o.Cloud.DeleteVM(vm.ID))
	}
	o.healthy, o.atDeath = o.Cloud.VMs(), o.Cloud.Ledger()
	o.await(o.recover())
	since := o.Cloud.Ledger().Since(o.atDeath)
	assert.Empty(o.t, since.Deleted)
	assert.Len(o.t, since.Created, int(o.size/3))
	assert.Len(o.t, o.recovered.Retired, int(o.size/3))
}

// stallUpdate begins an update whose surge does not boot, and puts its spec into the backup.
func (o *outage) stallUpdate() (boot func()) {
	o.t.Helper()
	boot = o.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	o.SetImage("2.0.0")
	o.deploy()
	o.stopReconcile = o.inBackground(o.from.serveListing).stop
	o.from.AwaitPhaseCounts(map[machinev1alpha1.MachinePhase]int{machinev1alpha1.MachineRunning: int(o.size), machinev1alpha1.MachinePending: 3})
	o.backup.Worker.Spec = o.from.Worker().Spec
	return boot
}

// recoverInRoll stalls each drain, so a VM that is deleted meanwhile was swept.
func recoverInRoll(o *outage, withSnapshot bool) {
	o.start()
	o.backUp()
	old := o.Cloud.VMs()
	boot := o.stallUpdate()
	if !withSnapshot {
		o.backUpSpecOnly()
	}
	o.die()
	drain := o.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	boot()

	recovery := o.recover()
	o.awaitMCM()
	o.to.await("a drain to begin", func() bool { return len(o.to.terminating()) > 0 || len(o.gone()) > 0 })
	require.Empty(o.t, o.gone(), "VMs went without a drain")
	drain()
	o.await(recovery)
	require.Len(o.t, o.Cloud.VMs(), int(o.size))
	if withSnapshot {
		assert.ElementsMatch(o.t, old, o.gone(), "the roll goes on, and keeps the new VMs")
	} else {
		assert.Len(o.t, o.gone(), 3, "only the surge goes")
		assert.Empty(o.t, o.Cloud.Ledger().Since(o.atDeath).Created)
	}
	o.healthy = o.Cloud.VMs()
}

// recoverInPlace leaves room for so many more replicas. The surge counts as those, and has to be added again.
func recoverInPlace(o *outage, room int32) {
	o.Pools[0].UpdateStrategy, o.Pools[0].Maximum = new(gardencorev1beta1.AutoInPlaceUpdate), o.size+room
	o.start()
	o.backUp()
	old := o.Cloud.VMs()
	boot := o.stallUpdate()
	o.die()

	recovery := o.recover()
	o.awaitMCM()
	require.Empty(o.t, o.gone(), "VMs went before the surge had joined")
	require.Empty(o.t, o.to.terminating(), "drains began before the surge had joined")
	boot()
	o.await(recovery)
	since := o.Cloud.Ledger().Since(o.atDeath)
	assert.Len(o.t, since.Created, int(room))
	assert.Len(o.t, since.Deleted, 3, "the surge replaces one node in each zone")
	assert.Subset(o.t, old, since.Deleted)
	o.healthy = o.Cloud.VMs()
}

func recoverSurplus(o *outage) {
	o.Pools[0].Minimum = o.size / 3 * 2
	o.start()
	o.backUp()
	o.backup.Worker.Spec.Pools[0].Maximum = o.size - 3
	o.autoscaleEachZone(o.size / 3)
	o.die()
	drain := o.Cloud.Inject(actuatortest.Fault{StallDrain: true})

	recovery := o.recover()
	leaving := o.to.awaitTerminating(3)
	o.requireDrained(leaving...)
	o.giveUp(leaving)
	drain()
	o.await(recovery)
	assert.Empty(o.t, o.gone())
	assert.Empty(o.t, o.Cloud.Ledger().Since(o.atDeath).Created)
}

func applyToEmptySeed(o *outage) {
	o.start()
	o.die()
	if o.Gardenlet != nil {
		o.to.StartMCM()
	}
	o.to.Request()
	require.ErrorIs(o.t, o.to.serveListing(o.t.Context()), restore.ErrMissingState)
	require.Empty(o.t, o.to.Objects().Summary())

	o.patch(o.to, o.to.Worker(), `{"metadata":{"annotations":{%q:%q}}}`, v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationRestore)
	require.NoError(o.t, o.to.serveListing(o.t.Context()))
	o.to.Settle()
	assert.True(o.t, workers.Finished(o.to.Worker(), gardencorev1beta1.LastOperationTypeRestore))
	o.RequireUntouched(o.atDeath)
}
