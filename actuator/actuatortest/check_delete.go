package actuatortest

import (
	"cmp"
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

const workerFinalizer = "extensions.gardener.cloud/worker"

func (s *suite) deleteCases() []checkCase {
	deleting := func(start func(context.Context, ...func(*extensionsv1alpha1.WorkerPool)) (*trial, error)) func(context.Context) error {
		return func(ctx context.Context) error {
			t, err := start(ctx)
			if err != nil {
				return err
			}
			return t.delete(ctx)
		}
	}
	return []checkCase{
		{"running", deleting(s.running)},
		{"never reconciled", deleting(s.newTrial)},
		{"forced, extension-owned", func(ctx context.Context) error { return s.checkForceDelete(ctx, state.OwnerExtension) }},
		{"forced, gardenlet-owned", func(ctx context.Context) error { return s.checkForceDelete(ctx, state.OwnerGardenlet) }},
	}
}

// markDeleted gives the Worker and the Shoot a deletion timestamp. The finalizer
// keeps the Worker readable, as the controller's does.
func (t *trial) markDeleted(ctx context.Context) error {
	if err := workers.Update(ctx, t.client, t.worker, func(live *extensionsv1alpha1.Worker) error {
		controllerutil.AddFinalizer(live, workerFinalizer)
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, v1beta1constants.ConfirmationDeletion, "true")
		return nil
	}); err != nil {
		return err
	}
	if err := t.client.Delete(ctx, t.worker.DeepCopy()); err != nil {
		return err
	}
	live, err := workers.Get(ctx, t.client, client.ObjectKeyFromObject(t.worker))
	if err != nil {
		return err
	}
	t.worker = live
	t.cluster.Shoot = cmp.Or(t.cluster.Shoot, &gardencorev1beta1.Shoot{})
	t.cluster.Shoot.DeletionTimestamp = live.DeletionTimestamp.DeepCopy()
	return nil
}

func (t *trial) delete(ctx context.Context) error {
	if err := t.markDeleted(ctx); err != nil {
		return err
	}
	for _, attempt := range []string{"Delete", "a repeated Delete"} {
		if err := t.run(ctx, t.client, (*actuator.Actuator).Delete); err != nil {
			return finding("let DeployMachineClasses work without an earlier GenerateMachineDeployments, and the delete hooks when what they delete does not exist",
				"%s failed: %w", attempt, err)
		}
		left, err := t.objects(ctx)
		if err != nil {
			return err
		}
		if vms := t.cloud.VMs(); len(vms) > 0 || left.Summary() != "" {
			return finding("create no machine object in a delete hook", "%s left %d VMs and these objects: %s", attempt, len(vms), left.Summary())
		}
		for _, cloud := range t.cloudChecks {
			if err := cloud.check(ctx); err != nil {
				return finding("delete the Worker's cloud resources, and no others, in PostDeleteHook; a move loses providerStatus, so find them by name or tag",
					"after %s, the cloud check failed: %w", attempt, err)
			}
		}
	}
	return nil
}

func (s *suite) checkForceDelete(ctx context.Context, owner state.Owner) error {
	t, err := s.runningUnder(ctx, owner)
	if err != nil {
		return err
	}
	if err := t.markDeleted(ctx); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&t.cluster.Shoot.ObjectMeta, v1beta1constants.AnnotationConfirmationForceDeletion, "true")
	const remedy = "let ForceDeleteHook be repeated, and keep it away from the cloud and the machine objects"
	forceDelete := func(ctx context.Context) error {
		before := t.cloud.Ledger()
		for _, attempt := range []string{"ForceDelete", "a repeated ForceDelete"} {
			if err := t.run(ctx, t.client, (*actuator.Actuator).ForceDelete); err != nil {
				return finding(remedy, "%s failed: %w", attempt, err)
			}
		}
		if lost := t.cloud.Ledger().Since(before).Deleted; len(lost) > 0 {
			return finding(remedy, "ForceDelete deleted %s", prose.Count(len(lost), "VM"))
		}
		return nil
	}
	if owner == state.OwnerGardenlet {
		return t.requireObjectsKept(ctx, "ForceDelete", remedy, forceDelete)
	}
	return forceDelete(ctx)
}
