package pools_test

import (
	"context"
	"errors"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func failing(name string) pools.Hook {
	return func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) error { return errors.New(name) }
}

func TestEachHookIsCalledByItsInterfaceAndIsOptional(t *testing.T) {
	methods := func(hooks pools.Hooks) map[string]func(context.Context) error {
		d := newFixture(t, rig.Pool("cpu", 1, 1), pools.WithHooks(hooks)).delegate()
		return map[string]func(context.Context) error{
			"PreReconcile": d.(delegate.PreReconcileHook).PreReconcileHook, "PostReconcile": d.(delegate.PostReconcileHook).PostReconcileHook,
			"PreDelete": d.(delegate.PreDeleteHook).PreDeleteHook, "PostDelete": d.(delegate.PostDeleteHook).PostDeleteHook,
			"PreMigrate": d.(delegate.PreMigrateHook).PreMigrateHook, "PostMigrate": d.(delegate.PostMigrateHook).PostMigrateHook,
			"PreRestore": d.(delegate.PreRestoreHook).PreRestoreHook, "ForceDelete": d.(delegate.ForceDeleteHook).ForceDeleteHook,
		}
	}
	for name, method := range methods(pools.Hooks{
		PreReconcile: failing("PreReconcile"), PostReconcile: failing("PostReconcile"),
		PreDelete: failing("PreDelete"), PostDelete: failing("PostDelete"),
		PreMigrate: failing("PreMigrate"), PostMigrate: failing("PostMigrate"),
		PreRestore: failing("PreRestore"), ForceDelete: failing("ForceDelete"),
	}) {
		assert.EqualError(t, method(t.Context()), name)
	}
	for name, method := range methods(pools.Hooks{}) {
		assert.NoError(t, method(t.Context()), name)
	}
	assert.EqualError(t, methods(pools.Hooks{PreReconcile: failing("the default")})["PreRestore"](t.Context()), "the default")
}

func TestTheSpecFunctionSeesWhatAPreHookRecords(t *testing.T) {
	var f *fixture
	f = newFixture(t, rig.Pool("cpu", 1, 1), pools.WithHooks(pools.Hooks{
		PreReconcile: func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
			return helper.MergeProviderStatus(ctx, f.Client, worker, map[string]string{"seed": cluster.Seed.Name})
		},
	}))
	f.adjust = func(z *zone) (err error) {
		z.ClassLabels, err = helper.Decode[map[string]string](z.Worker.Status.ProviderStatus)
		return err
	}
	require.NoError(t, f.Reconcile())
	class, _ := f.first()
	assert.Equal(t, map[string]string{"seed": "seed"}, class.Labels)
}

func TestAPreviewIsNeededOnlyForPreReconcile(t *testing.T) {
	preview := func(opts ...pools.Option) error {
		return newFixture(t, rig.Pool("cpu", 1, 1), opts...).delegate().(delegate.PreviewHook).PreviewHook(t.Context())
	}
	hooked := pools.WithHooks(pools.Hooks{PreReconcile: failing("PreReconcile")})
	assert.NoError(t, preview())
	assert.ErrorIs(t, preview(hooked), errors.ErrUnsupported)
	assert.EqualError(t, preview(pools.WithPreview(failing("preview")), hooked), "preview")
}

func TestAPreviewReachesTheHashAndChangesNoWorker(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1), pools.WithHooks(pools.Hooks{PreReconcile: failing("PreReconcile")}),
		pools.WithPreview(func(_ context.Context, worker *extensionsv1alpha1.Worker, _ *delegate.Cluster) error {
			return helper.PreviewProviderStatus(worker, map[string]string{"group": "g2"})
		}))
	f.adjust = func(z *zone) error {
		status, err := helper.Decode[map[string]string](z.Worker.Status.ProviderStatus)
		z.HashInputs = []string{status["group"]}
		return err
	}
	worker := f.Worker()
	d, err := f.Factory.WorkerDelegate(t.Context(), worker, f.Cluster)
	require.NoError(t, err)
	require.NoError(t, d.(delegate.PreviewHook).PreviewHook(t.Context()))
	all, err := d.GenerateMachineDeployments(t.Context())
	require.NoError(t, err)
	assert.Equal(t, f.Key.Namespace+"-cpu-"+f.hash([]string{"g2"}, nil), all[0].ClassName)
	assert.Nil(t, worker.Status.ProviderStatus)
	assert.Empty(t, f.Writes())
}

func TestAnOperationLogsInOnceAndOnlyIfItMust(t *testing.T) {
	var (
		logins   int
		loginErr error
		seen     []int
	)
	session := pools.PerOperation(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (int, error) {
		logins++
		return logins, loginErr
	})
	use := func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
		id, err := session(ctx, worker, cluster)
		seen = append(seen, id)
		return err
	}
	r := rig.New(t, rig.Pool("cpu", 1, 1))
	r.Factory = pools.NewFactory(r.SDK(), func(ctx context.Context, z *zone) (machine, error) {
		return machine{}, use(ctx, z.Worker, z.Cluster)
	}, pools.WithHooks(pools.Hooks{PreReconcile: use, PostReconcile: use}))
	require.NoError(t, r.Reconcile())
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []int{1, 1, 1, 2, 2, 2}, seen)

	loginErr = errors.New("401")
	d, err := r.Factory.WorkerDelegate(t.Context(), r.Worker(), r.Cluster)
	require.NoError(t, err)
	assert.NoError(t, d.(delegate.ForceDeleteHook).ForceDeleteHook(t.Context()))
	assert.Equal(t, 2, logins)
	assert.ErrorIs(t, d.(delegate.PreReconcileHook).PreReconcileHook(t.Context()), loginErr)
	loginErr = nil
	assert.NoError(t, d.(delegate.PreReconcileHook).PreReconcileHook(t.Context()), "an error is not remembered")
	assert.NoError(t, use(t.Context(), r.Worker(), nil), "a provider's unit test has no delegate")
}
