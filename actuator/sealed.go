package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// refuseIfSealed holds invariant 2. With classes and no Machines, MCM would
// delete the VMs that are on their way to or from this seed.
func (o *operation) refuseIfSealed(context.Context) error {
	leaving := workers.Unfinished(o.worker, gardencorev1beta1.LastOperationTypeMigrate) || workers.Migrated(o.worker) && !seal.Replayed(o.worker)
	if leaving || seal.Sealed(o.worker) {
		return o.errSealed()
	}
	return nil
}

// refuseIfUnrestored finds a pending restore whose request was lost: the Worker has
// never run here, and its state names VMs of which the seed knows nothing.
func (o *operation) refuseIfUnrestored(ctx context.Context) error {
	if o.worker.Status.MachineDeploymentsLastUpdateTime != nil || seal.Replayed(o.worker) {
		return nil
	}
	if saved, err := state.Decode(workers.State(o.worker)); err == nil && len(saved.Machines()) == 0 {
		return nil
	}
	if live, err := o.readLive(ctx, machines.Deployments); err != nil || len(live.Deployments) > 0 {
		return err
	}
	return o.errSealed()
}

// sealIfUnrestored is refuseIfUnrestored with a note that keeps the state from
// being overwritten.
func (o *operation) sealIfUnrestored(ctx context.Context) error {
	err := o.refuseIfUnrestored(ctx)
	if errors.Is(err, state.ErrSealed) {
		return cmp.Or(seal.Mark(ctx, o.client, o.worker, seal.Pending), err)
	}
	return err
}

func (o *operation) errSealed() error {
	return fmt.Errorf("%w: %s is being moved; restore it in the one seed where its machines are to run", state.ErrSealed, kube.Describe(o.worker))
}
