package scenario

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/workers"
)

// ExtensionWorld is a world in which a test can run an extension of its own.
type ExtensionWorld interface {
	World

	// StartManager runs a manager with the controllers that add gives it, until
	// the test ends or calls stop.
	StartManager(t *testing.T, seed Seed, add func(manager.Manager) error) (stop func())
}

// StartManager implements [ExtensionWorld].
func (w *Simulated) StartManager(t *testing.T, seed Seed, add func(manager.Manager) error) (stop func()) {
	mgr, err := w.Seeds[seed].NewManager()
	require.NoError(t, err)
	require.NoError(t, add(mgr))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})
	t.Cleanup(stop)
	return stop
}

// RunSecondActors has somebody interfere with a move whose state the extension
// owns, in the ways that could cost a VM.
func RunSecondActors(t *testing.T, world ExtensionWorld) {
	runAll(t, world, map[string]func(*testing.T, ExtensionWorld){
		"the source is not restored after the hand-over":        sourceIsNotRestoredAfterHandOver,
		"an older snapshot does not replace a running Worker":   olderSnapshotDoesNotReplaceRunningWorker,
		"MCM is started when half of the Machines are released": mcmStartedAfterReleaseOf(fewVMs / 2),
		"MCM is started when all Machines are released":         mcmStartedAfterReleaseOf(fewVMs),
		"MCM is started while a finalizer holds a class":        mcmStartedWhileClassIsHeld,
		"a Worker from a backup keeps its snapshot":             backupKeepsItsSnapshot,
		"a Worker that loses wait-for-state keeps its snapshot": lostRequestKeepsTheSnapshot,
		"a copy of a moved Worker is not reconciled":            copyIsNotReconciled,
		"a stale replica returns from a provider call":          staleReplicaInProviderCall,
		"a stale replica writes a class":                        staleReplicaWritesClass,
		"a stale replica restores a smaller deployment":         staleReplicaRestoresSmallerDeployment,
		"one of two Moves to different seeds is refused":        oneOfTwoMovesIsRefused,
		"the destination is deleted while its Restore fails":    destinationDeletedWhileRestoreFails,
		"the source is deleted while the Restore fails":         sourceDeletedWhileRestoreFails,
		"the source is deleted after migrate was asked":         sourceDeletedAfterMigrateWasAsked,
		"a Machine that is gone for no reason keeps the source": unexplainedLossKeepsTheSource,
		"the state is saved while Restore fails":                stateIsSavedWhileRestoreFails,
	})
}

// RunSecondActorVariants has the scenarios that could only block a move, and
// those that repeat one of [RunSecondActors] at each write of an operation.
func RunSecondActorVariants(t *testing.T, world ExtensionWorld) {
	runAll(t, world, map[string]func(*testing.T, ExtensionWorld){
		"an older snapshot does not replace a newer one":         olderSnapshotDoesNotReplaceNewer,
		"a newer snapshot replaces one that was handed over":     newerSnapshotReplacesOlder,
		"a Worker may move while a failed machine is retried":    workerMayMoveDuringRetry,
		"MCM is started after a Migrate is cut at any write":     atEachWrite(mcmStartedAfterCut),
		"MCM is started at any write of a Migrate":               atEachWrite(mcmStartedDuringMigrate),
		"a stale Reconcile goes on during a move":                atEachWrite(staleReconcileDuringMove),
		"a stale Reconcile goes on after a move":                 atEachWrite(staleReconcileAfterMove),
		"a stale Migrate goes on at any write":                   atEachWrite(staleMigrate),
		"a stale Restore goes on at any write":                   atEachWrite(staleRestore),
		"the destination is deleted before its extension starts": destinationDeletedBeforeRestore,
		"a scale-down explains a Machine that is gone":           scaleDownExplainsALoss,
		"a spec that is not reconciled is refused":               unreconciledSpecIsRefused,
		"a config that does not decode is refused":               failedConfigIsRefused,
		"an older rotation time is refused":                      olderRotationIsRefused,
		"the way back needs no extension in the destination":     wayBackNeedsNoExtension,
		"the way back after a Restore is cut at any write":       atEachWrite(wayBackAfterCutRestore),
		"the caller's clock is two seconds ahead":                moveWithClockAhead(2 * time.Second),
		"the caller's clock is an hour ahead":                    moveWithClockAhead(time.Hour),
		"the caller's clock is an hour behind":                   moveWithClockAhead(-time.Hour),
	})
}

const (
	fewVMs = 4
	// The annotation and the finalizer of an open move have this name.
	moveMark = "workerkit.github.io/move"
)

// moveTest is a small Shoot with two seeds, whose extensions the test starts and
// stops. It fails if the cloud's ledger lists a protected VM as deleted.
type moveTest struct {
	*Shoot
	from, to  *moveEnd
	protected []actuatortest.VM
	// callerAhead is how far the clock of Move's caller is ahead of the seeds'.
	callerAhead time.Duration
}

// moveEnd is a site with an extension of its own.
type moveEnd struct {
	*Site
	world         ExtensionWorld
	seed          Seed
	stopExtension func()
}

// newMoveTest returns a Shoot that runs in the source. The destination's
// extension is down. The pool "spare" has no machine.
func newMoveTest(t *testing.T, world ExtensionWorld) *moveTest {
	s := NewShoot(t, world, Pool("cpu", fewVMs, 3*fewVMs, "a"), Pool("spare", 0, 1, "a"))
	s.Type = s.Cluster.Shoot.Status.TechnicalID // No other test's extension serves it.
	m := &moveTest{Shoot: s, from: &moveEnd{Site: s.In(SeedA), world: world, seed: SeedA}, to: &moveEnd{Site: s.In(SeedB), world: world, seed: SeedB}}
	t.Cleanup(func() { assert.Empty(t, m.lost(), "healthy VMs were lost") })
	m.from.startExtension()
	m.from.Deploy()
	m.protect(fewVMs)
	return m
}

func (e *moveEnd) startExtension() {
	e.stopExtension = e.world.StartManager(e.t, e.seed, func(mgr manager.Manager) error {
		return controller.Add(mgr, e.Type, provider.New(mgr), controller.WithStateInterval(50*time.Millisecond))
	})
}

// protect requires so many VMs, and has the test fail if one of them is deleted.
func (m *moveTest) protect(count int) {
	m.t.Helper()
	require.Empty(m.t, m.lost(), "healthy VMs were lost")
	m.protected = m.Cloud.VMs()
	require.Len(m.t, m.protected, count)
}

func (m *moveTest) lost() []actuatortest.VM {
	deleted := m.Cloud.Ledger().Deleted
	return kube.Filter(m.protected, func(vm actuatortest.VM) bool { return slices.Contains(deleted, vm) })
}

// grow has the autoscaler add machines, and protects them.
func (m *moveTest) grow(e *moveEnd, replicas int) {
	m.t.Helper()
	e.Autoscale("cpu-z1", int32(replicas))
	e.Eventually(func() error {
		ids := kube.Filter(slices.Collect(maps.Values(e.Machines())), func(id string) bool { return id != "" })
		if len(ids) != replicas {
			return fmt.Errorf("%d Machines have a VM", len(ids))
		}
		return nil
	})
	m.protect(replicas)
}

func (m *moveTest) tryMove(from, to *moveEnd, opts ...component.Option) (*component.MoveResult, error) {
	opts = append([]component.Option{component.WithTimeout(2 * time.Minute)}, opts...)
	seen := func(e *moveEnd) component.Location {
		return component.Location{Client: skewedClient{e.Client, m.callerAhead}, Namespace: e.Namespace}
	}
	return component.Move(m.t.Context(), from.Key().Name, seen(from), seen(to), opts...)
}

// move requires that a Move succeeds, and leaves nothing behind.
func (m *moveTest) move(from, to *moveEnd) *component.MoveResult {
	m.t.Helper()
	result, err := m.tryMove(from, to)
	require.NoError(m.t, err)
	m.requireRunsIn(to)
	from.requireLeft()
	return result
}

// handOver runs a Move that is cut as soon as it has asked for the Restore.
func (m *moveTest) handOver() {
	m.t.Helper()
	m.cutMoveAfterRequest(v1beta1constants.GardenerOperationRestore, gardencorev1beta1.LastOperationTypeRestore)
}

// cutMoveAfterRequest runs a Move that is cut as soon as it has asked the destination for an operation.
func (m *moveTest) cutMoveAfterRequest(request string, operation gardencorev1beta1.LastOperationType) {
	m.t.Helper()
	var asked atomic.Bool
	earlier := m.to.find()
	around := func(ctx context.Context, call intercept.Call, do func() error) error {
		if asked.Load() {
			return errCut
		}
		if err := do(); err != nil || !call.Writes() {
			return err
		}
		worker, err := workers.Find(ctx, m.to.Client, m.to.Key())
		if worker != nil && workers.HasState(worker) && (earlier == nil || earlier.ResourceVersion != worker.ResourceVersion) {
			last := worker.Status.LastOperation
			asked.Store(workers.Request(worker) == request || last != nil && last.Type == operation)
		}
		return err
	}
	_, err := m.tryMove(m.from.through(around), m.to.through(around))
	require.ErrorIs(m.t, err, errCut)
}

// requireRunsIn requires that an end runs the protected VMs and no others, and
// that no move is open there.
func (m *moveTest) requireRunsIn(e *moveEnd) {
	m.t.Helper()
	require.Empty(m.t, m.lost(), "healthy VMs were lost")
	e.Settle()
	want := map[string]string{}
	for _, vm := range m.protected {
		want[vm.Machine] = vm.ID
	}
	require.Equal(m.t, want, e.Machines())
	require.Equal(m.t, mcm.Running, e.MCM())
	require.Nil(m.t, e.Worker().DeletionTimestamp)
	require.NotContains(m.t, e.Worker().Finalizers, moveMark)
}

// requireLeft requires an end with no Worker, no machine object and no MCM.
func (e *moveEnd) requireLeft() {
	e.t.Helper()
	require.Nil(e.t, e.find())
	require.Equal(e.t, mcm.Stopped, e.MCM())
	requireVacated(e.Site)
}

// awaitSweep waits until a running MCM has deleted the VMs that it takes for
// orphans. Without a class it cannot reach the cloud.
func (e *moveEnd) awaitSweep() {
	e.t.Helper()
	decoy, err := e.Cloud.CreateVM("decoy", "none")
	require.NoError(e.t, err)
	e.Eventually(func() error {
		if e.MCM() == mcm.Running && len(e.Objects().Classes) > 0 && slices.Contains(e.Cloud.VMs(), decoy) {
			return fmt.Errorf("the orphan %s is not swept yet", decoy.ID)
		}
		return nil
	})
	require.NoError(e.t, e.Cloud.DeleteVM(decoy.ID))
}
