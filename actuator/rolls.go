package actuator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
)

// writeDeploymentsIfChanged saves an ordinary Reconcile the second list.
func (r *reconciliation) writeDeploymentsIfChanged(ctx context.Context) error {
	applied, unchanged, err := r.unchangedAhead()
	if err != nil {
		return err
	}
	if unchanged {
		r.noteApplied(applied)
		return nil
	}
	return r.writeDeployments(ctx)
}

func (r *reconciliation) writeDeployments(ctx context.Context) error {
	r.ahead.mcmNeedsResume = true
	applied, err := rollout.Apply(ctx, r.client, r.goal, func(ctx context.Context) error { return steps.Run(ctx, r.guardRollsAgain, r.confirm) })
	if err == nil {
		r.noteApplied(applied)
	}
	return err
}

func (r *reconciliation) noteApplied(applied rollout.Applied) {
	r.applied = applied
	for _, d := range applied.Written() {
		if d.Status.ObservedGeneration < d.Generation {
			r.unobserved.note(d, r.clock.Now())
		}
	}
	if len(applied.Resumed) > 0 {
		r.announce(corev1.EventTypeNormal, "RollResumed", "Resuming the roll of %s", prose.List(applied.Resumed))
	}
	started := slices.DeleteFunc(slices.Clone(applied.Rolled), func(name string) bool { return slices.Contains(applied.Resumed, name) })
	if len(started) > 0 {
		r.announce(corev1.EventTypeNormal, "RollStarted", "Updating the machines of %s", prose.List(started))
	}
}

// awaitRolls waits until the deployments are ready, and writes each step of a staged
// roll when it is due. Each step has the whole timeout.
func (r *reconciliation) awaitRolls(ctx context.Context) error {
	r.goal.MayDrain = true
	for stepped := true; stepped; {
		if err := r.await(ctx, func(seen *machines.Objects) (status wait.Status, err error) {
			status, stepped, err = r.advance(ctx, seen)
			return status, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// advance returns what is pending, which is nothing if it has written a step.
func (r *reconciliation) advance(ctx context.Context, seen *machines.Objects) (_ wait.Status, stepped bool, _ error) {
	if r.goal.NeedsMachines(seen.Deployments) {
		decision := r.goal.Decide(seen)
		status, err := r.goal.Progress(decision, r.applied.Written(), seen)
		if !decision.Due() && (err != nil || status.Pending != "") {
			return status, false, err
		}
		// The cache only says when to look. A step, or the end, is decided on the server's objects.
		if err := r.writeDeployments(ctx); err != nil || r.applied.Stepped {
			return wait.Status{}, true, err
		}
	}
	status, err := r.goal.Progress(r.applied.Decision, r.applied.Written(), seen)
	if err != nil || status.Pending != "" || len(r.applied.Deletable()) == 0 {
		return status, false, err
	}
	// Deployments are deleted next, so the server must also show the others ready.
	if seen, err = r.readLive(ctx, machines.Tree); err != nil {
		return wait.Status{}, false, err
	}
	status, err = r.goal.Progress(r.applied.Decision, r.applied.Written(), seen)
	return status, false, err
}
