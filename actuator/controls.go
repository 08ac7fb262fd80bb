package actuator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
)

// The annotations that control rolls. Each takes pool names, separated by commas, or "*".
// They are read from the Worker and from the Cluster's Shoot. One on the Worker wins,
// even if it is empty. docs/rolls.md describes them for the Shoot's owner.
const (
	// PauseRollsAnnotation keeps any further machine of a pool from being replaced or
	// updated. Scaling, health replacement, hibernation and deletion go on.
	PauseRollsAnnotation = rollout.PauseAnnotation
	// StagedRollsAnnotation makes maxSurge and maxUnavailable hold for a pool as a whole.
	// Its zones take turns, and a pool or zone that is removed is drained in steps.
	StagedRollsAnnotation = rollout.StagedAnnotation
	// AllowRollAnnotation lets a roll pass that [WithRollGuard] refuses.
	AllowRollAnnotation = rollout.AllowAnnotation
)

var (
	// ErrPaused means that a Reconcile has done all but what [PauseRollsAnnotation] holds
	// back. It is an error, because gardenlet takes a ready Worker as proof that the nodes
	// have rolled. A retry changes nothing until the annotation does.
	ErrPaused = rollout.ErrPaused
	// ErrUnaskedRoll is the refusal of [WithRollGuard].
	ErrUnaskedRoll = rollout.ErrUnaskedRoll
)

// noteSpecChange comes before anything that can fail. After a failure, the Worker's
// status no longer shows that its spec is new.
func (r *reconciliation) noteSpecChange(ctx context.Context) error {
	if !r.rolls.Guard || !rollout.SpecChanged(r.worker) {
		return nil
	}
	return rollout.MarkChanged(ctx, r.client, r.worker.Namespace)
}

// applyPause comes before the delegate is called, because a broken provider must not delay it.
func (r *reconciliation) applyPause(ctx context.Context) error {
	return rollout.Pause(ctx, r.client, r.goal.Controls, r.confirm)
}

// guardRolls refuses before any write if nothing else is to be done. Otherwise it keeps the
// refused deployments as they are, so that they delay no other pool's roll and no scaling.
func (r *reconciliation) guardRolls(ctx context.Context) error {
	if !r.rolls.Guard {
		return nil
	}
	if _, unchanged, err := r.unchangedAhead(); err != nil || unchanged {
		return err
	}
	refusals, live, err := r.findUnaskedRolls(ctx)
	if live == nil {
		return err
	}
	r.guarded = kube.Names(kube.Filter(live.Deployments, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas > 0 }))
	if len(refusals) == 0 {
		return nil
	}
	r.refusal = refusals.Err(r.worker)
	r.goal.Wanted, r.goal.Kept = r.goal.Without(refusals, live.Deployments), refusals
	if r.goal.HasWork(live) || r.boundsChange() {
		return nil
	}
	return r.refusal
}

// guardRollsAgain comes between the read and the conditional write or delete of the deployments. The
// autoscaler may have given machines to one that had none, and so was free to change. The others are
// not judged again, because this Reconcile's own writes can hide that a release is being taken back.
func (r *reconciliation) guardRollsAgain(ctx context.Context) error {
	if !r.rolls.Guard {
		return nil
	}
	refusals, _, err := r.findUnaskedRolls(ctx)
	refusals = kube.Filter(refusals, func(u rollout.Unasked) bool { return u.Cause != "" && !slices.Contains(r.guarded, u.Deployment.Name) })
	if len(refusals) == 0 {
		return err
	}
	// No ErrUnaskedRoll, which is not retried: the other pools still need their writes.
	return fmt.Errorf("the deployments of pool %s of %s changed during the Reconcile; the next retry checks again whether their roll was asked for",
		prose.List(refusals.Pools()), kube.Describe(r.worker))
}

// findUnaskedRolls lists the sets and Machines only if the deployments show such a roll.
func (r *reconciliation) findUnaskedRolls(ctx context.Context) (rollout.Refusals, *machines.Objects, error) {
	live, err := r.readLive(ctx, machines.Deployments)
	if err != nil || len(r.goal.Guard(live, false)) == 0 {
		return nil, nil, err
	}
	if live, err = r.readLive(ctx, machines.Tree); err != nil {
		return nil, nil, err
	}
	return r.goal.Guard(live, false), live, nil
}

// boundsChange reports whether the autoscaler has yet to get a changed minimum, maximum or priority.
func (r *reconciliation) boundsChange() bool {
	return slices.ContainsFunc(published(r.goal.Wanted), func(after extensionsv1alpha1.MachineDeployment) bool {
		return boundsChange(r.worker.Status.MachineDeployments, after) != ""
	})
}

// announceControls emits the events about the roll annotations. It comes before the wait, which may be long.
func (r *reconciliation) announceControls(context.Context) error {
	controls := r.goal.Controls
	for _, key := range rollout.ControlAnnotations {
		if unknown := controls.Unknown(key, r.applied.Removed); len(unknown) > 0 {
			r.announce(corev1.EventTypeWarning, "UnknownPool", "The %s's annotation %s names %q, and the Worker has no such pool: give pool names, separated by commas, or *",
				controls.Source(key), key, strings.Join(unknown, ", "))
		}
	}
	if note := r.goal.PauseNote(r.applied.Decision); note != "" {
		r.announce(corev1.EventTypeNormal, "RollPaused", "The roll is paused: %s", note)
	}
	return nil
}

// failIfHeldBack keeps a roll that is held back from being reported as done.
func (r *reconciliation) failIfHeldBack(context.Context) error {
	note := r.goal.PauseNote(r.applied.Decision)
	if note == "" {
		return r.refusal
	}
	return errors.Join(r.refusal, fmt.Errorf("%w: %s", ErrPaused, note))
}

// withHeldBack adds what is held back to the error of a wait. The result is no
// [ErrPaused], because a retry can help.
func (r *reconciliation) withHeldBack(failure error) error {
	if note := r.goal.PauseNote(r.applied.Decision); note != "" {
		failure = errors.Join(failure, errors.New("besides, "+note))
	}
	return errors.Join(failure, r.refusal)
}

// recordControls comes before a snapshot for a move. No Reconcile may have followed
// the last change of the Worker's annotations.
func (o *operation) recordControls(ctx context.Context) error {
	return rollout.RecordControls(ctx, o.client, o.worker, o.confirm)
}
