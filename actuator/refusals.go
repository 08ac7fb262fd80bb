package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// ErrNoCluster means that an operation lacks the Worker's Cluster, and that a
// guess could cost nodes. Migrate cannot tell who owns the machine state, or
// Reconcile would name or hash a running pool otherwise than before.
var ErrNoCluster = errors.New("the Cluster is missing")

// refuseIfSealed holds invariant 2. With classes and no Machines, MCM would
// delete the VMs that are on their way to or from this seed.
func (o *operation) refuseIfSealed(context.Context) error {
	leaving := workers.Unfinished(o.worker, gardencorev1beta1.LastOperationTypeMigrate) || workers.Migrated(o.worker) && !seal.Replayed(o.worker)
	if leaving || seal.Sealed(o.worker) {
		return fmt.Errorf("%w: %s is being moved; restore it in the one seed where its machines are to run", state.ErrSealed, kube.Describe(o.worker))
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
	// The note keeps the state from being overwritten.
	return cmp.Or(seal.Mark(ctx, o.client, o.worker, seal.Pending), o.refuseIfSealed(ctx))
}

// refuseIfClusterIsLost covers the two inputs of a class's name that only the
// Cluster has: the technical ID, and the times of credential rotations.
func (r *reconciliation) refuseIfClusterIsLost(context.Context) error {
	var harm string
	if shoot.Of(r.cluster).Status.TechnicalID == "" {
		harm = renamed(r.worker, r.goal.Wanted)
	}
	if harm == "" && (r.cluster == nil || r.cluster.Shoot == nil) {
		harm = rehashed(r.worker)
	}
	if harm == "" {
		return nil
	}
	return fmt.Errorf("%w for %s, and without it %s; create Cluster %s with the Shoot and its status",
		ErrNoCluster, kube.Describe(r.worker), harm, r.worker.Namespace)
}

// renamed finds a published deployment that is wanted again, with the namespace
// in place of its prefix.
func renamed(worker *extensionsv1alpha1.Worker, wanted delegate.MachineDeployments) string {
	for _, old := range worker.Status.MachineDeployments {
		if strings.HasPrefix(old.Name, worker.Namespace+"-") ||
			slices.ContainsFunc(wanted, func(d delegate.MachineDeployment) bool { return d.Name == old.Name }) {
			continue
		}
		for _, d := range wanted {
			if rest, found := strings.CutPrefix(d.Name, worker.Namespace+"-"); found && strings.HasSuffix(old.Name, "-"+rest) {
				return fmt.Sprintf("deployment %s would be replaced by %s", old.Name, d.Name)
			}
		}
	}
	return ""
}

// rehashed finds an in-place pool whose digest would change. A change of the pool
// cannot be told from a rotation that is no longer seen.
func rehashed(worker *extensionsv1alpha1.Worker) string {
	for _, pool := range kube.Filter(worker.Spec.Pools, helper.UpdatesInPlace) {
		recorded, known := recordedDigests(worker)[pool.Name]
		if digest, err := poolhash.InPlaceDigest(pool, nil); known && err == nil && digest != recorded {
			return fmt.Sprintf("every node of pool %q would be updated", pool.Name)
		}
	}
	return ""
}
