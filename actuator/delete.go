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
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
)

// Delete has MCM delete every VM, without draining its node, and returns when no
// machine object is left. The classes in the seed are enough for that, if the
// provider cannot generate them any more.
//
// The VMs of a Worker that is being moved belong to another seed. For such a
// Worker, Delete only releases what objects are left here, and runs no hook. It
// returns [state.ErrSealed] if the Worker runs here while its move is open, or has
// the only snapshot.
func (a *Actuator) Delete(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Delete", worker, cluster, (*operation).delete)
}

// ForceDelete finishes the deletion of a Worker whose cloud may be unreachable. It runs the
// hook and, if the extension owns the machine state, releases the machine
// objects. The VMs stay in the cloud. If the factory fails, ForceDelete goes on
// without the hook, and says so in an event.
func (a *Actuator) ForceDelete(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "ForceDelete", worker, cluster, (*operation).forceDelete)
}

func (o *operation) delete(ctx context.Context) error {
	switch verdict, err := o.ask(ctx, lifecycle.Delete); {
	case client.IgnoreNotFound(err) != nil:
		return err
	case verdict == lifecycle.Skip:
		return nil
	case verdict == lifecycle.ReleaseOnly:
		return steps.Run(ctx, o.releaseLeftovers, o.keepSnapshot)
	}
	if err := o.newDelegateWithRetries(ctx); err != nil {
		return o.deleteWithoutDelegate(ctx, err)
	}
	if err := withoutPanic(ctx, call(o, "PreDeleteHook", delegate.PreDeleteHook.PreDeleteHook)); err != nil {
		if errors.Is(err, errPanic) && workers.LostCluster(o.worker, o.cluster) {
			return o.deleteWithoutDelegate(ctx, err)
		}
		return err
	}
	return steps.Run(ctx, o.deleteObjects, call(o, "PostDeleteHook", delegate.PostDeleteHook.PostDeleteHook))
}

// deleteWithoutDelegate deletes the VMs, and still fails: only the delegate knows
// what else the provider has created in the cloud.
func (o *operation) deleteWithoutDelegate(ctx context.Context, cause error) error {
	if delegate.RetryDelay(cause) > 0 {
		return cause
	}
	o.delegate = nil
	if err := o.deleteObjects(ctx); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("the VMs of %s are deleted, but the provider's delete hooks could not run; fix the cause, or force the Shoot's deletion: %w",
		kube.Describe(o.worker), cause)
}

func (o *operation) forceDelete(ctx context.Context) error {
	if _, err := o.ask(ctx, lifecycle.Delete); o.view == nil {
		return err
	}
	if o.view.Phase() == lifecycle.Second {
		return nil
	}
	return steps.Run(ctx,
		o.newDelegateForHooks("ForceDeleteHook", false),
		call(o, "ForceDeleteHook", delegate.ForceDeleteHook.ForceDeleteHook),
		func(ctx context.Context) error {
			if (!o.ownsState() || o.ownerIsUnknown()) && !o.view.HasSealedSnapshot() {
				return nil
			}
			return o.releaseUnsaved(ctx)
		},
	)
}

func (o *operation) releaseLeftovers(ctx context.Context) error {
	if found, err := o.anythingLeft(ctx); !found {
		return err
	}
	if !workers.HasState(o.worker) || o.view.Phase() == lifecycle.Outdated {
		// The snapshot from which the Machines were replayed is elsewhere, as in the ShootState.
		return o.releaseUnsaved(ctx)
	}
	return o.release(ctx)
}

func (o *operation) releaseUnsaved(ctx context.Context) error {
	result, err := migrate.ReleaseUnsaved(ctx, o.client, o.worker, migrate.WithTimeout(o.timeout))
	metrics.Released.Add(float64(countMachines(result.Released)))
	return err
}

// anythingLeft reports whether there is a machine object, or MCM's finalizer on the credentials.
func (o *operation) anythingLeft(ctx context.Context) (bool, error) {
	live, err := o.readLive(ctx, machines.All)
	if err != nil || live.Summary() != "" {
		return err == nil, err
	}
	return o.credentialsHeld(ctx)
}
