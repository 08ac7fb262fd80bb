package rollout

import (
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
)

// Apply reads the deployments from the server, plans, and writes what differs.
// It returns the wanted deployments as written, and the others as read.
func Apply(ctx context.Context, c client.Client, goal Goal) (written, unwanted []*machinev1alpha1.MachineDeployment, err error) {
	err = kube.OnConflict(func() error {
		existing, err := machines.Read(ctx, c, goal.Worker.Namespace, machines.Deployments)
		if err != nil {
			return err
		}
		changes := goal.Plan(existing.Deployments)
		written, unwanted = nil, goal.Unwanted(existing.Deployments)
		for _, change := range changes {
			written = append(written, change.Desired)
		}
		return parallel.Each(ctx, kube.Filter(changes, Change.Needed), func(ctx context.Context, change Change) error {
			if err := write(ctx, c, change); err != nil {
				return fmt.Errorf("writing %s: %w", kube.Describe(change.Desired), err)
			}
			return nil
		})
	})
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("%w; this cluster needs machine-controller-manager's CRDs to run pools", err)
	}
	return written, unwanted, err
}

func write(ctx context.Context, c client.Writer, change Change) error {
	log := logr.FromContextOrDiscard(ctx).WithValues("deployment", change.Desired.Name,
		"class", change.Desired.Spec.Template.Spec.Class.Name, "replicas", change.Desired.Spec.Replicas, "because", change.Why)
	if change.Current == nil {
		log.Info("Creating MachineDeployment")
		return c.Create(ctx, change.Desired)
	}
	log.Info("Updating MachineDeployment")
	if change.Current.Spec.Replicas == change.Desired.Spec.Replicas {
		return c.Patch(ctx, change.Desired, client.MergeFrom(change.Current))
	}
	// The new count was derived from the old, which the autoscaler may have changed.
	return c.Patch(ctx, change.Desired, kube.LockedPatch(change.Current))
}
