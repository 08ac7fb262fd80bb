package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/steps"
)

func (o *operation) newDelegate(ctx context.Context) error {
	if o.factory == nil {
		return errors.New("the actuator has no delegate factory: pass one to New")
	}
	if err := delegates.Call(ctx, "WorkerDelegate", func(ctx context.Context) (err error) {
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
		return delegates.Call(ctx, name, func(ctx context.Context) error { return method(implementation, ctx) })
	}
}

// newDelegateForHooks is for the operations that Gardener's actuator does without a delegate.
// A factory that logs in to the cloud must not block them, unless it
// asks for a retry. After its failure o.delegate is nil, so no hook is called.
func (o *operation) newDelegateForHooks(hooks string, mayRetry bool) steps.Step {
	return func(ctx context.Context) error {
		err := o.newDelegateWithRetries(ctx)
		if err == nil || ctx.Err() != nil || mayRetry && delegate.RetryDelay(err) > 0 {
			return err
		}
		o.delegate = nil
		o.announce(corev1.EventTypeWarning, "HookSkipped", "%s could not run, if the provider has that, because its factory failed: %v", hooks, err)
		return nil
	}
}

// newDelegateWithRetries is for an operation that would continue without one. It tries a few
// times, so that one lost connection skips no hook, and gives up on a login that hangs.
func (o *operation) newDelegateWithRetries(ctx context.Context) (err error) {
	// Not a deadline, because the delegate may keep the context that it was made with.
	ctx, cancel := context.WithCancel(ctx)
	hanging := time.AfterFunc(time.Minute, cancel)
	defer hanging.Stop()
	backoff := utilwait.Backoff{Duration: time.Second, Factor: 2, Steps: 4}
	interrupted := utilwait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
		err = withoutPanic(ctx, o.newDelegate)
		return err == nil || delegate.RetryDelay(err) > 0, nil
	})
	return cmp.Or(err, interrupted)
}

var errPanic = errors.New("the provider panicked, so see the extension's log")

// withoutPanic turns a panic into an error. A delegate that was written for
// Gardener's actuator may not expect a nil Cluster.
func withoutPanic(ctx context.Context, step steps.Step) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanic, cause)
			logr.FromContextOrDiscard(ctx).Error(err, "The provider panicked", "stack", string(debug.Stack()))
		}
	}()
	return step(ctx)
}
