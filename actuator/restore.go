package actuator

import (
	"context"
	"errors"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/restore"
)

// Restore rebuilds the machine objects from the Worker's state, starts MCM and
// runs Reconcile. No VM is touched by the restore itself, and a refusal comes
// before MCM starts. [restore.Run] has the details.
func (a *Actuator) Restore(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Restore", worker, cluster, func(o *operation, ctx context.Context) error {
		return steps.Run(ctx, o.restore, o.reconcile)
	})
}

// RestoreWithoutReconcile is Restore without its last step. A provider that
// overrides Reconcile overrides Restore too, to call this and then its own
// Reconcile.
func (a *Actuator) RestoreWithoutReconcile(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	return a.run(ctx, log, "Restore", worker, cluster, (*operation).restore)
}

func (o *operation) restore(ctx context.Context) error {
	o.restoring = true
	verdict, err := o.ask(ctx, lifecycle.Restore)
	if err != nil {
		return err
	}
	if err := steps.Run(ctx, o.refuseIfClusterIsLost, o.refuseIfRotationIsLost, o.newDelegate); err != nil {
		return err
	}
	if verdict == lifecycle.ReleaseFirst {
		// With none of the old objects left, no late write of that Migrate can hit a
		// restored one. Machines that the snapshot lacks stay, and the replay joins them.
		if err := o.releaseLeftovers(ctx); err != nil && !errors.Is(err, migrate.ErrUnsaved) {
			return err
		}
	}
	if !workers.HasState(o.worker) && len(o.view.State()) > 0 {
		// The caller has passed a state that the stored Worker lacks.
		o.worker.Status.State = &runtime.RawExtension{Raw: o.view.State()}
	}
	result, err := restore.Run(ctx, o.client, o.worker, o.cluster, o.delegate, o.restoreOptions()...)
	created := countMachines(result.Created)
	metrics.Restored.Add(float64(created))
	if err != nil {
		return err
	}
	if !result.Resumed {
		o.announce(corev1.EventTypeNormal, "StateRestored", "Restored %s; %d left out",
			prose.Count(created+countMachines(result.Existing), "machine"), len(result.LeftOut))
		o.logOmissions(result.LeftOut)
		o.announceAdoption(result)
	}
	return nil
}

func (s settings) restoreOptions() []restore.Option {
	opts := []restore.Option{restore.WithTimeout(s.timeout), restore.WithGardenReader(s.garden), restore.WithOwner(s.owner)}
	if s.rolls.Staged {
		opts = append(opts, restore.WithStagedRolls())
	}
	if s.rolls.Guard {
		opts = append(opts, restore.WithRollGuard())
	}
	return opts
}
