package scenario

import (
	"context"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

// In these scenarios a move could get stuck with MCM stopped in both seeds.

// requireMoveRefused requires that the dry run and the Move refuse, and change nothing.
func (m *moveTest) requireMoveRefused(reason string) {
	m.t.Helper()
	_, err := component.CheckMove(m.t.Context(), m.from.Key().Name, m.from.Location, m.to.Location)
	m.t.Log(err)
	require.ErrorIs(m.t, err, component.ErrMoveRefused)
	require.ErrorContains(m.t, err, reason)
	_, err = m.tryMove(m.from, m.to)
	require.ErrorIs(m.t, err, component.ErrMoveRefused)
	m.requireRunsIn(m.from)
	m.to.requireLeft()
}

func unreconciledSpecIsRefused(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.to.startExtension()
	m.from.edit(func(worker *extensionsv1alpha1.Worker) { worker.Spec.Pools[0].MachineImage.Version = "2.0.0" })
	m.requireMoveRefused("econcile")

	m.from.Deploy() // This takes the change back.
	m.move(m.from, m.to)
}

func failedConfigIsRefused(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.to.startExtension()
	m.Pools[0].ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"apiVersion":"sim.example/v1","kind":"WorkerConfig","spot":"yes"}`)}
	m.from.Request()
	m.from.awaitFailure(gardencorev1beta1.LastOperationTypeReconcile)
	m.requireMoveRefused("spot")

	m.Pools[0].ProviderConfig = nil
	m.from.Deploy()
	m.move(m.from, m.to)
}

func workerMayMoveDuringRetry(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.failOnMachine()
	m.from.stopExtension()
	require.True(t, m.from.startReplica(func(call intercept.Call) bool { return call == providerCall }).awaitFrozen())
	require.Equal(t, gardencorev1beta1.LastOperationStateProcessing, m.from.Worker().Status.LastOperation.State)
	_, err := component.CheckMove(t.Context(), m.from.Key().Name, m.from.Location, m.to.Location)
	require.NoError(t, err)
}

func olderRotationIsRefused(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.to.startExtension()
	rotateIn := func(year int) {
		m.Cluster.Shoot.Status.Credentials = &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
			CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: new(metav1.Date(year, time.May, 1, 0, 0, 0, 0, time.UTC))},
		}}
	}
	inPlace := Pool("in-place", 0, 1, "a") // Only such a pool's hash has the time.
	inPlace.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	m.Pools = append(m.Pools, inPlace)
	rotateIn(2024)
	m.to.Supply()
	rotateIn(2025)
	m.from.Deploy()
	m.requireMoveRefused("rotation")

	m.to.Supply()
	m.move(m.from, m.to)
}

func wayBackNeedsNoExtension(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.handOver()
	m.move(m.to, m.from)

	m.to.startExtension()
	m.move(m.from, m.to)
}

// wayBackAfterCutRestore needs the destination's extension only if the Restore
// has got as far as a machine object.
func wayBackAfterCutRestore(m *moveTest, at callMatcher) bool {
	m.handOver()
	err := m.to.serve(cutFrom(at))
	if err == nil {
		return false
	}
	require.ErrorIs(m.t, err, errCut)
	if m.to.Objects().Summary() != "" || m.to.MCM() == mcm.Running {
		m.to.startExtension()
	}
	m.move(m.to, m.from)
	return true
}

// skewedClient shows a Worker's status as it looks to a caller whose clock is
// ahead of the seed's.
type skewedClient struct {
	client.Client
	ahead time.Duration
}

func (c skewedClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	err := c.Client.Get(ctx, key, object, opts...)
	worker, ok := object.(*extensionsv1alpha1.Worker)
	if err != nil || !ok {
		return err
	}
	times := []*metav1.Time{&worker.CreationTimestamp, worker.Status.MachineDeploymentsLastUpdateTime}
	if last := worker.Status.LastOperation; last != nil {
		times = append(times, &last.LastUpdateTime)
	}
	if last := worker.Status.LastError; last != nil {
		times = append(times, last.LastUpdateTime)
	}
	for _, at := range times {
		if at != nil {
			at.Time = at.Add(-c.ahead)
		}
	}
	return nil
}

// moveWithClockAhead requires that Move reports an error of its own request, and
// does not report an earlier one.
func moveWithClockAhead(ahead time.Duration) func(*testing.T, ExtensionWorld) {
	return func(t *testing.T, world ExtensionWorld) {
		m := newMoveTest(t, world)
		m.callerAhead = ahead
		repair := m.failAfterReplay()
		repair(m.to)
		m.move(m.from, m.to)
		m.move(m.to, m.from)
	}
}
