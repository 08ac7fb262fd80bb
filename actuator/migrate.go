package actuator

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/state"
)

// Migrate prepares the Worker's departure from this seed. No VM is touched.
//
// Under a gardenlet it only runs the hooks. Otherwise it stops MCM, seals a
// snapshot in status.state and releases the machine objects, as [migrate.Run]
// describes. With a nil Cluster it cannot tell which is right, and refuses
// unless [WithOwner] says so. If the factory fails, Migrate goes on without the
// hooks and says so in an event, unless the error has a [delegate.RetryAfter].
func (a *Actuator) Migrate(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Migrate", worker, cluster, (*operation).migrate)
}

func (o *operation) migrate(ctx context.Context) error {
	if err := steps.Run(ctx, o.refresh, o.refuseIfSecondWorker); err != nil {
		return err
	}
	handOver := o.leaveToGardenlet
	switch {
	case seal.Leaving(o.worker):
		// A release that has begun is finished, whatever the Cluster or the delegate
		// say by now. The pre hook succeeded before the seal.
		return steps.Run(ctx, o.release, o.newDelegateForHooks("PostMigrateHook", true), call(o, "PostMigrateHook", delegate.PostMigrateHook.PostMigrateHook))
	case o.cluster == nil && o.owner == state.OwnerAuto, o.ownerIsUnknown():
		return fmt.Errorf("%w for %s, so it is unknown who saves the machines: create Cluster %s, or pin the owner with actuator.WithOwner",
			ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace)
	case o.ownsState():
		handOver = o.release
	}
	return steps.Run(ctx,
		o.newDelegateForHooks("PreMigrateHook and PostMigrateHook", true),
		call(o, "PreMigrateHook", delegate.PreMigrateHook.PreMigrateHook),
		handOver,
		call(o, "PostMigrateHook", delegate.PostMigrateHook.PostMigrateHook),
	)
}

func (o *operation) release(ctx context.Context) error {
	result, err := migrate.Run(ctx, o.client, o.worker, migrate.WithTimeout(o.timeout))
	if result.Snapshot != nil && !result.Resumed {
		saved := len(result.Snapshot.Machines())
		metrics.Saved.Add(float64(saved))
		o.recordSize()
		o.announce(corev1.EventTypeNormal, "StateSealed", "Sealed a snapshot of %s; %d left out", prose.Count(saved, "machine"), len(result.LeftOut))
		o.logOmissions(result.LeftOut)
	}
	metrics.Released.Add(float64(countMachines(result.Released)))
	return err
}

// leaveToGardenlet ends the marker's life, and no more. If the state still
// carries the seal of an earlier move, the marker has to stay: without it, a
// retry would take this for a release that has begun.
func (o *operation) leaveToGardenlet(ctx context.Context) error {
	if !seal.Replayed(o.worker) || seal.OnState(o.worker) {
		return nil
	}
	return seal.Mark(ctx, o.client, o.worker, "")
}

func (o *operation) logOmissions(omissions []state.Omission) {
	for _, omission := range omissions {
		o.log.Info("Left a Machine out", "machine", omission.Machine, "providerID", omission.ProviderID, "because", omission.Reason)
	}
}
