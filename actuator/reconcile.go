package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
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
// It refuses a Worker in the middle of a move with [state.ErrSealed], a second
// Worker in a namespace, and with [ErrWrongCluster] a Cluster that has been deleted
// or would give running pools new names. If the namespace has no machine objects and
// a [delegate.VMLister] finds VMs, it refuses with [restore.ErrMissingState]. So it
// does without a lister, if a gardenlet's Worker has had machine objects.
//
// If a roll is held back, it does the rest, and returns [ErrPaused] or
// [ErrUnaskedRoll] without calling the PostReconcileHook.
func (a *Actuator) Reconcile(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Reconcile", worker, cluster, (*operation).reconcile)
}

// reconciliation carries what one step of Reconcile leaves for a later one.
type reconciliation struct {
	*operation
	goal  rollout.Goal
	ahead *readAhead
	// generated is the delegate's output. The goal differs from it only with a refusal of the roll guard.
	generated delegate.MachineDeployments
	refusal   error
	// guarded names the deployments that had replicas when the roll guard decided on them.
	guarded []string
	// applied has the deployments as they were last written.
	applied rollout.Applied
	// classes has the classes and their secrets as they were before the first of those writes.
	classes *machines.Objects
	// unconfirmed says that the Worker has not been read again since the delegate has run.
	unconfirmed bool
	// hasLeftovers says that some of them may have to be cleaned up.
	hasLeftovers bool
	// needsMCM says that MCM has work to do.
	needsMCM bool
}

func (o *operation) newReconciliation() *reconciliation {
	// A copy, because the delegate's writes may give o.worker a newer spec on the way.
	worker := o.worker.DeepCopy()
	return &reconciliation{operation: o, goal: rollout.Goal{
		Worker: worker, Hibernating: shoot.WantsHibernation(o.cluster), Controls: rollout.ControlsOf(worker, o.cluster, o.rolls),
	}}
}

func (o *operation) reconcile(ctx context.Context) error {
	if _, err := o.ask(ctx, lifecycle.Reconcile); err != nil {
		return err
	}
	r := o.newReconciliation()
	defer r.finishReadingAhead()
	return steps.Run(ctx,
		r.noteSpecChange,
		r.applyPause,
		r.prepare(call(o, "PreReconcileHook", delegate.PreReconcileHook.PreReconcileHook), r.startReadingAhead),
		r.guardRolls,
		r.markRunning,
		r.noteCluster,
		r.deployAndReadClasses,
		r.inspectClasses,
		call(o, "UpdateMachineImagesStatus", delegate.WorkerDelegate.UpdateMachineImagesStatus),
		r.setDrainLabels,
		r.awaitAdoptedMachines,
		r.writeDeploymentsIfChanged,
		r.announceControls,
		r.emptyHalfUpdatedSets,
		r.publish,
		r.replaceTerminatingClasses,
		r.rebuildClassesIfMissing,
		r.startMCM,
		r.waitForDeletedDeployments,
		r.awaitMachines,
		r.resetPriorities,
		r.cleanUp,
		r.stopMCMIfHibernating,
		r.failIfHeldBack,
		call(o, "PostReconcileHook", delegate.PostReconcileHook.PostReconcileHook),
	)
}

// prepare is all that Reconcile does before its first write, and so what Plan does too.
func (r *reconciliation) prepare(beforeGenerate ...steps.Step) steps.Step {
	return func(ctx context.Context) error {
		return steps.Run(ctx, slices.Concat(
			[]steps.Step{r.refuseIfClusterIsLost, r.refuseIfRotationIsLost, r.newDelegate},
			beforeGenerate,
			[]steps.Step{r.generate, r.refuseUnaskedReplacement, r.refuseIfObjectsAreLost, r.refuseIfVMsRun},
		)...)
	}
}

func (r *reconciliation) generate(ctx context.Context) (err error) {
	r.generated, err = rollout.Generate(ctx, r.delegate, r.goal.Worker)
	r.goal.Wanted = r.generated
	return err
}

func (r *reconciliation) startMCM(ctx context.Context) error {
	switch {
	case !r.ahead.mcmNeedsResume:
		return nil
	case !r.needsMCM:
		return r.resumeMCM(ctx, mcm.ToStayStopped)
	case r.goal.Hibernating:
		return r.resumeMCM(ctx, mcm.ToDeleteAll)
	default:
		return r.resumeMCM(ctx, mcm.ToRun)
	}
}

// emptyHalfUpdatedSets lets a Shoot hibernate in the middle of an update in place. MCM
// does not scale such a deployment while several of its sets have replicas.
func (r *reconciliation) emptyHalfUpdatedSets(ctx context.Context) error {
	if !r.goal.Hibernating || !r.needsMCM {
		return nil
	}
	return rollout.EmptyInPlaceSets(ctx, r.client, r.worker.Namespace, r.confirm)
}

// waitForDeletedDeployments handles a pool that was removed, and added again while its
// deployments were terminating, as happens during hibernation.
func (r *reconciliation) waitForDeletedDeployments(ctx context.Context) error {
	terminating := kube.Filter(r.applied.Written(), func(d *machinev1alpha1.MachineDeployment) bool { return d.DeletionTimestamp != nil })
	if len(terminating) == 0 || !r.needsMCM {
		return nil
	}
	if err := r.awaitGone(ctx, among(terminating)); err != nil {
		return err
	}
	return steps.Run(ctx, r.deployClasses, r.writeDeployments)
}

func (r *reconciliation) awaitMachines(ctx context.Context) error {
	awaitAll := r.awaitRolls
	if r.goal.Hibernating {
		awaitAll = r.awaitHibernation
	}
	err := awaitAll(ctx)
	if ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	// A pool that is done is recorded even if another made the wait fail.
	recordErr := r.recordInPlaceUpdates(ctx)
	if err == nil {
		return recordErr
	}
	return r.withHeldBack(errors.Join(r.explain(ctx, err), recordErr))
}

func (r *reconciliation) awaitHibernation(ctx context.Context) error {
	controller, err := mcm.StateOf(ctx, r.client, r.worker.Namespace)
	if err != nil {
		return err
	}
	return r.await(ctx, func(seen *machines.Objects) (wait.Status, error) {
		return rollout.Hibernated(r.applied.Written(), seen, controller)
	})
}

func (r *reconciliation) stopMCMIfHibernating(ctx context.Context) error {
	if !r.goal.Hibernating {
		return nil
	}
	if controller, err := mcm.StateOf(ctx, r.client, r.worker.Namespace); err != nil {
		return err
	} else if controller != mcm.Running {
		return mcm.Hibernate(ctx, r.client, r.worker.Namespace, r.confirm)
	}
	// A VM whose Machine is left would run, and be billed, for the whole hibernation.
	if err := r.awaitGone(ctx, func(seen *machines.Objects) *machines.Objects { return &machines.Objects{Machines: seen.Machines} }); err != nil {
		return err
	}
	live, err := r.readLive(ctx, machines.Sets)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(live.Sets, func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Replicas > 0 }) {
		return r.stopMCMThatMayCreate(ctx)
	}
	return mcm.Hibernate(ctx, r.client, r.worker.Namespace, r.confirm)
}

// stopMCMThatMayCreate stops an MCM that has not seen the hibernation. It may be
// unable to work at all, or be creating a machine right now.
func (r *reconciliation) stopMCMThatMayCreate(ctx context.Context) error {
	if err := mcm.Stop(ctx, r.client, r.worker.Namespace, r.timeout, r.confirm); err != nil {
		return err
	}
	live, err := r.readLive(ctx, machines.Machines)
	if err != nil || len(live.Machines) == 0 {
		return err
	}
	return errors.Join(fmt.Errorf("machine-controller-manager created %s while it was stopped for the hibernation; the next retry deletes that", live.Summary()),
		mcm.Resume(ctx, r.client, r.worker.Namespace, mcm.ToDeleteAll, r.confirm))
}
