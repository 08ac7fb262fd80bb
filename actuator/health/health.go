// Package health reports the health of a provider's Workers to gardenlet.
//
// [Add] keeps the condition EveryNodeReady of each Worker current, and renews the
// heartbeat Lease without which gardenlet takes that condition as outdated. The condition is
// False if a MachineDeployment has a failed machine, is frozen or paused, or lacks
// machines. It needs no client for the Shoot, because gardenlet checks the Nodes itself.
//
// Do not run Gardener's Worker health check beside it. Both write the same condition.
package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
)

// gatherTime is how long changes are gathered before a namespace is checked.
const gatherTime = 5 * time.Second

// Option configures [Add].
type Option func(*settings)

type settings struct {
	workerType string
	classes    []extensionsv1alpha1.ExtensionClass
	classify   func(error) []gardencorev1beta1.ErrorCode
	interval   time.Duration
	// newCache makes the cache that holds MCM's Deployments.
	newCache func(manager.Manager) (cache.Cache, error)
}

// WithExtensionClasses selects Workers by spec.class, as the controller's option of that name does.
func WithExtensionClasses(classes ...extensionsv1alpha1.ExtensionClass) Option {
	return func(s *settings) { s.classes = classes }
}

// WithErrorClassifier gives the condition the codes that classify finds in each of its causes.
// Pass the function that the actuator has.
func WithErrorClassifier(classify func(error) []gardencorev1beta1.ErrorCode) Option {
	return func(s *settings) { s.classify = classify }
}

// WithHeartbeatInterval sets how often the Lease is renewed. The default is 30 seconds.
func WithHeartbeatInterval(interval time.Duration) Option {
	return func(s *settings) {
		if interval > 0 {
			s.interval = interval
		}
	}
}

// Add registers the health check for the Workers whose spec.type is workerType, and the
// heartbeat. namespace is the extension's own, in which gardenlet looks for the Lease. Both
// run in the leader only. The manager's scheme needs the types of actuator.AddToScheme.
func Add(mgr manager.Manager, workerType, namespace string, opts ...Option) error {
	if workerType == "" || namespace == "" {
		return errors.New("adding the health check: pass the provider's type and the extension's namespace")
	}
	s := settings{workerType: workerType, interval: 30 * time.Second, newCache: newMCMCache}
	for _, opt := range opts {
		opt(&s)
	}
	live := kube.Live(mgr)
	if err := mgr.Add(&heartbeat{client: live, namespace: namespace, holder: "provider-" + workerType, interval: s.interval}); err != nil {
		return fmt.Errorf("adding the heartbeat: %w", err)
	}
	if err := addController(mgr, live, s); err != nil {
		return fmt.Errorf("adding the health check: %w", err)
	}
	return nil
}

func addController(mgr manager.Manager, live client.Client, s settings) error {
	_, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: machinev1alpha1.GroupName, Kind: "MachineDeployment"})
	if meta.IsNoMatchError(err) {
		return nil // No Worker here has machines.
	} else if err != nil {
		return err
	}
	controllers, err := s.newCache(mgr)
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("worker-health").
		Watches(&extensionsv1alpha1.Worker{}, checkNamespace()).
		Watches(&machinev1alpha1.MachineDeployment{}, checkNamespace()).
		WatchesRawSource(source.Kind[client.Object](controllers, &appsv1.Deployment{}, checkNamespace())).
		Complete(&reconciler{settings: s, live: live, cached: mgr.GetCache(), controllers: controllers, unobserved: utilcache.NewExpiring()})
}

// newMCMCache returns a cache of MCM's Deployments only. The manager's would hold all of the seed.
func newMCMCache(mgr manager.Manager) (cache.Cache, error) {
	controllers, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", mcm.Name), DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	return controllers, mgr.Add(controllers)
}

func checkNamespace() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	enqueue := func(object client.Object, q queue) {
		q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace()}}, gatherTime)
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { enqueue(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(e.Object, q) },
	}
}
