package cli

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// observation is what status and check know of a Worker. It needs no provider, and no Secret.
type observation struct {
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	view    *lifecycle.View
	live    *machines.Objects
	// mcm is nil if the namespace has no such Deployment.
	mcm *appsv1.Deployment
}

func observe(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker, kinds machines.Kinds) (o observation, err error) {
	o.worker = worker
	if o.cluster, err = helper.ReadCluster(ctx, r, worker.Namespace); err != nil {
		return o, err
	}
	given := lifecycle.Given{Cluster: o.cluster, Gardenlet: state.OwnerAuto.Resolve(o.cluster) == state.OwnerGardenlet}
	if o.view, err = lifecycle.Observe(ctx, r, worker, given); err != nil {
		return o, err
	}
	if o.live, err = machines.ReadOwned(ctx, r, worker, kinds); err != nil {
		return o, err
	}
	o.mcm, err = mcm.Read(ctx, r, worker.Namespace)
	return o, err
}

// refusal says why the Worker cannot be reconciled in its phase, and what to do. It is nil if it can.
func (o observation) refusal() error {
	_, err := o.view.Permit(lifecycle.Reconcile)
	return err
}

// unreconciled reports whether the Worker has a spec on which no operation has begun.
func (o observation) unreconciled() bool {
	return o.worker.Status.ObservedGeneration < o.worker.Generation && !o.isProcessing()
}

func (o observation) isProcessing() bool {
	last := o.worker.Status.LastOperation
	return last != nil && last.State == gardencorev1beta1.LastOperationStateProcessing
}

// servedByWorkerkit is false until a release with this annotation has reconciled the Worker.
func servedByWorkerkit(worker *extensionsv1alpha1.Worker) bool {
	return worker.Annotations[workers.ClusterAnnotation] != ""
}
