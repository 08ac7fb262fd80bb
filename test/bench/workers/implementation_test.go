package workers

import (
	"context"
	"fmt"
	"slices"
	"testing"

	extensionsconfigv1alpha1 "github.com/gardener/gardener/extensions/pkg/apis/config/v1alpha1"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/healthcheck"
	workerhealth "github.com/gardener/gardener/extensions/pkg/controller/healthcheck/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/actuator/health"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/test/internal/gardener"
)

// workerType is the same for both implementations, so that they agree on a class's provider.
const workerType = "bench"

// implementation serves the Workers that have its label.
type implementation string

const (
	ours   implementation = "workerkit"
	theirs implementation = "gardener"
)

var both = []implementation{ours, theirs}

func (i implementation) labels() labels.Set {
	return labels.Set{"implementation": string(i)}
}

// workerName sorts ours first. Of two Workers in a namespace that are otherwise equal, workerkit serves that one.
func (i implementation) workerName() string {
	return fmt.Sprintf("worker-%d", slices.Index(both, i))
}

// newManager returns one that opens no port. Gardener's is set up as its
// providers do it: it caches all but Secrets.
func (i implementation) newManager(config *rest.Config) (manager.Manager, error) {
	options := manager.Options{Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}}}
	if i == ours {
		options = controller.ManagerOptions(manager.Options{})
	}
	// Neither sees the other's Workers.
	options.Cache.ByObject = map[client.Object]cache.ByObject{&extensionsv1alpha1.Worker{}: {Label: i.labels().AsSelector()}}
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	var err error
	if options.Scheme, err = newScheme(); err != nil {
		return nil, err
	}
	return manager.New(config, options)
}

func newFactory(mgr manager.Manager) delegate.Factory {
	return provider.NewFactory(kube.Live(mgr))
}

func (c childConfig) addControllers(ctx context.Context, mgr manager.Manager) error {
	if c.Health {
		if err := c.Implementation.addHealthCheck(mgr); err != nil {
			return err
		}
	}
	if c.Implementation == ours {
		return controller.Add(mgr, workerType, actuator.NewForManager(mgr, newFactory(mgr), actuator.WithOwner(c.Owner), actuator.WithTimeout(c.Timeout)))
	}
	return worker.Add(ctx, mgr, worker.AddArgs{
		Actuator:          genericactuator.NewActuator(mgr, nil, gardener.Factory(newFactory(mgr)), nil),
		Type:              workerType,
		Predicates:        worker.DefaultPredicates(ctx, mgr, false),
		ControllerOptions: crcontroller.Options{MaxConcurrentReconciles: c.Slots},
	})
}

// addHealthCheck sets Gardener's up as its providers do.
func (i implementation) addHealthCheck(mgr manager.Manager) error {
	if i == ours {
		return health.Add(mgr, workerType, metav1.NamespaceDefault)
	}
	return healthcheck.DefaultRegistration(workerType, extensionsv1alpha1.SchemeGroupVersion.WithKind(extensionsv1alpha1.WorkerResource),
		func() client.ObjectList { return &extensionsv1alpha1.WorkerList{} }, func() extensionsv1alpha1.Object { return &extensionsv1alpha1.Worker{} }, mgr,
		healthcheck.DefaultAddArgs{
			Controller:        crcontroller.Options{MaxConcurrentReconciles: usualSlots},
			HealthCheckConfig: extensionsconfigv1alpha1.HealthCheckConfig{SyncPeriod: metav1.Duration{Duration: healthPeriod}},
		}, nil,
		[]healthcheck.ConditionTypeToHealthCheck{{ConditionType: string(gardencorev1beta1.ShootEveryNodeReady), HealthCheck: workerhealth.NewNodesChecker()}}, nil)
}

type operation func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) error

// operations are an actuator's methods, for a benchmark to call directly.
type operations struct {
	reconcile, delete operation
}

func (i implementation) operations(mgr manager.Manager, factory delegate.Factory) operations {
	if i == ours {
		a := actuator.NewForManager(mgr, factory)
		return operations{bind[delegate.Cluster](a.Reconcile), bind[delegate.Cluster](a.Delete)}
	}
	a := genericactuator.NewActuator(mgr, nil, gardener.Factory(factory), nil)
	return operations{bind[extensionscontroller.Cluster](a.Reconcile), bind[extensionscontroller.Cluster](a.Delete)}
}

func bind[Cluster delegate.Cluster | extensionscontroller.Cluster](method func(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *Cluster) error) operation {
	return func(ctx context.Context, w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
		return method(ctx, logr.Discard(), w, new(Cluster(*cluster)))
	}
}

// startManager runs a manager without controllers in this process.
func (i implementation) startManager(b *testing.B, config *rest.Config) manager.Manager {
	b.Helper()
	mgr, err := i.newManager(config)
	require.NoError(b, err)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(b.Context()) }()
	b.Cleanup(func() { assert.NoError(b, <-ended) })
	require.True(b, mgr.GetCache().WaitForCacheSync(b.Context()))
	return mgr
}
