package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// Finalizer keeps a Worker until its machines are deleted or migrated.
const Finalizer = workers.Finalizer

// Actuator is what the controllers call. A type that embeds *actuator.Actuator
// has all of it, and may wrap any method. The interface will gain no methods.
//
// The first five methods never run at once for one Worker. They may write its
// status, except lastOperation and lastError: an error goes there, with its
// codes, and the call is repeated with back-off or after [delegate.RetryDelay].
// Only actuator.ErrPaused is not retried. A newer request, or a change of an
// annotation that controls rolls, cancels the context, and then no error is recorded.
// While the Shoot has failed, none of the five is called, and only a pause is applied. The Cluster is nil if there
// is none.
type Actuator interface {
	// Reconcile is called for a new Worker and for a reconcile request. It may
	// create, replace and delete machines.
	Reconcile(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	// Delete is called for a Worker that is being deleted, and is not migrated.
	// It may delete every VM. The Worker stays until it succeeds.
	Delete(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	// ForceDelete takes Delete's place if the Shoot is annotated for forced
	// deletion. It may remove objects from the seed, and must leave the cloud alone.
	ForceDelete(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	// Migrate is called for a migrate request. It may write status.state and
	// remove machine objects from the seed, and must touch no VM. Once it has succeeded, the
	// Worker loses its finalizer.
	Migrate(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	// Restore is called for a restore request, which stays until it succeeds. It
	// may create machine objects from the state, and then do as Reconcile does.
	Restore(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	// SaveState is called after machine objects have changed, with a cached
	// Worker, and perhaps while another method runs for it. It may write
	// status.state alone. Its error is logged and retried, and reaches no status.
	SaveState(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
}

// Add registers both controllers for the Workers whose spec.type is workerType.
// The manager's scheme needs the types of actuator.AddToScheme.
//
// If the cluster does not serve the machine API, as that of a self-hosted Shoot
// may not, nothing watches machine objects until the next start.
func Add(mgr manager.Manager, workerType string, a Actuator, opts ...Option) error {
	if workerType == "" || a == nil {
		return errors.New("adding the Worker controller: pass the provider's type and its actuator")
	}
	_, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: machinev1alpha1.GroupName, Kind: "Machine"})
	if err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("looking for the machine API: %w", err)
	}
	machineAPI := err == nil
	if !machineAPI {
		mgr.GetLogger().Info("The cluster serves no machine API, so machine objects are not watched")
	}
	s := newSettings(workerType, opts)
	w := watches{settings: s, cached: mgr.GetCache()}
	if err := addWorkerController(mgr, w, a, machineAPI); err != nil {
		return fmt.Errorf("adding the Worker controller: %w", err)
	}
	if !machineAPI {
		return nil
	}
	if err := addStateController(mgr, w, a); err != nil {
		return fmt.Errorf("adding the state controller: %w", err)
	}
	return nil
}

func addWorkerController(mgr manager.Manager, w watches, a Actuator, machineAPI bool) error {
	r := newReconciler(kube.Live(mgr), a, w.settings)
	d := newDispatcher(r)
	b := builder.ControllerManagedBy(mgr).Named("worker").
		WithOptions(crcontroller.Options{MaxConcurrentReconciles: 1, NewQueue: d.asQueue}).
		Watches(&extensionsv1alpha1.Worker{}, w.workerRequests(r.running))
	if machineAPI {
		b.Watches(&machinev1alpha1.Machine{}, w.manualUpdates())
		b.Watches(&machinev1alpha1.MachineDeployment{}, w.heldRolls())
	}
	if w.ignoreAnnotation {
		b.Watches(&extensionsv1alpha1.Cluster{}, w.clusterChanges())
	}
	return b.Complete(d)
}

// NewReconciler returns the Worker controller's reconciler alone, for a test or a
// program without a manager. c must be uncached. Each call runs the operation
// that is due, as if an event had been admitted.
func NewReconciler(c client.Client, workerType string, a Actuator, opts ...Option) reconcile.Reconciler {
	return newReconciler(c, a, newSettings(workerType, opts))
}

// ManagerOptions returns opts with the settings that keep an extension small:
// the cache drops managed fields, and the manager's client reads Secrets and
// MachineClasses from the API server, so that it caches none. opts.Scheme needs
// the types of actuator.AddToScheme before the manager is made.
func ManagerOptions(opts manager.Options) manager.Options {
	if opts.Cache.DefaultTransform == nil {
		opts.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	reads := ptr.Deref(opts.Client.Cache, client.CacheOptions{})
	reads.DisableFor = append(slices.Clip(reads.DisableFor), &corev1.Secret{}, &machinev1alpha1.MachineClass{})
	opts.Client.Cache = &reads
	return opts
}
