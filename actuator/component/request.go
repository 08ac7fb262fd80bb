package component

import (
	"context"
	"fmt"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/workers"
)

// deploy creates or updates the Worker with fill, and asks for the operation.
func (w *Worker) deploy(ctx context.Context, operation string, fill workers.Decision) error {
	if w.values.Namespace == "" || w.values.Name == "" {
		return fmt.Errorf("the Worker %q needs a namespace and a name: set both in its Values", w.key())
	}
	decide := func(worker *extensionsv1alpha1.Worker) error {
		annotate(worker, operation)
		return fill(worker)
	}
	return kube.OnConflict(func() error {
		worker := w.object()
		if err := w.ask(ctx, worker, decide); !apierrors.IsNotFound(err) {
			return err
		}
		if err := decide(worker); err != nil {
			return err
		}
		if err := w.client.Create(ctx, worker); err != nil {
			return fmt.Errorf("creating %s: %w", kube.Describe(worker), err)
		}
		w.remember(worker)
		return nil
	})
}

func (w *Worker) request(ctx context.Context, operation string) error {
	return w.ask(ctx, w.object(), func(live *extensionsv1alpha1.Worker) error {
		annotate(live, operation)
		return nil
	})
}

// ask writes a decision that holds a request. Waits look for it only if it was written.
func (w *Worker) ask(ctx context.Context, worker *extensionsv1alpha1.Worker, decide workers.Decision) error {
	err := workers.Update(ctx, w.client, worker, decide)
	if err == nil {
		w.remember(worker)
	}
	return err
}

func (w *Worker) remember(written *extensionsv1alpha1.Worker) {
	w.asked, w.before = requestTime(written), *written.Status.DeepCopy()
	w.before.State = nil
}

func annotate(worker *extensionsv1alpha1.Worker, operation string) {
	// The request that this one replaces may be the only sign of a pending restore.
	// Without one, the extension would take the empty namespace for the truth.
	if operation == v1beta1constants.GardenerOperationMigrate || operation == v1beta1constants.GardenerOperationReconcile {
		lifecycle.KeepPending(worker)
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerOperation, operation)
	if operation == v1beta1constants.GardenerOperationWaitForState {
		lifecycle.KeepPending(worker) // Somebody may remove the request before the state has arrived.
	}
	stamp(worker)
}

func confirmDeletion(worker *extensionsv1alpha1.Worker) {
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.ConfirmationDeletion, "true")
	if worker.DeletionTimestamp != nil || workers.Request(worker) == "" {
		// A new time has a failed deletion retried, but would repeat a pending request.
		stamp(worker)
	}
}

// stamp gives each request a time of its own, even if the clock has not advanced.
func stamp(worker *extensionsv1alpha1.Worker) {
	now := time.Now()
	if last := requestTime(worker); !now.After(last) && last.Sub(now) < time.Second {
		now = last.Add(time.Nanosecond)
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerTimestamp, now.UTC().Format(time.RFC3339Nano))
}

// requestTime is the zero time if the Worker has no valid timestamp.
func requestTime(worker *extensionsv1alpha1.Worker) time.Time {
	asked, _ := time.Parse(time.RFC3339Nano, worker.Annotations[v1beta1constants.GardenerTimestamp])
	return asked
}
