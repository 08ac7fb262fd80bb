package e2e

import (
	"context"
	"testing"

	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/scenario"
	"github.com/workerkit/workerkit/test/adapter"
	"github.com/workerkit/workerkit/test/internal/gardener"
)

// build is one way to make an extension of the example provider's delegate.
type build func(ctx context.Context, mgr manager.Manager, workerType string) error

// ourBuild has our controller and our actuator.
func ourBuild(_ context.Context, mgr manager.Manager, workerType string) error {
	return controller.Add(mgr, workerType, provider.New(mgr))
}

// gardenerBuild has Gardener's controller and Gardener's actuator.
func gardenerBuild(ctx context.Context, mgr manager.Manager, workerType string) error {
	a := genericactuator.NewActuator(mgr, nil, gardener.Factory(provider.NewFactory(mgr.GetClient())), nil)
	return worker.Add(ctx, mgr, addArgs(ctx, mgr, workerType, a))
}

// adaptedBuild has Gardener's controller and our actuator.
func adaptedBuild(ctx context.Context, mgr manager.Manager, workerType string) error {
	return worker.Add(ctx, mgr, addArgs(ctx, mgr, workerType, adapter.New(mgr.GetClient(), provider.New(mgr))))
}

func addArgs(ctx context.Context, mgr manager.Manager, workerType string, a worker.Actuator) worker.AddArgs {
	return worker.AddArgs{Actuator: a, Type: workerType, Predicates: worker.DefaultPredicates(ctx, mgr, false)}
}

// serve runs an extension for one site alone. The Shoot needs a type of its own.
func serve(t *testing.T, seed scenario.Seed, site *scenario.Site, add build) (stop func()) {
	t.Helper()
	options := controller.ManagerOptions(manager.Options{})
	options.Cache.DefaultNamespaces = map[string]cache.Config{site.Namespace: {}}
	return realWorld.Seed(seed).StartManager(t, options, func(mgr manager.Manager) error { return add(t.Context(), mgr, site.Type) })
}
