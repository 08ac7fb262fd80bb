package e2e

import (
	"context"
	"testing"

	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/adapter"
	"github.com/workerkit/workerkit/test/internal/gardener"
)

// build is one way to make an extension of the test provider's delegate.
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

// gardenerReconciler is gardenerBuild for a test that calls it, and can cut its client.
func gardenerReconciler(c client.Client) ctrlreconcile.Reconciler {
	mgr := clientManager{client: c}
	return worker.NewReconciler(mgr, genericactuator.NewActuator(mgr, nil, gardener.Factory(provider.NewFactory(c)), nil))
}

// clientManager has the parts of a manager that Gardener's constructors ask for.
type clientManager struct {
	manager.Manager
	client client.Client
}

func (m clientManager) GetClient() client.Client    { return m.client }
func (m clientManager) GetAPIReader() client.Reader { return m.client }
func (m clientManager) GetScheme() *runtime.Scheme  { return m.client.Scheme() }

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
