// Package seal decides, for every package, whether a Worker is sealed: whether
// its stored state, and not the seed's machine objects, is the truth about its
// VMs.
package seal

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/workers"
)

// The replay annotation says how far the replay of a snapshot has come here.
const (
	Annotation = "workerkit.github.io/replay"
	// Pending keeps an unfinished restore known when the next request has
	// replaced the operation annotation and the last operation.
	Pending = "pending"
	// Done is the marker: every saved Machine was read back in this seed.
	Done = "done"
)

// Stamp is what workerkit adds to the state that it writes.
type Stamp struct {
	Sealed  bool `json:"sealed,omitempty"`
	Version int  `json:"version"`
}

// Sealed reports whether the Worker's state must not be overwritten, and its
// machine objects not be acted on.
func Sealed(worker *extensionsv1alpha1.Worker) bool {
	return !Replayed(worker) && (restorePending(worker) || OnState(worker))
}

// Leaving reports whether Migrate has sealed the Worker, so that a release may
// have begun.
func Leaving(worker *extensionsv1alpha1.Worker) bool {
	return !Replayed(worker) && !restorePending(worker) && OnState(worker)
}

// Replayed reports whether the Worker has the marker.
func Replayed(worker *extensionsv1alpha1.Worker) bool {
	return worker.Annotations[Annotation] == Done
}

// OnState reports whether the Worker's state carries the seal.
func OnState(worker *extensionsv1alpha1.Worker) bool {
	var envelope struct {
		Stamp Stamp `json:"workerkit"`
	}
	return jsonv2.Unmarshal(workers.State(worker), &envelope) == nil && envelope.Stamp.Sealed
}

func restorePending(worker *extensionsv1alpha1.Worker) bool {
	return workers.Request(worker) == v1beta1constants.GardenerOperationWaitForState ||
		workers.Request(worker) == v1beta1constants.GardenerOperationRestore ||
		workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore) ||
		worker.Annotations[Annotation] == Pending
}

// KeepPending notes a pending restore on the Worker, before a write removes the
// request or the last operation that shows it. It reports whether it had to.
func KeepPending(worker *extensionsv1alpha1.Worker) bool {
	if worker.Annotations[Annotation] != "" || !restorePending(worker) {
		return false
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, Annotation, Pending)
	return true
}

// Mark sets the replay annotation, or removes it if progress is "".
func Mark(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, progress string) error {
	return workers.Update(ctx, c, worker, func(live *extensionsv1alpha1.Worker) error {
		if progress == Done {
			// Left in place, it would give up VMs in every later move.
			delete(live.Annotations, workers.AbandonAnnotation)
		}
		if delete(live.Annotations, Annotation); progress != "" {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, Annotation, progress)
		}
		return nil
	})
}
