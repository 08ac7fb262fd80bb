package rollout

import (
	"context"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/steps"
)

// Applied is the outcome of [Apply].
type Applied struct {
	// Decision is the one that was written. Its Desired deployments are as the server has them now.
	Decision
	// Stepped says that it had a step of a roll that was due.
	Stepped bool
	// Rolled names the deployments whose machines now get a new template.
	Rolled []string
	// Resumed names those among them that were paused.
	Resumed []string
}

// Written returns the wanted deployments.
func (a Applied) Written() []*machinev1alpha1.MachineDeployment {
	written := make([]*machinev1alpha1.MachineDeployment, len(a.Wanted))
	for i, change := range a.Wanted {
		written[i] = change.Desired
	}
	return written
}

// Unchanged is [Apply] for deployments that need no write, and of which none is to be
// deleted or held back. It reports whether the given ones are such.
func (g Goal) Unchanged(live *machines.Objects) (Applied, bool) {
	if g.NeedsMachines(live.Deployments) {
		return Applied{}, false
	}
	decision := g.Decide(live)
	return Applied{Decision: decision}, len(decision.Removed) == 0 && !slices.ContainsFunc(decision.Wanted, Change.Needed)
}

// Apply reads the deployments from the server, decides, and writes what differs. guard
// is asked between the two, and each write is conditional on what was read.
func Apply(ctx context.Context, c client.Client, goal Goal, guard func(context.Context) error) (applied Applied, err error) {
	err = kube.OnConflict(func() error {
		live, err := goal.read(ctx, c)
		if err != nil {
			return err
		}
		applied.note(goal.Decide(live))
		needed := kube.Filter(applied.All(), Change.Needed)
		if len(needed)+len(applied.Sets) == 0 {
			return nil
		}
		if err := guard(ctx); err != nil {
			return err
		}
		// The deployments to hold back are written first, so that a crash leaves no two zones of a staged pool free to roll.
		holds := func(change Change) bool { return change.Held != "" }
		for _, changes := range [][]Change{kube.Filter(needed, holds), slices.DeleteFunc(needed, holds)} {
			if err := steps.EachInParallel(ctx, changes, func(ctx context.Context, change Change) error { return write(ctx, c, change) }); err != nil {
				return err
			}
		}
		return steps.EachInParallel(ctx, applied.Sets, func(ctx context.Context, change SetChange) error { return writeSet(ctx, c, change) })
	})
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("%w; this cluster needs machine-controller-manager's CRDs to run pools", err)
	}
	return applied, err
}

// read lists the sets and Machines only if the decision depends on them.
func (g Goal) read(ctx context.Context, r client.Reader) (*machines.Objects, error) {
	if !g.NeedsMachines(nil) {
		live, err := machines.Read(ctx, r, g.Worker.Namespace, machines.Deployments)
		if err != nil || !g.NeedsMachines(live.Deployments) {
			return live, err
		}
	}
	return machines.Read(ctx, r, g.Worker.Namespace, machines.Tree)
}

// note keeps what an earlier try has written before its conflict.
func (a *Applied) note(decision Decision) {
	a.Decision, a.Stepped = decision, a.Stepped || decision.Due()
	for _, change := range decision.Wanted {
		name := change.Desired.Name
		if HeldBy(change.Desired) != "" || slices.Contains(a.Rolled, name) || !change.Rolls() && !change.Resumes {
			continue
		}
		a.Rolled = append(a.Rolled, name)
		if change.Resumes && HeldBy(change.Current) == ByPause {
			a.Resumed = append(a.Resumed, name)
		}
	}
}

func write(ctx context.Context, c client.Writer, change Change) (err error) {
	log := logr.FromContextOrDiscard(ctx).WithValues("deployment", change.Desired.Name,
		"class", change.Desired.Spec.Template.Spec.Class.Name, "replicas", change.Desired.Spec.Replicas, "because", change.Why)
	if change.Held != "" {
		log = log.WithValues("heldBack", change.Held)
	}
	if change.Current == nil {
		log.Info("Creating MachineDeployment")
		err = c.Create(ctx, change.Desired)
	} else {
		log.Info("Updating MachineDeployment")
		err = c.Patch(ctx, change.Desired, kube.LockedPatch(change.Current))
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", kube.Describe(change.Desired), err)
	}
	return nil
}

func writeSet(ctx context.Context, c client.Writer, change SetChange) error {
	if err := c.Patch(ctx, change.Desired, kube.LockedPatch(change.Current)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("fitting %s to its deployment's replicas: %w", kube.Describe(change.Desired), err)
	}
	return nil
}

// Pause holds back the live deployments of the paused pools. It needs no delegate, so a
// pause takes effect even if nothing can be generated.
func Pause(ctx context.Context, c client.Client, controls Controls, guard func(context.Context) error) error {
	if len(controls.Paused) == 0 || shoot.WantsHibernation(controls.cluster) {
		return nil
	}
	free := func(d *machinev1alpha1.MachineDeployment) bool {
		return controls.Paused.Has(PoolOf(d)) && HeldBy(d) == "" && d.DeletionTimestamp == nil
	}
	return kube.OnConflict(func() error {
		live, err := machines.Read(ctx, c, controls.worker.Namespace, machines.Tree)
		if err != nil {
			return err
		}
		groups, _ := live.Groups()
		return steps.EachInParallel(ctx, kube.Filter(live.Deployments, free), func(ctx context.Context, d *machinev1alpha1.MachineDeployment) error {
			change := Change{Current: d, Desired: d.DeepCopy()}
			(&pool{name: PoolOf(d), wanted: []*zone{{&change, groups[d.Name]}}}).pause()
			if HeldBy(change.Desired) == "" {
				return nil
			}
			change.Desired.Annotations = labels.Merge(d.Annotations, change.Desired.Annotations) // Only the delegate's output tells whether it still shrinks.
			if err := guard(ctx); err != nil {
				return err
			}
			return write(ctx, c, change)
		})
	})
}
