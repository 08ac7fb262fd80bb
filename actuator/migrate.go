package actuator

import (
	"context"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/state"
)

// Migrate prepares the Worker's move out of this seed. No VM is touched.
//
// Under a gardenlet it runs the hooks, and annotates the machine objects with what
// gardenlet's snapshot would lose. Otherwise it stops MCM, seals a
// snapshot in status.state and releases the machine objects, as [migrate.Run]
// describes. With a nil Cluster it cannot tell which is right, and refuses
// unless [WithOwner] says so. If the factory fails, Migrate goes on without the
// hooks and says so in an event, unless the error has a [delegate.RetryAfter].
func (a *Actuator) Migrate(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Migrate", worker, cluster, (*operation).migrate)
}

func (o *operation) migrate(ctx context.Context) error {
	kind, handOver := lifecycle.Annotate, o.annotateForGardenlet
	if o.ownsState() {
		kind, handOver = lifecycle.Migrate, o.release
	}
	verdict, err := o.ask(ctx, kind)
	if err != nil {
		return err
	}
	postHook := call(o, "PostMigrateHook", delegate.PostMigrateHook.PostMigrateHook)
	switch {
	case verdict == lifecycle.ReleaseOnly, o.view.Phase() == lifecycle.Sealed:
		// A release that has begun is finished, whatever the Cluster or the delegate
		// say by now. The pre hook succeeded before the seal.
		return steps.Run(ctx, o.release, o.newDelegateForHooks("PostMigrateHook", true), postHook, o.keepSnapshot)
	case o.cluster == nil && o.owner == state.OwnerAuto, o.ownerIsUnknown():
		return fmt.Errorf("%w for %s, so it is unknown who saves the machines: create Cluster %s, or pin the owner with actuator.WithOwner",
			ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace)
	}
	return steps.Run(ctx,
		o.newDelegateForHooks("PreMigrateHook and PostMigrateHook", true),
		call(o, "PreMigrateHook", delegate.PreMigrateHook.PreMigrateHook),
		o.confirm,
		o.recordControls,
		handOver,
		postHook,
		o.keepSnapshot,
	)
}

// keepSnapshot fails if success would let a Worker be deleted with the only snapshot.
func (o *operation) keepSnapshot(ctx context.Context) error {
	live, err := workers.Find(ctx, o.client, client.ObjectKeyFromObject(o.worker))
	if live == nil {
		return err
	}
	view := lifecycle.Glance(live)
	if !o.ownsState() && !view.HasSealedSnapshot() {
		return nil // Gardenlet has it in the ShootState.
	}
	return view.RequireSnapshotIsKept()
}

func (o *operation) release(ctx context.Context) error {
	result, err := migrate.Run(ctx, o.client, o.worker, migrate.WithTimeout(o.timeout))
	if result.Snapshot != nil && !result.Resumed {
		saved := len(result.Snapshot.Machines())
		metrics.Saved.Add(float64(saved))
		o.recordSize()
		o.announce(corev1.EventTypeNormal, "StateSealed", "Saved the final snapshot of %s; %d left out", prose.Count(saved, "machine"), len(result.LeftOut))
		o.logOmissions(result.LeftOut)
	}
	metrics.Released.Add(float64(countMachines(result.Released)))
	return err
}

// annotateForGardenlet annotates the live objects. Gardenlet has deleted MCM by now, and
// takes its snapshot next.
func (o *operation) annotateForGardenlet(ctx context.Context) error {
	live, err := o.readLive(ctx, machines.Tree|machines.Classes)
	if err != nil {
		return err
	}
	if err := o.refuseIfGardenletWouldMiss(live); err != nil {
		return err
	}
	changed := carry.Annotate(live)
	var objects []client.Object
	for _, object := range slices.Concat(kube.Objects(live.Machines), kube.Objects(live.Sets)) {
		if _, differs := changed[object]; differs {
			objects = append(objects, object)
		}
	}
	if err := steps.EachInParallel(ctx, objects, func(ctx context.Context, object client.Object) error {
		before := object.DeepCopyObject().(client.Object)
		before.SetAnnotations(changed[object])
		if err := o.client.Patch(ctx, object, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("annotating %s for gardenlet's snapshot: %w", kube.Describe(object), err)
		}
		return nil
	}); err != nil {
		return err
	}
	if err := o.markRunning(ctx); err != nil {
		return err
	}
	return o.view.RemoveMarker(ctx, o.client, o.kind)
}

func (o *operation) refuseIfGardenletWouldMiss(live *machines.Objects) error {
	groups, missed := live.Groups()
	for _, group := range groups {
		if len(group.Sets) == 0 {
			missed = append(missed, group.Machines...)
		}
	}
	missed = kube.Filter(missed, func(m *machinev1alpha1.Machine) bool { return machines.HasVM(m) && m.DeletionTimestamp == nil })
	if len(missed) == 0 {
		return nil
	}
	return fmt.Errorf("%w: gardenlet's snapshot of %s would lack %s, whose VMs the next seed would delete; "+
		"give each an existing MachineSet as its owner, or delete it to give its VM up", migrate.ErrUnsaved, kube.Describe(o.worker), prose.List(kube.Names(missed)))
}

func (o *operation) logOmissions(omissions []state.Omission) {
	for _, omission := range omissions {
		o.log.Info("Left a Machine out", "machine", omission.Machine, "providerID", omission.ProviderID, "because", omission.Reason)
	}
}
