package scenario

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/state"
)

// otherTimeout bounds an operation of another actuator, with its retries.
const otherTimeout = 5 * time.Minute

// transfer is a trial that takes the same steps under any [Setup].
type transfer struct {
	*trial
	Setup
	// byHand says that no controller of the world serves the Worker.
	byHand bool
	// stopReconcile ends the Reconcile that requestReconcile has started by hand.
	stopReconcile func()
	// source and destination have made the last request in their seed.
	source, destination Caller
	// saved is set when the Worker has left the source.
	saved *gardencorev1beta1.ShootState
	// moved is what component.Move has returned.
	moved *component.MoveResult
	// remark goes into the table, next to the number of VMs that were lost.
	remark string
}

func newTransfer(t *testing.T, world World, setup Setup, pools ...gardencorev1beta1.Worker) *transfer {
	s := NewShoot(t, world, pools...)
	if setup.Gardenlet != nil {
		s.UnderGardenlet()
	}
	return &transfer{trial: trialOf(s), Setup: setup, byHand: setup.Other != nil, stopReconcile: func() {}}
}

// judged reports whether the actuator is workerkit's, which must lose nothing.
func (m *transfer) judged() bool { return m.Other == nil }

func (m *transfer) caller(s *Site) Caller {
	if m.Gardenlet == nil {
		return s.Component()
	}
	return m.Gardenlet.Component(s)
}

// begin creates the VMs in the source.
func (m *transfer) begin() {
	m.t.Helper()
	if m.byHand {
		m.Type = "by-hand"
	}
	if m.Gardenlet != nil {
		m.from.StartMCM()
	}
	m.reconcile()
	m.takeStock()
}

// beginByHand is begin for a test that interrupts operations.
func (m *transfer) beginByHand() {
	m.t.Helper()
	m.byHand = true
	m.begin()
}

// giveUp takes the VMs of these Machines off the list of those that must survive.
func (m *transfer) giveUp(names []string) {
	m.healthy = kube.Filter(m.healthy, func(vm actuatortest.VM) bool { return !slices.Contains(names, vm.Machine) })
}

// attempt runs the operation that is due in a site once.
func (m *transfer) attempt(ctx context.Context, s *Site, around intercept.Around) error {
	if m.judged() {
		return s.serve(around)
	}
	_, err := m.Other(intercept.Client(s.Client, around)).Reconcile(ctx, reconcile.Request{NamespacedName: s.Key()})
	return err
}

// attend runs the operation that is due in a site, unless a controller does.
func (m *transfer) attend(ctx context.Context, s *Site) error {
	switch {
	case !m.byHand:
		return nil
	case m.judged():
		return m.attempt(ctx, s, uncut)
	}
	return utilwait.PollUntilContextTimeout(ctx, time.Second, otherTimeout, true, func(ctx context.Context) (bool, error) {
		return m.attempt(ctx, s, uncut) == nil, nil
	})
}

// reconcile has the source reconciled, and waits until all has settled.
func (m *transfer) reconcile() {
	m.t.Helper()
	m.deploy()
	require.NoError(m.t, m.attend(m.t.Context(), m.from))
	require.NoError(m.t, m.source.Wait(m.t.Context()))
	m.from.Settle()
}

// requestReconcile starts a Reconcile of the source that the move will overtake.
func (m *transfer) requestReconcile() {
	m.t.Helper()
	m.deploy()
	m.stopReconcile = m.inBackground(func(ctx context.Context) error { return m.attend(ctx, m.from) }).stop
}

func (m *transfer) deploy() {
	m.t.Helper()
	m.from.Supply()
	m.source = m.caller(m.from)
	require.NoError(m.t, m.source.Deploy(m.t.Context()))
}

// setShootOperation does nothing unless there is a gardenlet to report it.
func (m *transfer) setShootOperation(s *Site, kind gardencorev1beta1.LastOperationType, progress gardencorev1beta1.LastOperationState) {
	m.t.Helper()
	if m.Gardenlet != nil {
		m.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: kind, State: progress}
	}
	s.Supply()
}

// requestMigrate takes the steps in the source up to the request for Migrate.
func (m *transfer) requestMigrate() {
	m.t.Helper()
	m.stopReconcile()
	if m.Gardenlet != nil {
		m.setShootOperation(m.from, gardencorev1beta1.LastOperationTypeMigrate, gardencorev1beta1.LastOperationStateProcessing)
		require.NoError(m.t, gardenlet.DeleteMCM(m.t.Context(), m.from.Client, m.from.Namespace, wait.DefaultTimeout))
	}
	m.source = m.caller(m.from)
	require.NoError(m.t, m.source.Migrate(m.t.Context()))
}

// migrate has the source migrated.
func (m *transfer) migrate() {
	m.t.Helper()
	m.requestMigrate()
	require.NoError(m.t, m.attend(m.t.Context(), m.from))
	require.NoError(m.t, m.source.WaitMigrate(m.t.Context()))
}

// leave takes all steps in the source, and returns what the destination needs.
func (m *transfer) leave() *gardencorev1beta1.ShootState {
	m.t.Helper()
	if m.saved != nil {
		return m.saved
	}
	m.migrate()
	if m.Gardenlet == nil {
		m.saved = ShootState(m.sealedState())
		return m.saved
	}
	ctx, worker := m.t.Context(), m.from.Worker()
	m.saved = m.Gardenlet.Save(m.t, m.from)
	require.NoError(m.t, m.source.Destroy(ctx))
	require.NoError(m.t, gardenlet.Release(ctx, m.from.Client, worker))
	require.NoError(m.t, m.source.WaitCleanup(ctx))
	return m.saved
}

func (m *transfer) machineState(saved *gardencorev1beta1.ShootState) []byte {
	return state.FromShootState(saved, m.from.Key().Name)
}

// asWorkerState returns a ShootState in which the machine state is the Worker's own,
// as an extension saves it. Gardenlet hands that on unread.
func (m *transfer) asWorkerState(machineState []byte) *gardencorev1beta1.ShootState {
	return &gardencorev1beta1.ShootState{Spec: gardencorev1beta1.ShootStateSpec{Extensions: []gardencorev1beta1.ExtensionResourceState{{
		Kind: extensionsv1alpha1.WorkerResource, Name: new(m.to.Key().Name), State: &runtime.RawExtension{Raw: machineState},
	}}}}
}

func (m *transfer) requestRestore(saved *gardencorev1beta1.ShootState) {
	m.t.Helper()
	m.setShootOperation(m.to, gardencorev1beta1.LastOperationTypeRestore, gardencorev1beta1.LastOperationStateProcessing)
	m.destination = m.caller(m.to)
	require.NoError(m.t, m.destination.Restore(m.t.Context(), saved))
}

// interruptRestore runs a Restore that gets to create so many objects of a kind.
func (m *transfer) interruptRestore(creates int, kind string) {
	m.t.Helper()
	if m.judged() {
		m.trial.interruptRestore(creates, kind)
		return
	}
	require.ErrorContains(m.t, m.attempt(m.t.Context(), m.to, cutAfter(creates, "create", kind)), errCut.Error())
}

// awaitRestore ends when the Restore that was requested has succeeded.
func (m *transfer) awaitRestore() *task {
	destination := m.destination
	return m.inBackground(func(ctx context.Context) error {
		if err := m.attend(ctx, m.to); err != nil {
			return err
		}
		return destination.Wait(ctx)
	})
}

// restore has the destination restored with the pools as they are now.
func (m *transfer) restore(saved *gardencorev1beta1.ShootState) *task {
	m.t.Helper()
	m.requestRestore(saved)
	return m.awaitRestore()
}

// move takes the remaining steps of a move, as the owner of the state does.
func (m *transfer) move() *task {
	m.t.Helper()
	if m.Gardenlet != nil {
		return m.restore(m.leave())
	}
	m.to.Supply()
	// A Worker that is being reconciled may move once its status says what it waits for.
	m.from.Eventually(func() error {
		_, err := component.CheckMove(m.t.Context(), m.from.Key().Name, m.from.Location, m.to.Location)
		return err
	})
	return m.inBackground(func(ctx context.Context) (err error) {
		m.moved, err = component.Move(ctx, m.from.Key().Name, m.from.Location, m.to.Location)
		return err
	})
}

// arrived waits until the move has ended and all has settled. It returns false
// if another actuator has not finished in time.
func (m *transfer) arrived(arrival *task) bool {
	m.t.Helper()
	<-arrival.done
	if !m.judged() && utilwait.Interrupted(arrival.err) {
		m.note(arrival.err)
		m.remark = fmt.Sprintf("not finished after %.0f minutes, with %d Machines terminating", otherTimeout.Minutes(), len(m.to.terminating()))
		return false
	}
	m.restored(arrival.err)
	m.setShootOperation(m.to, gardencorev1beta1.LastOperationTypeRestore, gardencorev1beta1.LastOperationStateSucceeded)
	m.to.Settle()
	return true
}

// finish requires of workerkit that the destination runs the healthy VMs and no others.
func (m *transfer) finish(arrival *task) {
	m.t.Helper()
	if m.arrived(arrival) && m.judged() {
		m.requireArrived()
	}
}

// scaleUpMCM does that as an operator would, whatever the Deployment's annotations say.
func (m *transfer) scaleUpMCM(s *Site) {
	m.t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: mcm.Name}}
	require.NoError(m.t, s.Client.Patch(m.t.Context(), deployment, mergePatch(`{"spec":{"replicas":1}}`)))
}

// task is a call that runs beside the test. err is set when done is closed.
type task struct {
	done chan struct{}
	err  error
	stop func()
}

func (m *transfer) inBackground(run func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(m.t.Context())
	started := &task{done: make(chan struct{})}
	started.stop = func() {
		cancel()
		<-started.done
	}
	m.t.Cleanup(started.stop)
	go func() {
		defer close(started.done)
		started.err = run(ctx)
	}()
	return started
}
