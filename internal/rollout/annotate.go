package rollout

import (
	"context"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

const unwantedAnnotation = prefix + "unwanted"

// MarkUnwanted comes before deployments are deleted. A newer Reconcile that wants one back
// removes the annotation, and so fails a late delete that names the earlier version.
func MarkUnwanted(ctx context.Context, c client.Client, namespace string, names []string, guard func(context.Context) error) error {
	return annotateAll(ctx, c, namespace, guard, func(d *machinev1alpha1.MachineDeployment) {
		if slices.Contains(names, d.Name) && d.DeletionTimestamp == nil {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, unwantedAnnotation, "true")
		}
	})
}

// UnmarkDeleted removes that annotation from the terminating deployments, which may stay for a whole hibernation.
func UnmarkDeleted(ctx context.Context, c client.Client, namespace string, guard func(context.Context) error) error {
	return annotateAll(ctx, c, namespace, guard, func(d *machinev1alpha1.MachineDeployment) {
		if d.DeletionTimestamp != nil {
			delete(d.Annotations, unwantedAnnotation)
		}
	})
}

// RecordControls gives each deployment the copies of the Worker's control annotations.
func RecordControls(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, guard func(context.Context) error) error {
	return annotateAll(ctx, c, worker.Namespace, guard, func(d *machinev1alpha1.MachineDeployment) { copyControls(worker, d) })
}

// annotateAll writes the deployments whose annotations the function changes. It asks guard as [Apply] does.
func annotateAll(ctx context.Context, c client.Client, namespace string, guard func(context.Context) error, annotate func(*machinev1alpha1.MachineDeployment)) error {
	return kube.OnConflict(func() error {
		live, err := machines.Read(ctx, c, namespace, machines.Deployments)
		if err != nil {
			return err
		}
		var changes []Change
		for _, d := range live.Deployments {
			change := Change{Current: d, Desired: d.DeepCopy()}
			annotate(change.Desired)
			if change.Needed() {
				changes = append(changes, change)
			}
		}
		if len(changes) == 0 {
			return nil
		}
		if err := guard(ctx); err != nil {
			return err
		}
		return steps.EachInParallel(ctx, changes, func(ctx context.Context, change Change) error {
			if err := c.Patch(ctx, change.Desired, kube.LockedPatch(change.Current)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("annotating %s: %w", kube.Describe(change.Desired), err)
			}
			return nil
		})
	})
}
