package actuatortest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

const writtenConfig, storedConfig = `{"spot": true, "disk": {"type": "ssd", "iops": 1}}`, `{"disk":{"iops":1,"type":"ssd"},"spot":true}`

func sampleWithUnsortedConfig() *extensionsv1alpha1.Worker {
	pool := actuatortest.NewPool("cpu", 1, 1, "a")
	pool.ProviderConfig = &runtime.RawExtension{Raw: []byte(writtenConfig)}
	return actuatortest.NewWorker("acme", pool)
}

// rawHashing hashes the bytes of providerConfig. It also patches the Worker's status
// with the client, which replaces the Worker by the stored one.
func rawHashing(c client.Client) delegate.Factory {
	return pools.NewFactory(c, func(_ context.Context, z *pools.Zone[struct{}]) (map[string]string, error) {
		z.HashInputs = []string{string(z.Pool.ProviderConfig.Raw)}
		return map[string]string{"zone": z.Name}, nil
	}, pools.WithHooks(pools.Hooks{PostReconcile: func(ctx context.Context, w *extensionsv1alpha1.Worker, _ *delegate.Cluster) error {
		return c.Status().Patch(ctx, w, client.RawPatch(types.MergePatchType, []byte(`{"status":{"providerStatus":{"seen":true}}}`)))
	}}))
}

func TestAHashOfTheRawConfigNeedsOnlyTheKeyOrderWaiver(t *testing.T) {
	worker := sampleWithUnsortedConfig()
	opts := []actuatortest.Option{
		actuatortest.WithWaiver(actuatortest.CheckNoRolls, "providerConfig key order", "existing pools"),
		actuatortest.WithNoRoll("nothing", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].ProviderConfig.Raw = []byte(writtenConfig) }),
	}
	for _, check := range []actuatortest.Check{
		actuatortest.CheckSettings, actuatortest.CheckNoRolls, actuatortest.CheckIdempotence, actuatortest.CheckPoolRemoval, actuatortest.CheckMove,
	} {
		t.Run(string(check), func(t *testing.T) {
			assert.NoError(t, actuatortest.RunCheck(t.Context(), check, rawHashing, worker, opts...))
		})
	}
	assert.Equal(t, sampleWithUnsortedConfig(), worker)
}

func TestTheGoldenFileHasTheNamesOfTheStoredConfig(t *testing.T) {
	worker, golden := sampleWithUnsortedConfig(), filepath.Join(t.TempDir(), "names.golden")
	check := func() error {
		return actuatortest.RunCheck(t.Context(), actuatortest.CheckGolden, rawHashing, worker, actuatortest.WithGoldenFile(golden))
	}
	names := func(config string) []byte {
		hash, err := helper.WorkerPoolHash(worker.Spec.Pools[0], actuatortest.NewCluster(worker), []string{config}, nil)
		require.NoError(t, err)
		return fmt.Appendf(nil, "pool=cpu deployment=%[1]s class=%[1]s-%[2]s secret=%[1]s-%[2]s\n", worker.Namespace+"-cpu-z1", hash)
	}
	require.ErrorContains(t, check(), string(names(storedConfig)))
	require.NoError(t, check())

	require.NoError(t, os.WriteFile(golden, names(writtenConfig), 0o600))
	require.NoError(t, check(), "the file of an earlier release")

	require.NoError(t, os.WriteFile(golden, names(`{}`), 0o600))
	require.ErrorContains(t, check(), "but the delegate now generates")
}

func TestInstallStoresTheConfigAsAnAPIServerDoes(t *testing.T) {
	c, worker, stored := actuatortest.NewSeed().Client(), sampleWithUnsortedConfig(), &extensionsv1alpha1.Worker{}
	require.NoError(t, actuatortest.Install(t.Context(), c, worker, nil))
	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(worker), stored))
	for _, w := range []*extensionsv1alpha1.Worker{worker, stored} {
		assert.Equal(t, storedConfig, string(w.Spec.Pools[0].ProviderConfig.Raw)) //nolint:testifylint // The bytes matter.
	}
}
