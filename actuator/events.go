package actuator

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// refusals are the errors by which the SDK declines to put VMs at risk.
var refusals = []error{
	state.ErrSealed, state.ErrUnreadable, state.ErrTooLarge, migrate.ErrUnsaved, ErrWrongCluster, workers.ErrSecondWorker,
	restore.ErrMissingState, restore.ErrConflict, restore.ErrUnwanted, delegate.ErrInvalidOutput, ErrUnaskedRoll,
}

// announce writes one log line and one event on the Worker.
func (o *operation) announce(eventType, reason, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	o.log.Info(note, "event", reason)
	kube.Emit(o.recorder, o.worker, eventType, reason, o.name, note)
}

func (o *operation) announceRefusal(err error) {
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		o.announce(corev1.EventTypeWarning, "Refused", "%v", err)
	}
}

func countMachines(objects []state.Object) int {
	return len(kube.Filter(objects, func(object state.Object) bool { return object.Kind == "Machine" }))
}
