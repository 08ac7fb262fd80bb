// Package adapter runs a workerkit actuator under Gardener's Worker controller.
// Copy this file into your extension.
package adapter

import (
	"context"
	"errors"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/controllerutils/reconciler"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
)

// New returns a as an actuator for Gardener's worker.Add. c is the manager's client.
func New(c client.Client, a controller.Actuator) worker.Actuator {
	return adapter{client: c, actuator: a}
}

type adapter struct {
	client   client.Client
	actuator controller.Actuator
}

func (a adapter) Reconcile(ctx context.Context, log logr.Logger, w *extensionsv1alpha1.Worker, c *extensionscontroller.Cluster) error {
	return a.translate(ctx, w, a.actuator.Reconcile(ctx, log, w, (*delegate.Cluster)(c)))
}

func (a adapter) Delete(ctx context.Context, log logr.Logger, w *extensionsv1alpha1.Worker, c *extensionscontroller.Cluster) error {
	return a.translate(ctx, w, a.actuator.Delete(ctx, log, w, (*delegate.Cluster)(c)))
}

func (a adapter) ForceDelete(ctx context.Context, log logr.Logger, w *extensionsv1alpha1.Worker, c *extensionscontroller.Cluster) error {
	return a.translate(ctx, w, a.actuator.ForceDelete(ctx, log, w, (*delegate.Cluster)(c)))
}

func (a adapter) Migrate(ctx context.Context, log logr.Logger, w *extensionsv1alpha1.Worker, c *extensionscontroller.Cluster) error {
	return a.translate(ctx, w, a.actuator.Migrate(ctx, log, w, (*delegate.Cluster)(c)))
}

func (a adapter) Restore(ctx context.Context, log logr.Logger, w *extensionsv1alpha1.Worker, c *extensionscontroller.Cluster) error {
	return a.translate(ctx, w, a.actuator.Restore(ctx, log, w, (*delegate.Cluster)(c)))
}

// translate puts an error's codes and delay where Gardener's reconciler looks.
func (a adapter) translate(ctx context.Context, w *extensionsv1alpha1.Worker, err error) error {
	delay, codes := delegate.RetryDelay(err), delegate.Codes(err)
	if requeue, ok := errors.AsType[*reconciler.RequeueAfterError](err); ok {
		delay, codes = max(delay, requeue.RequeueAfter), delegate.Codes(errors.Join(err, requeue.Cause))
	}
	err = delegate.WithCodes(err, codes...)
	if delay <= 0 {
		return err
	}
	if len(codes) > 0 {
		// Gardener honours a RequeueAfterError only as the outermost error, and
		// cannot unwrap it to find codes. So they are written here. Its own merge
		// patch follows, and leaves them alone if w does not have them.
		coded := w.DeepCopy()
		coded.Status.LastError = &gardencorev1beta1.LastError{Description: err.Error(), Codes: codes}
		if patchErr := a.client.Status().Patch(ctx, coded, client.MergeFrom(w)); patchErr != nil {
			return errors.Join(err, patchErr)
		}
		w.Status.LastError = nil
	}
	return &reconciler.RequeueAfterError{Cause: err, RequeueAfter: delay}
}
