package seedset

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/internal/kube"
)

// Add registers the controller "managedseedset" with a manager for the garden
// cluster. The manager's scheme needs the types of [AddToScheme].
func Add(mgr manager.Manager, opts ...Option) error {
	const name = "managedseedset"
	a := New(kube.Live(mgr), append([]Option{WithRecorder(mgr.GetEventRecorder(name))}, opts...)...)
	a.cached = mgr.GetCache()
	if err := addIndexes(mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing Shoots and ManagedSeedSets: %w", err)
	}
	r := &reconciler{a}
	err := builder.ControllerManagedBy(mgr).Named(name).
		WithOptions(crcontroller.Options{MaxConcurrentReconciles: 5}).
		For(&seedmanagementv1alpha1.ManagedSeedSet{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&gardencorev1beta1.Shoot{}).
		Owns(&seedmanagementv1alpha1.ManagedSeed{}).
		Watches(&gardencorev1beta1.Seed{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, seed client.Object) []reconcile.Request {
			return r.setsOf(ctx, seed.GetName())
		})).
		Watches(&gardencorev1beta1.Shoot{}, r.departures()).
		Complete(r)
	if err != nil {
		return fmt.Errorf("adding the ManagedSeedSet controller: %w", err)
	}
	return nil
}

// The names of the cache's indexes are not those of fields, which the manager's other controllers may have taken.
const (
	// seedIndex finds the Shoots that need a Seed.
	seedIndex = "workerkit.github.io/seed"
	// nameIndex finds the ManagedSeedSets of a name, in all namespaces.
	nameIndex = "workerkit.github.io/name"
)

func addIndexes(indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(context.Background(), &gardencorev1beta1.Shoot{}, seedIndex, func(shoot client.Object) []string {
			return seedsOf(shoot.(*gardencorev1beta1.Shoot)).UnsortedList()
		}),
		indexer.IndexField(context.Background(), &seedmanagementv1alpha1.ManagedSeedSet{}, nameIndex, func(set client.Object) []string {
			return []string{set.GetName()}
		}),
	)
}

type reconciler struct {
	actuator *Actuator
}

// Reconcile reads the set from the server, because its status counts retries.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, set := r.actuator.client, &seedmanagementv1alpha1.ManagedSeedSet{}
	if err := c.Get(ctx, request.NamespacedName, set); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !controllerutil.ContainsFinalizer(set, gardencorev1beta1.GardenerName) {
		if set.DeletionTimestamp != nil {
			return reconcile.Result{}, nil
		}
		if err := r.finalize(ctx, set, controllerutil.AddFinalizer); err != nil {
			return reconcile.Result{}, err
		}
	}
	status, removeFinalizer, err := r.actuator.Reconcile(ctx, logr.FromContextOrDiscard(ctx), set)
	if removeFinalizer {
		return reconcile.Result{}, client.IgnoreNotFound(r.finalize(ctx, set, controllerutil.RemoveFinalizer))
	}
	if !equality.Semantic.DeepEqual(status, &set.Status) {
		patch := client.MergeFrom(set.DeepCopy())
		set.Status = *status
		if patchErr := c.Status().Patch(ctx, set, patch); patchErr != nil {
			return reconcile.Result{}, errors.Join(err, fmt.Errorf("writing the status of %s: %w", kube.Describe(set), patchErr))
		}
	}
	if errors.Is(err, ErrInvalid) {
		err = reconcile.TerminalError(err) // Only a new generation can fix it.
	}
	return reconcile.Result{}, err
}

func (r *reconciler) finalize(ctx context.Context, set client.Object, change func(client.Object, string) bool) error {
	patch := kube.LockedPatch(set)
	change(set, gardencorev1beta1.GardenerName)
	if err := r.actuator.client.Patch(ctx, set, patch); err != nil {
		return fmt.Errorf("writing the finalizers of %s: %w", kube.Describe(set), err)
	}
	return nil
}

// departures reconciles a set when a Shoot leaves one of its Seeds, which a scale-in
// may be waiting for.
func (r *reconciler) departures() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	needs := func(object client.Object) sets.Set[string] { return seedsOf(object.(*gardencorev1beta1.Shoot)) }
	wake := func(ctx context.Context, left sets.Set[string], q queue) {
		for seed := range left {
			for _, request := range r.setsOf(ctx, seed) {
				q.Add(request)
			}
		}
	}
	return handler.Funcs{
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { wake(ctx, needs(e.Object), q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			wake(ctx, needs(e.ObjectOld).Difference(needs(e.ObjectNew)), q)
		},
	}
}

// setsOf finds sets by the name alone, because a Seed has no owner reference.
func (r *reconciler) setsOf(ctx context.Context, seed string) (requests []reconcile.Request) {
	name := seed[:max(strings.LastIndex(seed, "-"), 0)]
	var list seedmanagementv1alpha1.ManagedSeedSetList
	if err := r.actuator.cached.List(ctx, &list, client.MatchingFields{nameIndex: name}, client.UnsafeDisableDeepCopy); err != nil {
		crlog.FromContext(ctx).Error(err, "Cannot list the cached ManagedSeedSets")
	}
	for _, set := range kube.Pointers(list.Items) {
		if _, named := ordinalOf(set.Name, seed); named {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(set)})
		}
	}
	return requests
}
