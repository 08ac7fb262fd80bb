package actuator

import (
	"context"
	"errors"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// operation is one call of an Actuator's method.
type operation struct {
	// Actuator is a copy, whose settings the operation may change.
	Actuator
	name     string
	log      logr.Logger
	worker   *extensionsv1alpha1.Worker
	cluster  *delegate.Cluster
	delegate delegate.WorkerDelegate
	// view is the Worker's phase as it was observed, and kind is this operation's column in
	// package lifecycle's table. restoring is set for both halves of a Restore.
	view      *lifecycle.View
	kind      lifecycle.Operation
	restoring bool
}

// run is what all operations have in common.
func (a *Actuator) run(ctx context.Context, log logr.Logger, name string, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster,
	body func(*operation, context.Context) error,
) error {
	if worker == nil {
		return workers.ErrNil
	}
	o := &operation{Actuator: *a, name: name, log: log, worker: worker, cluster: cluster}
	return metrics.Operation(ctx, name, func(ctx context.Context) error {
		err := body(o, logr.NewContext(ctx, log))
		if err == nil {
			return nil
		}
		if errors.Is(err, lifecycle.ErrOvertaken) {
			err = errors.Join(err, o.removeLateWrites(ctx))
		}
		o.announceRefusal(err)
		return delegate.WithCodes(prose.PlainError(err), a.classify(err)...)
	})
}

func (o *operation) deployClasses(ctx context.Context) error {
	_, err := o.deployGuarded(ctx)
	return err
}

// deployGuarded confirms before and after the delegate's writes, because they cannot be made
// conditional. It returns the classes and their secrets if it knows that there was no write.
func (o *operation) deployGuarded(ctx context.Context) (unchanged *machines.Objects, err error) {
	guarded, ok := o.delegate.(delegates.GuardedDeployer)
	if !ok {
		return nil, steps.Run(ctx, o.confirm, call(o, "DeployMachineClasses", delegate.WorkerDelegate.DeployMachineClasses), o.confirm)
	}
	err = delegates.Call(ctx, "DeployMachineClasses", func(ctx context.Context) (err error) {
		unchanged, err = guarded.DeployGuarded(ctx, o.confirm)
		return err
	})
	if err != nil || unchanged != nil {
		return unchanged, err
	}
	return nil, o.confirm(ctx)
}

func (o *operation) ownsState() bool {
	return o.owner.Resolve(o.cluster) == state.OwnerExtension
}

// ownerIsUnknown reports whether the Cluster that is lost may have named a gardenlet.
func (o *operation) ownerIsUnknown() bool {
	return o.owner == state.OwnerAuto && workers.LostCluster(o.worker, o.cluster)
}
