package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
)

// Action is what a Reconcile would do to a deployment.
type Action string

// The actions. Where several apply, a [Change] names the one listed last.
const (
	ActionUnchanged Action = "unchanged"
	// ActionUnknown takes the place of ActionUnchanged if the delegate has a
	// [delegate.PreReconcileHook] and no [delegate.PreviewHook]. What that hook
	// does might replace the nodes.
	ActionUnknown       Action = "unknown"
	ActionUpdate        Action = "update"
	ActionScale         Action = "scale"
	ActionUpdateInPlace Action = "update in place"
	ActionRoll          Action = "roll"
	ActionCreate        Action = "create"
	ActionDelete        Action = "delete"
)

// Change is what a Reconcile would do to one MachineDeployment.
type Change struct {
	Deployment, Pool string
	Action           Action
	// Cause says why, for a person to read.
	Cause string
	// From and To are the replicas before and after.
	From, To int32
	// Removed names the Machines that would be deleted and not replaced. For a
	// scale-down it is MCM's choice as things stand now.
	Removed []string
	// Held says why a roll, an update in place, a creation or a deletion would be held
	// back: by a pause, by a staged roll, or by the roll guard. It is "" if it would not.
	Held string
}

// Plan is what a Reconcile would do.
type Plan struct {
	// Changes has one entry for each deployment: the wanted ones in the
	// delegate's order, then those to delete.
	Changes []Change
}

// Plan answers what a Reconcile of the Worker would do to its nodes. The Worker
// need not be stored. Plan writes nothing, and of the delegate it calls only
// PreviewHook, GenerateMachineDeployments and ListVMs, so it cannot see a change to a
// class that keeps its name, or foresee an error of DeployMachineClasses.
func (a *Actuator) Plan(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (*Plan, error) {
	plan := &Plan{}
	err := a.run(ctx, log, "Plan", worker.DeepCopy(), cluster, func(o *operation, ctx context.Context) error {
		o.recorder = nil // An event would be a write.
		if _, err := o.ask(ctx, lifecycle.Reconcile); client.IgnoreNotFound(err) != nil {
			return err
		}
		r := o.newReconciliation()
		foreseen := true
		preview := func(ctx context.Context) (err error) {
			foreseen, err = o.preview(ctx)
			return err
		}
		if err := r.prepare(preview)(ctx); err != nil {
			return err
		}
		live, err := r.readLive(ctx, machines.Tree)
		if err != nil {
			return err
		}
		plan.Changes = describe(r.goal, live, o.worker.Status.MachineDeployments, o.clock.Now())
		if !foreseen {
			markUnknown(plan.Changes)
		}
		return r.markRefused(ctx, plan.Changes, live)
	})
	return plan, err
}

// preview reports whether the delegate will generate what it would after its
// PreReconcileHook.
func (o *operation) preview(ctx context.Context) (foreseen bool, err error) {
	if _, previews := o.delegate.(delegate.PreviewHook); !previews {
		_, prepares := o.delegate.(delegate.PreReconcileHook)
		return !prepares, nil
	}
	err = call(o, "PreviewHook", delegate.PreviewHook.PreviewHook)(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return false, nil
	}
	return true, err
}

// markRefused marks the changes that the roll guard would refuse.
func (r *reconciliation) markRefused(ctx context.Context, changes []Change, live *machines.Objects) error {
	if len(r.goal.Guard(live, false)) == 0 {
		return nil
	}
	stored, err := workers.Find(ctx, r.client, client.ObjectKeyFromObject(r.worker))
	if err != nil {
		return err
	}
	specChanged := stored != nil && (rollout.SpecChanged(stored) || !equality.Semantic.DeepEqual(stored.Spec, r.goal.Worker.Spec))
	for _, unasked := range r.goal.Guard(live, specChanged) {
		pool := rollout.PoolOf(unasked.Deployment)
		for i, c := range changes {
			if c.Deployment == unasked.Deployment.Name || unasked.Renamed && c.Pool == pool && c.Action == ActionCreate {
				changes[i].Held = fmt.Sprintf("the roll guard refuses it, because nobody has changed pool %s: allow it with %s=%[1]s", pool, AllowRollAnnotation)
			}
		}
	}
	return nil
}

// markUnknown qualifies each change that promises to keep the nodes.
func markUnknown(changes []Change) {
	const doubt = "the provider's PreReconcileHook has no preview, and might replace the nodes"
	for i := range changes {
		switch c := &changes[i]; c.Action {
		case ActionUnchanged:
			c.Action, c.Cause = ActionUnknown, doubt
		case ActionUpdate, ActionScale:
			c.Cause += "; " + doubt
		}
	}
}

// String returns the plan as a table, and below it what is held back and the Machines to be deleted.
func (p *Plan) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEPLOYMENT\tPOOL\tACTION\tREPLICAS\tCAUSE")
	var removed, held []string
	for _, c := range p.Changes {
		replicas := fmt.Sprint(c.To)
		if c.From != c.To {
			replicas = fmt.Sprintf("%d -> %d", c.From, c.To)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.Deployment, cmp.Or(c.Pool, "-"), c.Action, replicas, cmp.Or(c.Cause, "-"))
		removed = append(removed, c.Removed...)
		if c.Held != "" {
			held = append(held, fmt.Sprintf("  %s: %s\n", c.Deployment, c.Held))
		}
	}
	_ = table.Flush() // A strings.Builder does not fail.
	if len(held) > 0 {
		fmt.Fprintf(&text, "\nHeld back:\n%s", strings.Join(held, ""))
	}
	if len(removed) > 0 {
		fmt.Fprintf(&text, "\n%s would be deleted: %s\n", prose.Count(len(removed), "machine"), prose.List(removed))
	}
	return text.String()
}
