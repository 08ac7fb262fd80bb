package pools_test

import (
	"context"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

type (
	config struct {
		Tags map[string]string `json:"tags,omitempty"`
	}
	machine struct {
		Zone string            `json:"zone"`
		Tags map[string]string `json:"tags,omitempty"`
	}
	zone = pools.Zone[config]
	pool = extensionsv1alpha1.WorkerPool
)

// fixture is a rig whose provider does what each test puts into adjust.
type fixture struct {
	*rig.Rig
	adjust func(*zone) error
}

func newFixture(t *testing.T, p pool, opts ...pools.Option) *fixture {
	f := &fixture{Rig: rig.New(t, p), adjust: func(*zone) error { return nil }}
	f.use(opts...)
	return f
}

// use replaces the provider by one with these options.
func (f *fixture) use(opts ...pools.Option) {
	f.Factory = pools.NewFactory(f.SDK(), func(_ context.Context, z *zone) (machine, error) {
		err := f.adjust(z)
		return machine{Zone: z.Name, Tags: z.Config.Tags}, err
	}, opts...)
}

func (f *fixture) each(adjust func(*zone)) {
	f.adjust = func(z *zone) error { adjust(z); return nil }
}

func (f *fixture) delegate() delegate.WorkerDelegate {
	f.T.Helper()
	d, err := f.Factory.WorkerDelegate(f.T.Context(), f.Worker(), f.Cluster)
	require.NoError(f.T, err)
	return d
}

func (f *fixture) generate() delegate.MachineDeployments {
	f.T.Helper()
	all, err := f.delegate().GenerateMachineDeployments(f.T.Context())
	require.NoError(f.T, err)
	return all
}

// deploy applies the classes and the images, and returns the writes that took.
func (f *fixture) deploy() []string {
	f.T.Helper()
	f.Calls()
	d := f.delegate()
	require.NoError(f.T, d.DeployMachineClasses(f.T.Context()))
	require.NoError(f.T, d.UpdateMachineImagesStatus(f.T.Context()))
	return f.Writes()
}

// first reads the class and the secret of the first deployment.
func (f *fixture) first() (*machinev1alpha1.MachineClass, *corev1.Secret) {
	f.T.Helper()
	d, class, secret := f.generate()[0], &machinev1alpha1.MachineClass{}, &corev1.Secret{}
	require.NoError(f.T, f.Client.Get(f.T.Context(), client.ObjectKey{Namespace: f.Key.Namespace, Name: d.ClassName}, class))
	require.NoError(f.T, f.Client.Get(f.T.Context(), client.ObjectKey{Namespace: f.Key.Namespace, Name: d.SecretName}, secret))
	return class, secret
}

func (f *fixture) hash(extra, extraInPlace []string) string {
	f.T.Helper()
	hash, err := helper.WorkerPoolHash(f.Worker().Spec.Pools[0], f.Cluster, extra, extraInPlace)
	require.NoError(f.T, err)
	return hash
}

func raw(document string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(document)} }

func column[T any](all delegate.MachineDeployments, of func(delegate.MachineDeployment) T) []T {
	var values []T
	for _, d := range all {
		values = append(values, of(d))
	}
	return values
}

func className(d delegate.MachineDeployment) string { return d.ClassName }
