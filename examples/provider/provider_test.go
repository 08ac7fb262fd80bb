package provider_test

import (
	"errors"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
)

func TestConformance(t *testing.T) {
	conform(t, provider.NewFactory)
}

func TestConformanceWithALister(t *testing.T) {
	cloud := &fakeCloud{vms: map[string]fakeVM{}}
	newFactory := func(c client.Client) delegate.Factory { return provider.NewListingFactory(c, cloud.list) }

	conform(t, newFactory, actuatortest.WithDriver(cloud.create, cloud.remove))
}

func conform(t *testing.T, newFactory func(client.Client) delegate.Factory, opts ...actuatortest.Option) {
	t.Helper()
	config := func(document string) func(*extensionsv1alpha1.Worker) {
		return func(w *extensionsv1alpha1.Worker) {
			w.Spec.Pools[0].ProviderConfig = &runtime.RawExtension{Raw: []byte(document)}
		}
	}
	sample := actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 3, 9, "a", "b", "c"), actuatortest.NewPool("db", 1, 1))
	config(`{"spot":true,"tags":{"team":"shop"}}`)(sample)

	actuatortest.Conformance(t, newFactory, sample, append(opts,
		actuatortest.WithRoll("spot", config(`{"tags":{"team":"shop"}}`)),
		actuatortest.WithRoll("the volume", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Volume.Size = "80Gi" }),
		actuatortest.WithNoRoll("the tags", config(`{"spot":true}`)),
	)...)
}

func TestACloudErrorGetsItsCode(t *testing.T) {
	ctx, seed, cloud := t.Context(), actuatortest.NewSeed(), actuatortest.NewCloud()
	worker := actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 1, 1, "a"))
	require.NoError(t, seed.Host(ctx, worker.Namespace, cloud))
	require.NoError(t, actuatortest.Install(ctx, seed.Client(), worker, actuatortest.NewCluster(worker)))
	cloud.Inject(actuatortest.Fault{CreateError: errors.New("Quota 'CPUS' exceeded")})

	mgr, err := seed.NewManager()
	require.NoError(t, err)
	require.NoError(t, provider.AddToManager(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })

	err = component.New(seed.Client(), component.Values{Namespace: worker.Namespace, Name: worker.Name}, component.WithErrorTolerance(0)).Wait(ctx)
	assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, delegate.Codes(err))
}

func TestAnotherProvidersConfigIsRefused(t *testing.T) {
	pool := actuatortest.NewPool("web", 1, 1, "a")
	pool.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"apiVersion":"other.example/v1","spot":true}`)}
	worker := actuatortest.NewWorker(provider.Type, pool)
	d, err := provider.NewFactory(actuatortest.NewSeed().Client()).WorkerDelegate(t.Context(), worker, actuatortest.NewCluster(worker))
	require.NoError(t, err)
	_, err = d.GenerateMachineDeployments(t.Context())
	assert.ErrorContains(t, err, `the apiVersion must be "sim.example/v1"`)
}

func TestAZonesSizesComeFromTheConfig(t *testing.T) {
	generate := func(config string) (delegate.MachineDeployments, error) {
		pool := actuatortest.NewPool("web", 3, 6, "a", "b")
		pool.ProviderConfig = &runtime.RawExtension{Raw: []byte(config)}
		worker := actuatortest.NewWorker(provider.Type, pool)
		d, err := provider.NewFactory(actuatortest.NewSeed().Client()).WorkerDelegate(t.Context(), worker, actuatortest.NewCluster(worker))
		require.NoError(t, err)
		return d.GenerateMachineDeployments(t.Context())
	}
	all, err := generate(`{"zones":{"b":{"minimum":0,"maximum":1}}}`)
	require.NoError(t, err)
	assert.Equal(t, []int32{3, 5, 0, 1}, []int32{all[0].Minimum, all[0].Maximum, all[1].Minimum, all[1].Maximum})

	_, err = generate(`{"zones":{"c":{"maximum":1}}}`)
	assert.ErrorContains(t, err, `"c", which is none of the pool's zones`)
}
