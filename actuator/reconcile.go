package actuator

import (
	"cmp"
	"context"
	"errors"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
)

// Reconcile brings the machines to what the Worker asks for: it creates, scales,
// rolls, hibernates or wakes them, waits until they are ready, and then removes
// what is no longer wanted. After an error, nothing has been removed that a
// machine still needs.
//
// It refuses a Worker in the middle of a move with [state.ErrSealed], and a
// Cluster that would give running pools new names with [ErrWrongCluster].
func (a *Actuator) Reconcile(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Reconcile", worker, cluster, (*operation).reconcile)
}

// reconciliation carries what one step of Reconcile leaves for a later one.
type reconciliation struct {
	*operation
	goal rollout.Goal
	// written and unwanted are the deployments as they were after the apply step.
	written, unwanted []*machinev1alpha1.MachineDeployment
	// untidy says that there are classes or class secrets to clean up.
	untidy bool
}

func (o *operation) newReconciliation() *reconciliation {
	// A copy, because the delegate's writes may give o.worker a newer spec on the way.
	return &reconciliation{operation: o, goal: rollout.Goal{Worker: o.worker.DeepCopy(), Hibernating: shoot.WantsHibernation(o.cluster)}}
}

func (o *operation) reconcile(ctx context.Context) error {
	r := o.newReconciliation()
	return steps.Run(ctx,
		r.refresh,
		r.refuseIfSealed,
		r.sealIfUnrestored,
		r.refuseIfRotationIsLost,
		r.newDelegate,
		call(o, "PreReconcileHook", delegate.PreReconcileHook.PreReconcileHook),
		r.generate,
		r.refuseIfRenamed,
		r.noteRotation,
		r.deployClasses,
		call(o, "UpdateMachineImagesStatus", delegate.WorkerDelegate.UpdateMachineImagesStatus),
		r.apply,
		r.publish,
		r.awaitMachines,
		r.cleanUp,
		r.stopMCMIfHibernating,
		call(o, "PostReconcileHook", delegate.PostReconcileHook.PostReconcileHook),
	)
}

func (r *reconciliation) generate(ctx context.Context) (err error) {
	r.goal.Wanted, err = rollout.Generate(ctx, r.delegate, r.goal.Worker)
	return err
}

func (r *reconciliation) apply(ctx context.Context) error {
	needsMCM, err := r.settleDrain(ctx)
	if err != nil {
		return err
	}
	if err := r.writeDeployments(ctx); err != nil || !needsMCM {
		return err
	}
	if err := r.startMCM(ctx); err != nil {
		return err
	}
	return r.outliveDeletions(ctx)
}

// settleDrain comes before the deployments are written, which makes Machines go.
// It also reports whether MCM will have work to do.
func (r *reconciliation) settleDrain(ctx context.Context) (needsMCM bool, err error) {
	if r.goal.Hibernating {
		live, err := r.readLive(ctx, machines.Machines)
		if err != nil {
			return false, err
		}
		return len(live.Machines) > 0, machines.SkipDrain(ctx, r.client, live.Machines)
	}
	// A hibernation may have been called off. The cache will do, because a drain
	// harms no Machine.
	seen, err := machines.Read(ctx, r.cached, r.worker.Namespace, machines.Machines, client.UnsafeDisableDeepCopy)
	if err != nil {
		return false, err
	}
	return true, machines.RestoreDrain(ctx, r.client, seen.Machines)
}

func (r *reconciliation) writeDeployments(ctx context.Context) error {
	applied, err := rollout.Apply(ctx, r.client, r.goal)
	r.written, r.unwanted = applied.Written, applied.Unwanted
	if err == nil && len(applied.Rolled) > 0 {
		r.announce(corev1.EventTypeNormal, "RollStarted", "Updating the machines of %s", prose.List(applied.Rolled))
	}
	return err
}

// outliveDeletions serves a pool that was removed and added again before its
// deployments had gone, as happens during hibernation.
func (r *reconciliation) outliveDeletions(ctx context.Context) error {
	doomed := kube.Filter(r.written, func(d *machinev1alpha1.MachineDeployment) bool { return d.DeletionTimestamp != nil })
	if len(doomed) == 0 {
		return nil
	}
	if err := r.awaitGone(ctx, among(doomed)); err != nil {
		return err
	}
	return steps.Run(ctx, r.deployClasses, r.writeDeployments)
}

func (r *reconciliation) awaitMachines(ctx context.Context) error {
	ready := func(seen *machines.Objects) (wait.Status, error) { return rollout.Ready(r.written, seen) }
	if r.goal.Hibernating {
		controller, err := mcm.StateOf(ctx, r.client, r.worker.Namespace)
		if err != nil {
			return err
		}
		ready = func(seen *machines.Objects) (wait.Status, error) { return rollout.Asleep(r.written, seen, controller) }
	}
	err := r.await(ctx, ready)
	if ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	// A pool that is done is recorded even if another made the wait fail.
	recordErr := r.recordInPlaceUpdates(ctx)
	if err == nil {
		return recordErr
	}
	return errors.Join(err, recordErr, r.restartMCMIfStuck(ctx))
}

func (r *reconciliation) restartMCMIfStuck(ctx context.Context) error {
	live, err := r.readLive(ctx, machines.Sets|machines.Deployments)
	if err != nil {
		return err
	}
	stuck := rollout.Stuck(live, r.clock.Now())
	if len(stuck) == 0 {
		return nil
	}
	r.announce(corev1.EventTypeWarning, "MCMRestarted", "Restarting machine-controller-manager, which has made no MachineSet for %s", prose.List(stuck))
	return mcm.Restart(ctx, r.client, r.worker.Namespace)
}

func (r *reconciliation) stopMCMIfHibernating(ctx context.Context) error {
	if !r.goal.Hibernating {
		return nil
	}
	if controller, err := mcm.StateOf(ctx, r.client, r.worker.Namespace); controller != mcm.Running {
		return err
	}
	// A VM whose Machine is left would run, and cost, for the whole hibernation.
	if err := r.awaitGone(ctx, func(seen *machines.Objects) *machines.Objects { return &machines.Objects{Machines: seen.Machines} }); err != nil {
		return err
	}
	return mcm.ScaleDown(ctx, r.client, r.worker.Namespace)
}
