package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	workercomponent "github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/workerkit/workerkit/internal/testing/scenario"
)

// caller is what both components are.
type caller = scenario.Caller

// realGardenlet is gardenlet's own code for the snapshot and for its requests.
type realGardenlet struct{}

func (realGardenlet) Component(site *scenario.Site) caller { return gardenletComponent(site) }

func (realGardenlet) Save(t *testing.T, site *scenario.Site) *gardencorev1beta1.ShootState {
	t.Helper()
	return saveShootState(t, site)
}

func ourComponent(site *scenario.Site) caller {
	return site.Component()
}

// gardenletComponent returns gardenlet's Worker component for the Shoot as it is now.
func gardenletComponent(site *scenario.Site) caller {
	const pollInterval, timeout = 250 * time.Millisecond, 10 * time.Minute
	values := site.Values()
	configs := map[string]*operatingsystemconfig.OperatingSystemConfigs{}
	for pool, config := range values.OperatingSystemConfigs {
		configs[pool] = &operatingsystemconfig.OperatingSystemConfigs{Init: operatingsystemconfig.Data{
			SecretName: &config.UserDataSecretName, GardenerNodeAgentSecretName: config.NodeAgentSecretName,
		}}
	}
	return workercomponent.New(logr.Discard(), site.Client, &workercomponent.Values{
		Namespace: values.Namespace, Name: values.Name, Type: values.Type, Region: values.Region, Workers: values.Pools,
		KubernetesVersion: semver.MustParse(values.KubernetesVersion), MachineTypes: values.MachineTypes,

		WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}, pollInterval, workercomponent.DefaultSevereThreshold, timeout)
}

// saveShootState has gardenlet's code save a site in a garden of its own.
func saveShootState(t *testing.T, site *scenario.Site) *gardencorev1beta1.ShootState {
	t.Helper()
	// That code lists every kind of extension, and these seeds serve only Workers.
	seed := interceptor.NewClient(site.Client.(client.WithWatch), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if err := c.List(ctx, list, opts...); !meta.IsNoMatchError(err) {
				return err
			}
			return nil
		},
	})
	garden, shoot := fake.NewClientBuilder().WithScheme(seed.Scheme()).Build(), site.Cluster.Shoot
	require.NoError(t, shootstate.Deploy(t.Context(), clock.RealClock{}, garden, seed, shoot, site.Namespace, true))
	saved := &gardencorev1beta1.ShootState{}
	require.NoError(t, garden.Get(t.Context(), client.ObjectKeyFromObject(shoot), saved))
	return saved
}

// reconcile has c ask for a Reconcile, and waits until all has settled.
func reconcile(t *testing.T, site *scenario.Site, c caller) {
	t.Helper()
	require.NoError(t, c.Deploy(t.Context()))
	require.NoError(t, c.Wait(t.Context()))
	site.Settle()
}

func destroy(t *testing.T, c caller) {
	t.Helper()
	require.NoError(t, c.Destroy(t.Context()))
	require.NoError(t, c.WaitCleanup(t.Context()))
}
