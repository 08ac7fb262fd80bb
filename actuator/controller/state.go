package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/workers"
)

// addStateController saves the state one interval after the first change since
// the last save. A burst of changes thus costs one write for each interval.
func addStateController(mgr manager.Manager, w watches, a Actuator) error {
	b := builder.ControllerManagedBy(mgr).Named("worker-state").
		WithOptions(crcontroller.Options{MaxConcurrentReconciles: w.concurrency}).
		Watches(&extensionsv1alpha1.Worker{}, w.stateOfWorker())
	for _, kind := range []client.Object{&machinev1alpha1.MachineDeployment{}, &machinev1alpha1.MachineSet{}, &machinev1alpha1.Machine{}} {
		b.Watches(kind, w.stateOfMachines())
	}
	return b.Complete(&stateReconciler{watches: w, live: mgr.GetAPIReader(), actuator: a, saved: utilcache.NewExpiring()})
}

type stateReconciler struct {
	watches
	live     client.Reader
	actuator Actuator
	// saved holds when each save of the last interval ended, by its request.
	saved *utilcache.Expiring
}

// Reconcile saves one Worker's state.
func (r *stateReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A change during a save is due one interval after the change, which is less
	// than one after that save's write.
	if ended, recent := r.saved.Get(request); recent {
		if left := r.stateInterval - time.Since(ended.(time.Time)); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
	}
	worker, err := workers.Find(ctx, r.cached, request.NamespacedName)
	if worker == nil || !r.serves(worker) {
		return reconcile.Result{}, err
	}
	cluster, err := helper.ReadCluster(ctx, r.live, worker.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := r.actuator.SaveState(ctx, logr.FromContextOrDiscard(ctx), worker, cluster); err != nil {
		return reconcile.Result{}, err
	}
	r.saved.Set(request, time.Now(), r.stateInterval)
	return reconcile.Result{}, nil
}

// stateOfWorker saves the state at start-up, after a Reconcile, and after a phase in which saving was not allowed.
func (w watches) stateOfWorker() handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			if w.serves(e.Object.(*extensionsv1alpha1.Worker)) {
				q.AddAfter(requestFor(e.Object), w.stateInterval)
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*extensionsv1alpha1.Worker), e.ObjectNew.(*extensionsv1alpha1.Worker)
			if w.serves(after) && mayNeedSave(before, after) {
				q.AddAfter(requestFor(after), w.stateInterval)
			}
		},
	}
}

func mayNeedSave(before, after *extensionsv1alpha1.Worker) bool {
	requestOfAMove := workers.Request(before) != workers.Request(after) && slices.ContainsFunc([]string{workers.Request(before), workers.Request(after)},
		func(request string) bool {
			return request != "" && request != v1beta1constants.GardenerOperationReconcile
		})
	// No watch follows the classes. A Reconcile that has written one then moves this time, or fails.
	reconciled := !before.Status.MachineDeploymentsLastUpdateTime.Equal(after.Status.MachineDeploymentsLastUpdateTime) ||
		after.Status.LastError != nil && !equality.Semantic.DeepEqual(before.Status.LastError, after.Status.LastError)
	return requestOfAMove || reconciled || lifecycle.MarksDiffer(before, after) ||
		workers.Unfinished(before, opMigrate) && !workers.Unfinished(after, opMigrate) || before.Status.State != nil && after.Status.State == nil
}

func (w watches) stateOfMachines() handler.EventHandler {
	enqueue := func(ctx context.Context, object client.Object, q queue) {
		for _, request := range w.workersIn(ctx, object.GetNamespace()) {
			q.AddAfter(request, w.stateInterval)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			if !e.IsInInitialList {
				enqueue(ctx, e.Object, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { enqueue(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if altersSnapshot(e.ObjectOld, e.ObjectNew) {
				enqueue(ctx, e.ObjectNew, q)
			}
		},
	}
}

// altersSnapshot is false for the bulk of events: those of a status alone.
func altersSnapshot(before, after client.Object) bool {
	return before.GetGeneration() != after.GetGeneration() ||
		!before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!equality.Semantic.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}
