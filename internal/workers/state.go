package workers

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/jsonx"
)

// State returns the bytes of status.state.
func State(worker *extensionsv1alpha1.Worker) []byte {
	if worker.Status.State == nil {
		return nil
	}
	return worker.Status.State.Raw
}

// HasState reports whether status.state says anything, be it unreadable.
func HasState(worker *extensionsv1alpha1.Worker) bool {
	return !jsonx.Blank(State(worker))
}

// PutState stores encoded under the resourceVersion of seen, which is the Worker
// as it was when the caller checked it. It returns the Worker as it is stored then.
func PutState(ctx context.Context, c client.Client, worker, seen *extensionsv1alpha1.Worker, encoded []byte) (*extensionsv1alpha1.Worker, error) {
	changed := seen.DeepCopy()
	changed.Status.State = &runtime.RawExtension{Raw: encoded}
	err := write(worker, seen, changed, toStatus(ctx, c))
	return changed.DeepCopy(), err
}
