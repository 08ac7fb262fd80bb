package scenario

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/wait"
)

// Simulated is the world in memory.
type Simulated struct {
	Seeds [2]*actuatortest.Seed
}

// NewSimulated starts the example provider's controllers on two seeds in memory,
// until the test ends.
func NewSimulated(t *testing.T, opts ...controller.Option) *Simulated {
	w := &Simulated{}
	for i := range w.Seeds {
		w.Seeds[i] = actuatortest.NewSeed()
		mgr, err := w.Seeds[i].NewManager()
		require.NoError(t, err)
		require.NoError(t, provider.AddToManager(mgr, append([]controller.Option{controller.WithStateInterval(20 * time.Millisecond)}, opts...)...))
		Start(t, mgr)
	}
	return w
}

// Start runs a manager until the test ends.
func Start(t *testing.T, mgr manager.Manager) {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-stopped)
	})
}

// Host implements [World].
func (w *Simulated) Host(t *testing.T, seed Seed, namespace string, cloud *actuatortest.Cloud) client.Client {
	require.NoError(t, w.Seeds[seed].Host(t.Context(), namespace, cloud))
	return w.Seeds[seed].Client()
}

// Eventually implements [World].
func (w *Simulated) Eventually(t *testing.T, check func() error) {
	t.Helper()
	require.NoError(t, wait.Until(t.Context(), time.Minute, nil, func(context.Context) (wait.Status, error) {
		if err := check(); err != nil {
			return wait.For("this to change: %v", err), nil
		}
		return wait.Status{}, nil
	}))
}
