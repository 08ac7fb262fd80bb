package scenario

import (
	"context"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/wait"
)

// Simulated is the world in memory.
type Simulated struct {
	Seeds [2]*actuatortest.Seed
	// MCMVersion is the version to simulate, by default the newest.
	MCMVersion string
}

// NewSimulated starts the test provider's controllers on two seeds in memory,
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
	c := w.Seeds[seed].Client()
	if w.MCMVersion != "" {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcm.Name}}
		require.NoError(t, c.Patch(t.Context(), deployment, LabelPatch(VersionLabel, w.MCMVersion)))
	}
	return c
}

// SelectForUpdate implements [NodeWorld]. The simulator has no Nodes.
func (w *Simulated) SelectForUpdate(t *testing.T, seed Seed, key client.ObjectKey) {
	machine := &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	require.NoError(t, w.Seeds[seed].Client().Patch(t.Context(), machine, LabelPatch(machinev1alpha1.LabelKeyNodeSelectedForUpdate, "true")))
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
