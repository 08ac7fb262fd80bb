package machines

import (
	"cmp"
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/steps"
)

// forcedAnnotation tells the label that SkipDrain has set from an operator's.
const forcedAnnotation = "workerkit.github.io/skip-drain"

// SkipsDrain reports whether the Machine has the label of [SkipDrain].
func SkipsDrain(m *machinev1alpha1.Machine) bool { return m.Labels[ForceDeletionLabel] == "True" }

// SkipDrain labels Machines so that MCM deletes them without draining their
// nodes. When all nodes go, no disruption budget could ever be met.
func SkipDrain(ctx context.Context, c client.Writer, all []*machinev1alpha1.Machine) error {
	unlabelled := kube.Filter(all, func(m *machinev1alpha1.Machine) bool { return !SkipsDrain(m) })
	return relabel(ctx, c, unlabelled, "labelling %s for deletion without a drain: %w", func(m *metav1.ObjectMeta) {
		metav1.SetMetaDataLabel(m, ForceDeletionLabel, "True")
		metav1.SetMetaDataAnnotation(m, forcedAnnotation, "true")
	})
}

// RestoreDrain undoes SkipDrain for the Machines that were not deleted after all. guard is asked before any write.
func RestoreDrain(ctx context.Context, c client.Writer, all []*machinev1alpha1.Machine, guard func(context.Context) error) error {
	spared := kube.Filter(all, func(m *machinev1alpha1.Machine) bool {
		return m.Annotations[forcedAnnotation] != "" && m.DeletionTimestamp == nil
	})
	if len(spared) == 0 {
		return nil
	}
	if err := guard(ctx); err != nil {
		return err
	}
	return relabel(ctx, c, spared, "removing the force-deletion label from %s: %w", func(m *metav1.ObjectMeta) {
		delete(m.Labels, ForceDeletionLabel)
		delete(m.Annotations, forcedAnnotation)
	})
}

// LowerPriority has a scale-down delete these Machines before the others, but after the autoscaler's picks.
func LowerPriority(ctx context.Context, c client.Writer, all []*machinev1alpha1.Machine) error {
	ordinary := kube.Filter(all, func(m *machinev1alpha1.Machine) bool {
		return cmp.Or(m.Annotations[PriorityAnnotation], "3") == "3"
	})
	return relabel(ctx, c, ordinary, "lowering the priority of %s: %w", func(m *metav1.ObjectMeta) {
		metav1.SetMetaDataAnnotation(m, PriorityAnnotation, "2")
	})
}

// HasLowerPriority reports whether a Machine has the priority that [LowerPriority] gives.
func HasLowerPriority(machine *machinev1alpha1.Machine) bool {
	return machine.Annotations[PriorityAnnotation] == "2"
}

// ResetPriority undoes [LowerPriority].
func ResetPriority(ctx context.Context, c client.Writer, lowered []*machinev1alpha1.Machine) error {
	return steps.EachInParallel(ctx, lowered, func(ctx context.Context, machine *machinev1alpha1.Machine) error {
		changed := machine.DeepCopy()
		changed.Annotations[PriorityAnnotation] = "3"
		// The autoscaler may have picked it since.
		if err := c.Patch(ctx, changed, kube.LockedPatch(machine)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("resetting the priority of %s: %w", kube.Describe(machine), err)
		}
		return nil
	})
}

func relabel(ctx context.Context, c client.Writer, all []*machinev1alpha1.Machine, failure string, change func(*metav1.ObjectMeta)) error {
	return steps.EachInParallel(ctx, all, func(ctx context.Context, machine *machinev1alpha1.Machine) error {
		changed := machine.DeepCopy()
		change(&changed.ObjectMeta)
		if err := c.Patch(ctx, changed, client.MergeFrom(machine)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf(failure, kube.Describe(machine), err)
		}
		return nil
	})
}
