package actuatortest

import (
	"context"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/steps"
	model "github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/internal/workers"
)

// gardenletVersion is one that hands the machine state over in the Worker.
const gardenletVersion = "v1.148.1"

// gardenlet does gardenlet's part of a move in one seed.
type gardenlet struct {
	client client.Client
	worker *extensionsv1alpha1.Worker
}

// leave takes the Worker out of the source, and returns the machine state.
// migrate is the extension's part.
func (g gardenlet) leave(ctx context.Context, migrate steps.Step) (saved *runtime.RawExtension, _ error) {
	err := steps.Run(ctx,
		func(ctx context.Context) error {
			return model.DeleteMCM(ctx, g.client, g.worker.Namespace, trialTimeout)
		},
		g.request(v1beta1constants.GardenerOperationMigrate, migrate),
		func(ctx context.Context) (err error) {
			saved, err = model.Snapshot(ctx, g.client, g.worker.Namespace)
			return err
		},
		func(ctx context.Context) error { return g.client.Delete(ctx, g.worker) },
		func(ctx context.Context) error { return model.Release(ctx, g.client, g.worker) },
	)
	return saved, err
}

// arrive restores a new Worker in the destination. restore is the extension's part.
func (g gardenlet) arrive(ctx context.Context, saved *runtime.RawExtension, restore steps.Step) error {
	return steps.Run(ctx, g.putState(saved), g.request(v1beta1constants.GardenerOperationRestore, restore), g.putState(nil))
}

// request keeps the operation annotation on the Worker until run has succeeded.
func (g gardenlet) request(operation string, run steps.Step) steps.Step {
	return func(ctx context.Context) error {
		if err := workers.Update(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, v1beta1constants.GardenerOperation, operation)
			return nil
		}); err != nil {
			return err
		}
		if err := run(ctx); err != nil {
			return err
		}
		return workers.Update(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			delete(live.Annotations, v1beta1constants.GardenerOperation)
			return nil
		})
	}
}

func (g gardenlet) putState(saved *runtime.RawExtension) steps.Step {
	return func(ctx context.Context) error {
		return workers.UpdateStatus(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			live.Status.State = saved
			return nil
		})
	}
}
