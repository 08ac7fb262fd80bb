package actuator

import (
	"bytes"
	"context"
	"encoding/json"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// SaveState brings the snapshot in the Worker's status up to date, if the
// extension owns the machine state. The state controller calls it when machine
// objects have changed. It writes status.state and nothing else, and after an
// error the earlier snapshot stays.
func (a *Actuator) SaveState(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "SaveState", worker, cluster, (*operation).saveState)
}

func (o *operation) saveState(ctx context.Context) error {
	before := workers.State(o.worker)
	err := state.NewActuator(o.client, state.WithOwner(o.owner), state.WithCache(o.cache())).Save(ctx, o.worker, o.cluster)
	if err == nil && !bytes.Equal(before, workers.State(o.worker)) {
		o.recordSize()
	}
	return err
}

// recordSize follows each write of a snapshot.
func (o *operation) recordSize() {
	if stored, err := json.Marshal(o.worker); err == nil {
		metrics.StateSize.Observe(float64(len(stored)) / state.MaxSize)
	}
}
