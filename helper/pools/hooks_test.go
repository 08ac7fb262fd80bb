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
	"github.com/workerkit/workerkit/internal/rig"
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
