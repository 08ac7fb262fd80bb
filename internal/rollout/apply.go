package rollout

import (
	"context"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
)

// Applied is the outcome of [Apply].
type Applied struct {
	// Written are the wanted deployments as written, and Unwanted the others as read.
	Written, Unwanted []*machinev1alpha1.MachineDeployment
	// Rolled names the deployments whose machines now get a new template.
	Rolled []string
}

// Apply reads the deployments from the server, plans, and writes what differs. guard
// is asked between the two, and each write is conditional on what was read.
func Apply(ctx context.Context, c client.Client, goal Goal, guard func(context.Context) error) (applied Applied, err error) {
	err = kube.OnConflict(func() error {
		existing, err := machines.Read(ctx, c, goal.Worker.Namespace, machines.Deployments)
		if err != nil {
			return err
		}
		changes := goal.Plan(existing.Deployments)
		applied.Written, applied.Unwanted = nil, goal.Unwanted(existing.Deployments)
		for _, change := range changes {
			if applied.Written = append(applied.Written, change.Desired); change.Rolls() && !slices.Contains(applied.Rolled, change.Desired.Name) {
				applied.Rolled = append(applied.Rolled, change.Desired.Name)
			}
		}
		needed := kube.Filter(changes, Change.Needed)
		if len(needed) == 0 {
			return nil
		}
		if err := guard(ctx); err != nil {
			return err
		}
		return parallel.Each(ctx, needed, func(ctx context.Context, change Change) error {
			if err := write(ctx, c, change); err != nil {
				return fmt.Errorf("writing %s: %w", kube.Describe(change.Desired), err)
			}
			return nil
		})
	})
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("%w; this cluster needs machine-controller-manager's CRDs to run pools", err)
	}
	return applied, err
}

func write(ctx context.Context, c client.Writer, change Change) error {
	log := logr.FromContextOrDiscard(ctx).WithValues("deployment", change.Desired.Name,
		"class", change.Desired.Spec.Template.Spec.Class.Name, "replicas", change.Desired.Spec.Replicas, "because", change.Why)
	if change.Current == nil {
		log.Info("Creating MachineDeployment")
		return c.Create(ctx, change.Desired)
	}
	log.Info("Updating MachineDeployment")
	return c.Patch(ctx, change.Desired, kube.LockedPatch(change.Current))
}
