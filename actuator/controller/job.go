package controller

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

// job is one operation with the protocol around it.
type job struct {
	*reconciler
	turn      *turn
	operation gardencorev1beta1.LastOperationType
	cluster   *delegate.Cluster
	// asked is the Worker as it was when the operation was chosen.
	worker, asked *extensionsv1alpha1.Worker
}

func (j *job) begin(ctx context.Context) error {
	if err := j.addFinalizer(ctx); err != nil {
		return err
	}
	if err := j.setLastOperation(ctx, gardencorev1beta1.LastOperationStateProcessing, 1, fmt.Sprintf("%s has started", j.operation), nil); err != nil {
		return err
	}
	// The status came first. After a crash in between, either it or the
	// annotation still says that there is work to do.
	if workers.Request(j.asked) != v1beta1constants.GardenerOperationReconcile {
		return nil
	}
	return workers.UpdateFresh(ctx, j.client, j.worker, j.acknowledge)
}

// addFinalizer adds the controller's. It also notes a pending restore, which the status
// would no longer show once a Migrate or Delete had begun.
func (j *job) addFinalizer(ctx context.Context) error {
	pending := lifecycle.KeepPending(j.worker.DeepCopy())
	finalize := j.operation != opMigrate && j.operation != opDelete && !controllerutil.ContainsFinalizer(j.worker, Finalizer)
	if !pending && !finalize {
		return nil
	}
	return workers.Update(ctx, j.client, j.worker, func(live *extensionsv1alpha1.Worker) error {
		if finalize {
			controllerutil.AddFinalizer(live, Finalizer)
		}
		lifecycle.KeepPending(live)
		return nil
	})
}

func (j *job) run(ctx context.Context) (err error) {
	log := logr.FromContextOrDiscard(ctx).WithValues("operation", j.operation)
	log.Info("Starting the operation")
	progress := j.reportProgress(ctx)
	defer progress.stop()
	j.turn.report = progress.set
	ctx, cancel := context.WithTimeout(wait.WithObserver(ctx, j.turn), j.timeout)
	defer cancel()
	returned := j.reportIfOverdue(ctx)
	defer returned()
	// A provider's bug should show in the status of the Worker that triggers it.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the extension panicked, so see its log: %v", cause)
			log.Error(err, "The operation panicked", "stack", string(debug.Stack()))
		}
	}()
	return j.method()(ctx, log, j.worker, j.cluster)
}

func (j *job) method() func(context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error {
	switch {
	case j.operation == opMigrate:
		return j.actuator.Migrate
	case j.operation == opRestore:
		return j.actuator.Restore
	case j.operation == opDelete && shoot.ForceDeleted(j.cluster):
		return j.actuator.ForceDelete
	case j.operation == opDelete:
		return j.actuator.Delete
	default:
		return j.actuator.Reconcile
	}
}

func (j *job) end(ctx context.Context, failure error) error {
	if failure != nil {
		err := j.setLastOperation(ctx, gardencorev1beta1.LastOperationStateError, 50, describeFailure(j.operation, failure), failure)
		if err != nil && errors.Is(failure, rollout.ErrPaused) {
			return err // without ErrPaused, which would not be retried
		}
		return errors.Join(failure, err)
	}
	if err := j.reportSuccess(ctx); err != nil {
		return client.IgnoreNotFound(err)
	}
	logr.FromContextOrDiscard(ctx).Info("Finished the operation", "operation", j.operation)
	if j.operation == opCreate || j.operation == opReconcile {
		return nil
	}
	return client.IgnoreNotFound(workers.Update(ctx, j.client, j.worker, func(live *extensionsv1alpha1.Worker) error {
		if j.operation != opRestore {
			controllerutil.RemoveFinalizer(live, Finalizer)
		}
		if workers.Request(j.asked) == v1beta1constants.GardenerOperationReconcile {
			return nil // acknowledged at the start
		}
		return j.acknowledge(live)
	}))
}

// reportSuccess leaves out a Delete while gardenlet restores the Shoot. Gardenlet takes any
// operation that has succeeded for the Restore, and would not create the Worker again.
func (j *job) reportSuccess(ctx context.Context) error {
	if j.operation == opDelete && shoot.Unfinished(j.cluster, opRestore) {
		return nil
	}
	return j.setLastOperation(ctx, gardencorev1beta1.LastOperationStateSucceeded, 100, fmt.Sprintf("%s succeeded", j.operation), nil)
}

// acknowledge removes the annotation, unless it is a newer request by now.
func (j *job) acknowledge(live *extensionsv1alpha1.Worker) error {
	if sameRequest(j.asked, live) {
		delete(live.Annotations, v1beta1constants.GardenerOperation)
	}
	return nil
}

// cleanUpMigrated removes the finalizer of a migrated Worker, and a reconcile request on it.
func (j *job) cleanUpMigrated(ctx context.Context) error {
	if !workers.Migrated(j.worker) || workers.Request(j.worker) == v1beta1constants.GardenerOperationWaitForState && j.worker.DeletionTimestamp == nil {
		return nil
	}
	return client.IgnoreNotFound(workers.Update(ctx, j.client, j.worker, func(live *extensionsv1alpha1.Worker) error {
		controllerutil.RemoveFinalizer(live, Finalizer)
		if workers.Request(live) != v1beta1constants.GardenerOperationReconcile {
			return nil
		}
		return j.acknowledge(live)
	}))
}

// applyPause is all that is done for a Shoot that has failed. MCM goes on with its roll otherwise.
func (j *job) applyPause(ctx context.Context) error {
	if j.operation != opCreate && j.operation != opReconcile && !lifecycle.Glance(j.worker).Marker {
		return nil
	}
	return rollout.Pause(ctx, j.client, rollout.ControlsOf(j.worker, j.cluster, rollout.Options{}), func(context.Context) error { return nil })
}
