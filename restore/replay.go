package restore

import (
	"context"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/release"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/state"
)

// replay carries what one step of a replay leaves for a later one.
type replay struct {
	*restoration
	// retry says that an earlier attempt has begun to write.
	retry bool
	// served says that the seed's own objects have taken the snapshot's place.
	served   bool
	snapshot *state.Snapshot
	origin   lifecycle.Origin
	// savedIDs has the provider IDs by Machine, as the snapshot had them before the cloud's list corrected it.
	savedIDs map[string]string
	// annotated says that the snapshot has what Migrate writes on the sets. Gardenlet's periodic one does not.
	annotated bool
	// wanted differs from generated in the classes that the roll guard keeps.
	generated, wanted delegate.MachineDeployments
	kept              rollout.Refusals
	// grown names the deployments whose replicas were raised for adopted VMs.
	grown sets.Set[string]
	plan  *plan
	// live is what the seed held once MCM had stopped, with the Machines as they
	// were read back.
	live *machines.Objects
}

func (r *replay) run(ctx context.Context) error {
	return steps.Run(ctx,
		r.requireList,
		r.loadSnapshot,
		r.restoreControls,
		r.callHook,
		r.generate,
		r.guardRolls,
		r.compareWithCloud,
		r.makePlan,
		r.markReplaying,
		r.stopMCM,
		r.readLive,
		r.releaseStaleObjects,
		r.releaseEarlierAttempt,
		r.refuseConflicts,
		r.releaseEarlyClasses,
		r.discardEmptyMachines,
		// Invariant 4 is the order of the rest.
		r.createMachines,
		r.resumeDeletions,
		r.growDeployments,
		r.resizeSets,
		r.createSets,
		r.confirm,
		r.deployClasses,
		r.confirm,
		r.restoreOldClasses,
		r.createDeployments,
	)
}

func (r *replay) loadSnapshot(ctx context.Context) (err error) {
	if r.snapshot, err = r.load(ctx); err != nil {
		return err
	}
	r.origin, r.savedIDs = r.view.Origin(), map[string]string{}
	for _, machine := range r.snapshot.Machines() {
		r.savedIDs[machine.Name] = machine.Spec.ProviderID
	}
	for _, saved := range r.snapshot.MachineDeployments {
		r.annotated = r.annotated || carry.Read(saved.MachineSets) != nil
	}
	return nil
}

func (r *replay) callHook(ctx context.Context) error {
	switch hook := r.delegate.(type) {
	case delegate.PreRestoreHook:
		return delegates.Call(ctx, "PreRestoreHook", hook.PreRestoreHook)
	case delegate.PreReconcileHook:
		return delegates.Call(ctx, "PreReconcileHook", hook.PreReconcileHook)
	default:
		return nil
	}
}

func (r *replay) generate(ctx context.Context) (err error) {
	r.generated, err = rollout.Generate(machines.WithSavedClasses(ctx, savedClasses(r.snapshot)), r.delegate, r.worker)
	r.wanted = r.generated
	return err
}

func (r *replay) makePlan(context.Context) (err error) {
	if r.plan, err = newPlan(r.goal(), r.generated, r.snapshot, r.grown, r.served); err != nil {
		return err
	}
	r.plan.setOrigin(r.origin.String())
	r.result.LeftOut = append(r.result.LeftOut, r.plan.leftOut...)
	return nil
}

func (r *replay) markReplaying(ctx context.Context) error {
	logr.FromContextOrDiscard(ctx).Info("Restoring the machine objects from the snapshot", "machines", len(r.plan.machines), "leftOut", len(r.result.LeftOut))
	return r.view.MarkReplaying(ctx, r.client)
}

// restart comes before objects are removed that another replica's replay may count on.
func (r *replay) restart(ctx context.Context) error {
	if err := r.view.RestartReplay(ctx, r.client); err != nil {
		return err
	}
	return r.stopMCM(ctx) // The fence must be that of the new mark.
}

// stopMCM holds invariant 3.
func (r *replay) stopMCM(ctx context.Context) error {
	_, err := mcm.Fence(ctx, r.client, r.worker.Namespace, r.view.Fence(), r.timeout, r.confirm)
	return err
}

func (r *replay) readLive(ctx context.Context) (err error) {
	r.live, err = machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree|machines.Classes)
	return err
}

func (r *replay) refuseConflicts(context.Context) error {
	return r.plan.conflicts(r.live)
}

// releaseEarlyClasses removes classes that are there before all Machines are. Through
// them, an MCM that somebody starts would sweep the VMs of the others. Served classes
// stay, because nothing else may have those of a removed pool for a retry.
func (r *replay) releaseEarlyClasses(ctx context.Context) error {
	present := kube.ByName(r.live.Machines)
	if r.served || len(r.live.Classes) == 0 || !slices.ContainsFunc(r.plan.machines, func(m *machinev1alpha1.Machine) bool { return present[m.Name] == nil }) {
		return nil
	}
	return r.releaseClasses(ctx)
}

func (r *replay) releaseClasses(ctx context.Context) error {
	early := release.Release{Client: r.client, Worker: r.worker, Permit: func(ctx context.Context, _ *machines.Objects) error { return r.confirm(ctx) }}
	return early.Classes(ctx)
}
