package workers

import (
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/internal/jsonx"
)

// State returns the bytes of status.state.
func State(worker *extensionsv1alpha1.Worker) []byte {
	if worker.Status.State == nil {
		return nil
	}
	return worker.Status.State.Raw
}

// HasState reports whether status.state is not blank. It may be unreadable.
func HasState(worker *extensionsv1alpha1.Worker) bool {
	return !jsonx.Blank(State(worker))
}
