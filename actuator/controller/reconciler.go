package controller

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

type reconciler struct {
	settings
	client   client.Client
	actuator Actuator
	slots    *semaphore.Weighted
	running  *operations
}

func newReconciler(c client.Client, a Actuator, s settings) *reconciler {
	return &reconciler{
		settings: s, client: c, actuator: a,
		slots:   semaphore.NewWeighted(int64(s.concurrency)),
		running: &operations{cancels: map[client.ObjectKey]context.CancelCauseFunc{}},
	}
}

// Reconcile runs the operation that is due for a Worker.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	t := &turn{slots: r.slots}
	if err := t.Working(ctx); err != nil {
		return reconcile.Result{}, err
	}
	defer t.release()
	// Begun before the Worker is read, so that no later change is missed.
	ctx, end := r.running.begin(ctx, request.NamespacedName)
	defer end()

	err := r.serve(ctx, request.NamespacedName, t)
	log := logr.FromContextOrDiscard(ctx)
	switch delay := delegate.RetryDelay(err); {
	case errors.Is(context.Cause(ctx), errSuperseded):
		log.Info("Cancelled the operation", "because", errSuperseded.Error())
		return reconcile.Result{}, nil
	case errors.Is(err, rollout.ErrPaused):
		log.Info("Waiting for the roll to be resumed", "cause", err.Error())
		return reconcile.Result{}, nil
	case delay > 0:
		log.Error(err, "The operation failed", "retryAfter", delay)
		return reconcile.Result{RequeueAfter: delay}, nil
	default:
		return reconcile.Result{}, err
	}
}

func (r *reconciler) serve(ctx context.Context, key client.ObjectKey, t *turn) error {
	worker, err := workers.Find(ctx, r.client, key)
	if worker == nil || !r.serves(worker) {
		return err
	}
	job := &job{reconciler: r, worker: worker, asked: worker.DeepCopy(), operation: due(worker), turn: t}
	if job.operation == opNone {
		return job.cleanUpMigrated(ctx)
	}
	cluster, clusterErr := helper.ReadCluster(ctx, r.client, key.Namespace)
	job.cluster = cluster
	if shoot.Failed(job.cluster) {
		logr.FromContextOrDiscard(ctx).Info("Skipping the Worker, because its Shoot has failed")
		return job.applyPause(ctx)
	}
	if err := job.begin(ctx); err != nil {
		return err
	}
	// An unreadable Cluster is reported where the caller looks: in the status.
	err = clusterErr
	if err == nil {
		err = job.run(ctx)
	}
	if ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return job.end(ctx, err)
}
