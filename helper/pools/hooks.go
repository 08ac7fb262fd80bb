package pools

import (
	"context"
	"errors"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
)

// Hook is a provider's step in an operation, which its error ends. The Cluster
// may be nil. A change to the Worker is not stored, so write providerStatus with
// [helper.MergeProviderStatus]. Hooks share a cloud client through [PerOperation].
type Hook func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) error

// Hooks has one optional function for each hook interface of package delegate,
// which says when it runs, what it may change and what its failure leaves:
// [delegate.PreReconcileHook] for PreReconcile, and so on.
type Hooks struct {
	PreReconcile, PostReconcile Hook
	PreDelete, PostDelete       Hook
	PreMigrate, PostMigrate     Hook
	// PreRestore defaults to PreReconcile.
	PreRestore  Hook
	ForceDelete Hook
}

func (d *poolsDelegate) run(ctx context.Context, hook Hook) error {
	if hook == nil {
		return nil
	}
	return hook(d.shared.attach(ctx), d.worker, d.cluster)
}

func (d *poolsDelegate) PreReconcileHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PreReconcile)
}

func (d *poolsDelegate) PreviewHook(ctx context.Context) error {
	switch {
	case d.hooks.PreReconcile == nil:
		return nil
	case d.preview == nil:
		return errors.ErrUnsupported
	}
	d.worker, d.images = d.worker.DeepCopy(), nil // the groups are generated again
	return d.run(ctx, d.preview)
}

func (d *poolsDelegate) PostReconcileHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PostReconcile)
}

func (d *poolsDelegate) PreDeleteHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PreDelete)
}

func (d *poolsDelegate) PostDeleteHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PostDelete)
}

func (d *poolsDelegate) PreMigrateHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PreMigrate)
}

func (d *poolsDelegate) PostMigrateHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.PostMigrate)
}

func (d *poolsDelegate) PreRestoreHook(ctx context.Context) error {
	if d.hooks.PreRestore == nil {
		return d.PreReconcileHook(ctx)
	}
	return d.run(ctx, d.hooks.PreRestore)
}

func (d *poolsDelegate) ForceDeleteHook(ctx context.Context) error {
	return d.run(ctx, d.hooks.ForceDelete)
}
