package scenario

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
)

// In these scenarios a replica of the extension goes on after it has lost its lease.

// frozenReplica runs one operation, and stops in the middle until it is told to go on.
type frozenReplica struct {
	t                      *testing.T
	frozen, resumed, ended chan struct{}
	err                    error
}

// providerCall stands for the provider's factory among the API calls.
var providerCall = intercept.Call{Verb: "get", Kind: "WorkerDelegate"}

// startReplica serves the Worker in a process that freezes before a call.
func (e *moveEnd) startReplica(at callMatcher) *frozenReplica {
	r := &frozenReplica{t: e.t, frozen: make(chan struct{}), resumed: make(chan struct{}), ended: make(chan struct{})}
	var freezing atomic.Bool
	around := func(_ context.Context, call intercept.Call, do func() error) error {
		if !freezing.Load() && at(call) && !freezing.Swap(true) {
			close(r.frozen)
		}
		if freezing.Load() {
			select {
			case <-r.resumed:
			case <-e.t.Context().Done():
			}
		}
		return do()
	}
	c := intercept.Client(e.Client, around)
	factory := delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (d delegate.WorkerDelegate, err error) {
		err = around(ctx, providerCall, func() (err error) {
			d, err = provider.NewFactory(c).WorkerDelegate(ctx, worker, cluster)
			return err
		})
		return d, err
	})
	reconciler := controller.NewReconciler(c, e.Type, actuator.New(c, factory, actuator.WithTimeout(20*time.Second)))
	go func() {
		defer close(r.ended)
		_, r.err = reconciler.Reconcile(e.t.Context(), reconcile.Request{NamespacedName: e.Key()})
	}()
	return r
}

// awaitFrozen is false if the operation has succeeded without that call.
func (r *frozenReplica) awaitFrozen() bool {
	r.t.Helper()
	select {
	case <-r.frozen:
		return true
	case <-r.ended:
		require.NoError(r.t, r.err)
		return false
	}
}

func (r *frozenReplica) finish() {
	close(r.resumed)
	<-r.ended
	r.t.Log("The replica's operation returned:", r.err)
}

func staleReplicaInProviderCall(t *testing.T, world ExtensionWorld) {
	require.True(t, staleReconcileDuringMove(newMoveTest(t, world), func(call intercept.Call) bool { return call == providerCall }))
}

func staleReplicaWritesClass(t *testing.T, world ExtensionWorld) {
	require.True(t, staleReconcileAfterMove(newMoveTest(t, world), func(call intercept.Call) bool { return call.Writes() && call.Kind == "MachineClass" }))
}

// staleReplicaRestoresSmallerDeployment goes on when the Worker has grown and left, and Move has checked the seed for its return.
func staleReplicaRestoresSmallerDeployment(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.handOver()
	replica := m.to.startReplica(func(call intercept.Call) bool { return call.Verb == "create" && call.Kind == "MachineDeployment" })
	require.True(t, replica.awaitFrozen())
	m.to.startExtension()
	m.move(m.from, m.to)
	m.grow(m.to, fewVMs+2)
	m.move(m.to, m.from)
	m.to.stopExtension()
	m.handOver()
	replica.finish()
	require.Equal(t, int32(fewVMs), m.to.Replicas()["cpu-z1"])
	m.to.startExtension()
	m.move(m.from, m.to)
}

// staleReconcileDuringMove goes on while the source still has its Worker.
func staleReconcileDuringMove(m *moveTest, at callMatcher) bool {
	replica := m.freezeReconcile(at)
	if replica == nil {
		return false
	}
	m.restoreUnverified()
	m.requireHarmless(replica, m.from)
	m.move(m.from, m.to)
	return true
}

func staleReconcileAfterMove(m *moveTest, at callMatcher) bool {
	replica := m.freezeReconcile(at)
	if replica == nil {
		return false
	}
	m.to.startExtension()
	m.move(m.from, m.to)
	m.requireHarmless(replica, m.from)
	m.moveOverLeftovers(m.to, m.from)
	return true
}

// freezeReconcile freezes a Reconcile that has a class and a deployment to create,
// and MCM to start. Another replica then does that. It is nil if no call matches.
func (m *moveTest) freezeReconcile(at callMatcher) *frozenReplica {
	m.t.Helper()
	m.from.stopExtension()
	m.from.StopMCM()
	m.Pools = append(m.Pools, Pool("added", 0, 1, "a"))
	m.to.Supply()
	m.from.Request()
	replica := m.from.startReplica(at)
	if !replica.awaitFrozen() {
		return nil
	}
	request := m.from.Request()
	m.from.startExtension()
	require.NoError(m.t, request.Wait(m.t.Context()))
	return replica
}

// requireHarmless lets a replica go on in an end that the Worker has left.
func (m *moveTest) requireHarmless(replica *frozenReplica, left *moveEnd) {
	m.t.Helper()
	replica.finish()
	left.awaitSweep()
	require.Empty(m.t, m.lost(), "healthy VMs were lost")
	require.Equal(m.t, mcm.Stopped, left.MCM())
	require.Empty(m.t, kube.Names(left.Objects().Classes))
}

// moveOverLeftovers moves to an end in which a stale replica may have created
// objects. No Worker is left there to remove them, so the error says how to.
func (m *moveTest) moveOverLeftovers(from, to *moveEnd) {
	m.t.Helper()
	left := to.Objects()
	if objects := slices.Concat(kube.Objects(left.Machines), kube.Objects(left.Sets), kube.Objects(left.Deployments)); len(objects) > 0 {
		_, err := m.tryMove(from, to)
		require.ErrorIs(m.t, err, component.ErrMoveRefused)
		require.ErrorContains(m.t, err, "remove their finalizers and delete them")
		for _, object := range objects {
			require.NoError(m.t, to.Client.Patch(m.t.Context(), object, mergePatch(`{"metadata":{"finalizers":null}}`)))
			require.NoError(m.t, to.Client.Delete(m.t.Context(), object))
		}
	}
	m.move(from, to)
}

// staleMigrate goes on when the Worker has left, grown and come back.
func staleMigrate(m *moveTest, at callMatcher) bool {
	m.from.askForMigrateWhileDown()
	replica := m.from.startReplica(at)
	if !replica.awaitFrozen() {
		return false
	}
	m.from.startExtension()
	m.to.startExtension()
	m.move(m.from, m.to)
	m.grow(m.to, fewVMs+1)
	m.move(m.to, m.from)

	replica.finish()
	m.from.awaitSweep()
	m.from.Deploy()
	m.requireRunsIn(m.from)
	m.move(m.from, m.to)
	return true
}

// staleRestore goes on when the Worker has gone back, and has grown there.
func staleRestore(m *moveTest, at callMatcher) bool {
	m.handOver()
	replica := m.to.startReplica(at)
	if !replica.awaitFrozen() {
		return false
	}
	m.to.startExtension()
	m.move(m.from, m.to)
	m.move(m.to, m.from)
	m.grow(m.from, fewVMs+1)

	m.requireHarmless(replica, m.to)
	m.moveOverLeftovers(m.from, m.to)
	return true
}
