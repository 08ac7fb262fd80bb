package restore

import (
	"context"

	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/state"
)

// replay carries what one step of a replay leaves for a later one.
type replay struct {
	*restoration
	snapshot *state.Snapshot
	plan     *plan
	// live is what the seed held once MCM had stopped, with the Machines as they
	// were read back.
	live *machines.Objects
}

func (r *replay) run(ctx context.Context) error {
	return steps.Run(ctx,
		r.callHook,
		r.makePlan,
		r.markPending,
		r.stopMCM,
		r.refuseConflicts,
		// Invariant 4 is the order of the next five.
		r.createMachines,
		r.resumeDeletions,
		r.createSets,
		r.deployClasses,
		r.createDeployments,
		r.markDone,
	)
}

func (r *replay) callHook(ctx context.Context) error {
	switch hook := r.delegate.(type) {
	case delegate.PreRestoreHook:
		return metrics.Call(ctx, "PreRestoreHook", hook.PreRestoreHook)
	case delegate.PreReconcileHook:
		return metrics.Call(ctx, "PreReconcileHook", hook.PreReconcileHook)
	default:
		return nil
	}
}

func (r *replay) makePlan(ctx context.Context) error {
	wanted, err := rollout.Generate(ctx, r.delegate, r.worker)
	if err != nil {
		return err
	}
	if r.plan, err = newPlan(r.worker, r.snapshot, wanted, shoot.WantsHibernation(r.cluster)); err != nil {
		return err
	}
	r.result.LeftOut = r.plan.leftOut
	return nil
}

func (r *replay) markPending(ctx context.Context) error {
	return seal.Mark(ctx, r.client, r.worker, seal.Pending)
}

// stopMCM holds invariant 3.
func (r *replay) stopMCM(ctx context.Context) error {
	return mcm.Stop(ctx, r.client, r.worker.Namespace, r.timeout)
}

func (r *replay) refuseConflicts(ctx context.Context) (err error) {
	if r.live, err = machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree); err != nil {
		return err
	}
	return r.plan.conflicts(r.live)
}

func (r *replay) markDone(ctx context.Context) error {
	logr.FromContextOrDiscard(ctx).Info("Replayed the machine state", "machines", len(r.plan.machines), "leftOut", len(r.plan.leftOut))
	return seal.Mark(ctx, r.client, r.worker, seal.Done)
}
