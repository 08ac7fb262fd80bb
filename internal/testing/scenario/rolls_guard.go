package scenario

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/restore"
)

// release returns a guarded provider whose hash depends on its version.
func release(version string, opts ...pools.Option) func(client.Client) *actuator.Actuator {
	return func(c client.Client) *actuator.Actuator {
		return actuator.New(c, pools.NewFactory(c, func(_ context.Context, z *pools.Zone[struct{}]) (map[string]string, error) {
			z.HashInputs = []string{z.Pool.MachineImage.Version, version}
			return map[string]string{"zone": z.Name}, nil
		}, opts...), actuator.WithRollGuard())
	}
}

func releaseRollsNoNode(m *transfer) {
	m.release = release("1")
	m.beginByHand()
	old, before := m.from.wantedClass(), m.Cloud.Ledger()
	requireRefusal := func(s *Site) {
		require.ErrorIs(m.t, s.serve(uncut), actuator.ErrUnaskedRoll)
		s.awaitStatus(gardencorev1beta1.LastOperationStateError, old)
		s.Settle()
		m.RequireUntouched(before)
	}

	m.release = release("2")
	m.deploy()
	requireRefusal(m.from)
	m.requestRestore(m.leave())
	requireRefusal(m.to)

	m.annotateWorker(m.to, actuator.AllowRollAnnotation, "cpu")
	require.NoError(m.t, m.to.serve(uncut))
	m.finishReplaced()
	m.requireExtremes(before, 3, 2)
}

// otherNamesAreRefused has a destination whose provider names the deployment differently.
func otherNamesAreRefused(m *transfer) {
	m.release = release("1")
	m.beginByHand()
	saved, missing := m.leave(), m.from.Namespace+"-cpu-z1"

	m.release = release("1", pools.WithNaming(pools.ZoneName))
	m.requestRestore(saved)
	require.ErrorIs(m.t, m.to.serve(uncut), restore.ErrUnwanted)
	m.requireRefusal(missing, restore.AbandonAnnotation)
	require.Empty(m.t, m.Cloud.Ledger().Deleted)

	m.annotateWorker(m.to, restore.AbandonAnnotation, missing)
	require.NoError(m.t, m.to.serve(uncut))
	m.finishReplaced()
}
