package actuator

import (
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/metrics"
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
		o.announceRefusal(err)
		return delegate.WithCodes(err, a.classify(err)...)
	})
}

// refresh is needed because the caller's Worker may come from a cache, and so
// lack a seal.
func (o *operation) refresh(ctx context.Context) error {
	return workers.Refresh(ctx, o.client, o.worker)
}

// refreshIfExists lets a deletion finish for a Worker that is already gone.
func (o *operation) refreshIfExists(ctx context.Context) error {
	return client.IgnoreNotFound(o.refresh(ctx))
}

func (o *operation) newDelegate(ctx context.Context) error {
	if o.factory == nil {
		return errors.New("the actuator has no delegate factory: pass one to New")
	}
	if err := metrics.Call(ctx, "WorkerDelegate", func(ctx context.Context) (err error) {
		o.delegate, err = o.factory.WorkerDelegate(ctx, o.worker, o.cluster)
		return err
	}); err != nil {
		return err
	}
	if o.delegate == nil {
		return fmt.Errorf("%w for %s: the factory must return a delegate or an error", delegate.ErrInvalidOutput, kube.Describe(o.worker))
	}
	return nil
}

// call returns the step that calls a method of the delegate, if it has it.
func call[Interface any](o *operation, name string, method func(Interface, context.Context) error) steps.Step {
	return func(ctx context.Context) error {
		implementation, ok := o.delegate.(Interface)
		if !ok {
			return nil
		}
		return metrics.Call(ctx, name, func(ctx context.Context) error { return method(implementation, ctx) })
	}
}

func (o *operation) deployClasses(ctx context.Context) error {
	return call(o, "DeployMachineClasses", delegate.WorkerDelegate.DeployMachineClasses)(ctx)
}

func (o *operation) ownsState() bool {
	return o.owner.Resolve(o.cluster) == state.OwnerExtension
}

// startMCM leaves that to gardenlet, if there is one.
func (o *operation) startMCM(ctx context.Context) error {
	if !o.ownsState() {
		return nil
	}
	return mcm.Start(ctx, o.client, o.worker.Namespace)
}
