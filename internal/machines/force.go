package machines

import (
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/parallel"
)

// SkipDrain labels Machines so that MCM deletes them without draining their
// nodes. When all nodes go, no disruption budget could ever be met.
func SkipDrain(ctx context.Context, c client.Writer, all []*machinev1alpha1.Machine) error {
	return parallel.Each(ctx, all, func(ctx context.Context, machine *machinev1alpha1.Machine) error {
		if machine.Labels[ForceDeletionLabel] == "True" {
			return nil
		}
		labelled := machine.DeepCopy()
		metav1.SetMetaDataLabel(&labelled.ObjectMeta, ForceDeletionLabel, "True")
		if err := c.Patch(ctx, labelled, client.MergeFrom(machine)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("labelling %s for deletion without a drain: %w", kube.Describe(machine), err)
		}
		return nil
	})
}
