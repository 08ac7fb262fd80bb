package actuator

import (
	"errors"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/wait"
)

// Actuator runs the operations of Workers. It is safe for concurrent use on
// different Workers.
//
// Each operation updates the metadata and status of the Worker that it is given,
// as it reads and writes them. The Cluster may be nil.
type Actuator struct {
	settings
	factory delegate.Factory
	// client never reads from a cache. cached is for reads on which no VM depends.
	client     client.Client
	cached     client.Reader
	changes    *wait.Changes
	unobserved unobservedChanges
}

// New returns an Actuator that works through c, which must be uncached. Its
// waits poll, at first every few milliseconds and at last every second.
func New(c client.Client, f delegate.Factory, opts ...Option) *Actuator {
	return &Actuator{settings: newSettings(opts), factory: f, client: c, cached: c, unobserved: unobservedChanges{utilcache.NewExpiring()}}
}

// NewForManager returns an Actuator whose waits read the manager's cache, and
// sleep until a machine object changes. SaveState asks that cache whether anything has
// changed. Whatever it saves, scales, rolls, deletes or releases, it decides on reads
// from the API server. It caches no Secrets, Pods or Deployments.
func NewForManager(mgr manager.Manager, f delegate.Factory, opts ...Option) *Actuator {
	a := New(kube.Live(mgr), f, append([]Option{WithRecorder(mgr.GetEventRecorder("worker"))}, opts...)...)
	a.cached = mgr.GetCache()
	a.changes = wait.NewChanges(mgr.GetCache(), &machinev1alpha1.MachineDeployment{}, &machinev1alpha1.MachineSet{}, &machinev1alpha1.Machine{})
	return a
}

// cache returns nil if there is none.
func (a *Actuator) cache() client.Reader {
	if a.changes == nil {
		return nil
	}
	return a.cached
}

// AddToScheme registers the types that the SDK reads and writes.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(
		corev1.AddToScheme(scheme),
		appsv1.AddToScheme(scheme),
		coordinationv1.AddToScheme(scheme),
		extensionsv1alpha1.AddToScheme(scheme),
		gardencorev1beta1.AddToScheme(scheme),
		machinev1alpha1.AddToScheme(scheme),
	)
}
