package controller

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// watches turns events into requests, for this extension's Workers only.
type watches struct {
	settings
	cached client.Reader
}

func requestFor(object client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
}

func (w watches) workerRequests(running *operations) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			if worker := e.Object.(*extensionsv1alpha1.Worker); w.serves(worker) && w.admitsNew(worker) {
				q.Add(requestFor(worker))
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*extensionsv1alpha1.Worker), e.ObjectNew.(*extensionsv1alpha1.Worker)
			// A cancelled operation is started again, even without a request.
			cancelled := supersedes(before, after) && running.cancel(client.ObjectKeyFromObject(after))
			if w.serves(after) && (cancelled || w.admitsChange(before, after)) {
				q.Add(requestFor(after))
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) {
			running.cancel(client.ObjectKeyFromObject(e.Object))
		},
	}
}

// manualUpdates reconciles when a user has picked a machine for an update in
// place, so that the pool's digest is recorded after the last one. It does so
// at start-up too, for the machines that were picked meanwhile.
func (w watches) manualUpdates() handler.EventHandler {
	enqueue := func(ctx context.Context, machine *machinev1alpha1.Machine, q queue) {
		name := machine.Labels[v1beta1constants.LabelWorkerName]
		var deployment machinev1alpha1.MachineDeployment
		key := client.ObjectKey{Namespace: machine.Namespace, Name: machine.Labels[machines.NameLabel]}
		if name == "" || w.cached.Get(ctx, key, &deployment) != nil || !machines.Manual(deployment.Spec.Strategy) {
			return
		}
		for _, request := range w.workersIn(ctx, machine.Namespace) {
			if request.Name == name {
				q.Add(request)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			if machine := e.Object.(*machinev1alpha1.Machine); e.IsInInitialList && machines.InPlaceReason(machine) != "" {
				enqueue(ctx, machine, q)
			}
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*machinev1alpha1.Machine), e.ObjectNew.(*machinev1alpha1.Machine)
			if machines.InPlaceReason(before) == machinev1alpha1.CandidateForUpdate && machines.InPlaceReason(after) != machinev1alpha1.CandidateForUpdate {
				enqueue(ctx, after, q)
			}
		},
	}
}

// heldRolls reconciles a Worker that is paused, and so is not retried, or that waits for a retry
// in the middle of a staged roll.
func (w watches) heldRolls() handler.EventHandler {
	return handler.Funcs{UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
		before, after := e.ObjectOld.(*machinev1alpha1.MachineDeployment), e.ObjectNew.(*machinev1alpha1.MachineDeployment)
		stalls := rollout.StallsUntilApplied(before, after)
		if !stalls && !rollout.MayEndHold(before, after) {
			return
		}
		for _, worker := range w.servedIn(ctx, after.Namespace) {
			if last := worker.Status.LastOperation; last != nil && (stalls || last.State == gardencorev1beta1.LastOperationStateError) {
				q.Add(requestFor(worker))
			}
		}
	}}
}

func (w watches) clusterChanges() handler.EventHandler {
	enqueue := func(ctx context.Context, cluster client.Object, q queue) {
		for _, request := range w.workersIn(ctx, cluster.GetName()) {
			q.Add(request)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			if !e.IsInInitialList {
				enqueue(ctx, e.Object, q)
			}
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() {
				enqueue(ctx, e.ObjectNew, q)
			}
		},
	}
}

func (w watches) workersIn(ctx context.Context, namespace string) (requests []reconcile.Request) {
	for _, worker := range w.servedIn(ctx, namespace) {
		requests = append(requests, requestFor(worker))
	}
	return requests
}

// servedIn returns the cache's own objects, which must not be changed.
func (w watches) servedIn(ctx context.Context, namespace string) []*extensionsv1alpha1.Worker {
	var list extensionsv1alpha1.WorkerList
	if err := w.cached.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		crlog.FromContext(ctx).Error(err, "Cannot list the cached Workers", "namespace", namespace)
		return nil
	}
	return kube.Filter(kube.Pointers(list.Items), w.serves)
}
