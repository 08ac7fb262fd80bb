package state

import (
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/workers"
)

// FromShootState returns the named Worker's state in a ShootState, and nil if it
// has none.
//
// Gardenlet's machine-state entry is taken from the live objects, so it is
// preferred to the Worker's own entry, unless that one is sealed.
func FromShootState(shootState *gardencorev1beta1.ShootState, worker string) []byte {
	if shootState == nil {
		return nil
	}
	var own []byte
	if entry := workers.Entry(shootState, worker); entry != nil && entry.State != nil {
		own = entry.State.Raw
	}
	if _, out, err := open(own); err == nil && out.Stamp != nil && out.Stamp.Sealed {
		return own
	}
	for _, entry := range shootState.Spec.Gardener {
		if entry.Name == v1beta1constants.DataTypeMachineState && entry.Type == v1beta1constants.DataTypeMachineState && !jsonx.Blank(entry.Data.Raw) {
			return entry.Data.Raw
		}
	}
	return own
}
