package component

import (
	"context"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// preflight reads both sides, and returns the first step unless a check fails.
func (m *move) preflight(ctx context.Context) (lifecycle.Step, error) {
	m.progress("Checking both seeds")
	if err := errors.Join(m.source.identify(ctx), m.destination.identify(ctx)); err != nil {
		return lifecycle.Step{}, err
	}
	step, err := m.checkedRoute(ctx)
	source, destination := m.source.end, m.destination.end
	m.result.Resumed = err == nil && (!source.Exists || source.Record.To != "" || destination.Record.From != "" && destination.Record.To == "")
	return step, err
}

func (s *side) identify(ctx context.Context) (err error) {
	if s.client == nil || s.values.Namespace == "" || s.values.Name == "" {
		return fmt.Errorf("%w: the %s needs a client, a namespace and the Worker's name", ErrMoveRefused, s.role)
	}
	if s.cluster, err = helper.ReadCluster(ctx, s.client, s.values.Namespace); err != nil {
		return fmt.Errorf("in the %s: %w", s.role, err)
	}
	s.end.Seed = s.values.Namespace
	if s.cluster != nil {
		s.end.Seed += "/" + string(s.cluster.ObjectMeta.UID)
	}
	return nil
}

// checkedRoute is route with the checks, which hold for the very Worker that is claimed.
func (m *move) checkedRoute(ctx context.Context) (lifecycle.Step, error) {
	err := m.observe(ctx)
	if err != nil && !errors.Is(err, workers.ErrSecondWorker) && !errors.Is(err, lifecycle.ErrDamagedRecord) {
		return lifecycle.Step{}, err
	}
	var step lifecycle.Step
	if err == nil {
		step, err = m.decide()
	}
	if err == nil {
		err = m.check(ctx, step)
	}
	if err != nil {
		return step, fmt.Errorf("%w for Worker %s: %w", ErrMoveRefused, m.source.key(), err)
	}
	return step, nil
}

func (m *move) check(ctx context.Context, step lifecycle.Step) error {
	switch {
	case step.Action == lifecycle.Done:
		return nil
	case !m.source.end.Exists, m.destination.end.Active, m.source.end.Record.Standby && !m.destination.end.Record.Standby && m.destination.end.Exists:
		return m.destination.checkCluster()
	default:
		return errors.Join(m.source.checkCluster(), m.destination.checkCluster(),
			m.checkSameShoot(), m.checkSettled(ctx), m.checkSnapshot(ctx), m.checkSupplies(ctx), m.destination.checkVacant(ctx), m.checkLeftBehind(step))
	}
}

func (s *side) checkCluster() error {
	switch {
	case s.cluster == nil:
		return fmt.Errorf("the %s has no Cluster %s, by which a move tells seeds apart: create it", s.role, s.values.Namespace)
	case s.owner.Resolve(s.cluster) != state.OwnerExtension:
		return fmt.Errorf("a gardenlet owns the machine state in the %s: move the Shoot through Gardener", s.role)
	case shoot.Failed(s.cluster):
		return fmt.Errorf("the Shoot in the %s's Cluster has failed, so the extension would skip its Worker: retry the Shoot", s.role)
	case s.end.Phase == lifecycle.Deleting && !s.end.Held && s.end.Record.From == "" && s.end.Record.To == "":
		return fmt.Errorf("the %s's Worker is being deleted: let that finish", s.role)
	default:
		return nil
	}
}

// checkSameShoot finds the differences by which the destination would refuse the
// Worker, or replace or remove machines on arrival.
func (m *move) checkSameShoot() error {
	worker, from, to := m.source.worker, m.source.cluster, m.destination.cluster
	var causes []error
	if to != nil && workers.LostCluster(worker, to) {
		causes = append(causes, errors.New("the destination's Cluster has no Shoot: give it the source's"))
	}
	if a, b := helper.TechnicalID(worker, from), helper.TechnicalID(m.destination.object(), to); a != b {
		causes = append(causes, fmt.Errorf("deployments are named after %q in the source and %q in the destination: give both Clusters the same status.technicalID", a, b))
	}
	if shoot.WantsHibernation(from) != shoot.WantsHibernation(to) {
		causes = append(causes, errors.New("only one of the two Clusters asks for hibernation: make them agree"))
	}
	for _, pool := range kube.Filter(worker.Spec.Pools, helper.UpdatesInPlace) {
		here, errHere := poolhash.InPlaceDigest(pool, from)
		there, errThere := poolhash.InPlaceDigest(pool, to)
		if errHere == nil && errThere == nil && here != there {
			causes = append(causes, fmt.Errorf("the two Clusters show different times of a credential rotation, so every node of pool %q would be updated: give both the same Shoot status", pool.Name))
		}
	}
	return errors.Join(causes...)
}

// checkSettled refuses a source whose spec the destination would be the first to apply.
// The way back is always open, and so is a move that has begun.
func (m *move) checkSettled(ctx context.Context) error {
	source, worker := m.source.end, m.source.worker
	if source.Phase != lifecycle.Running || source.Record.From != "" || source.Record.To != "" || source.Held {
		return nil
	}
	if err := mcm.RequireUnprotected(ctx, m.source.client, worker.Namespace); err != nil {
		return err
	}
	last := worker.Status.LastOperation
	switch {
	case last == nil:
		return nil // No controller serves it, so its status tells nothing.
	case workers.Request(worker) == v1beta1constants.GardenerOperationRestore && rollout.ReportsPause(last.Description) && worker.Status.ObservedGeneration == worker.Generation:
		return nil // It has arrived with a paused roll, and the request stays until that ends.
	case workers.Request(worker) != "", last.State != gardencorev1beta1.LastOperationStateProcessing && worker.Status.ObservedGeneration != worker.Generation:
		return errors.New("the source's spec is not reconciled yet, so its nodes could roll on arrival: annotate the Worker with gardener.cloud/operation=reconcile, and wait until that has applied it")
	case last.State != gardencorev1beta1.LastOperationStateSucceeded && !rollout.ReportsWait(last.Description) && !repeatsAppliedSpec(worker):
		cause := last.Description
		if worker.Status.LastError != nil {
			cause = worker.Status.LastError.Description // It stays while a retry runs.
		}
		return fmt.Errorf("the source's last %s has not applied its spec, so the destination's might not either: wait until it has, or fix the cause and annotate the Worker with gardener.cloud/operation=reconcile (%s)", last.Type, cause)
	default:
		return nil
	}
}

// repeatsAppliedSpec reports whether the running operation follows one that has applied
// this very spec, and has succeeded or has failed only on machines.
func repeatsAppliedSpec(worker *extensionsv1alpha1.Worker) bool {
	status := worker.Status
	return status.LastOperation.State == gardencorev1beta1.LastOperationStateProcessing && status.ObservedGeneration == worker.Generation &&
		(status.LastError == nil || rollout.ReportsWait(status.LastError.Description))
}

func (m *move) checkSnapshot(ctx context.Context) error {
	worker := m.source.worker
	checked, err := migrate.Check(ctx, m.source.client, worker)
	m.result.Snapshot = checked.Snapshot
	if err != nil || !m.source.end.Active {
		return err
	}
	published := sets.New[string]()
	for _, deployment := range worker.Status.MachineDeployments {
		published.Insert(deployment.Name)
	}
	var stranded []string
	for name, saved := range m.result.Snapshot.MachineDeployments {
		if len(saved.Machines) > 0 && !published.Has(name) && !workers.Abandons(worker, name) &&
			!carry.Read(saved.MachineSets).Drainable(worker, saved.MachineSets, saved.Machines) {
			stranded = append(stranded, name)
		}
	}
	if len(stranded) > 0 && len(published) > 0 {
		return fmt.Errorf("%w: %s still have machines, but are no longer generated; let the source's Reconcile remove them first", restore.ErrUnwanted, prose.List(stranded))
	}
	return nil
}

// checkLeftBehind refuses a Worker of an earlier move whose Migrate would fail, once the source has been released.
func (m *move) checkLeftBehind(step lifecycle.Step) error {
	if end := m.destination.end; step.Action != lifecycle.Claim || end.Snapshot == "" || end.Migrated || end.Deleting {
		return nil
	}
	if _, err := state.Decode(workers.State(m.destination.worker)); err != nil {
		return errors.New("an earlier move has left a Worker in the destination whose status.state cannot be read: remove that state, which this move replaces")
	}
	return nil
}

func (m *move) checkSupplies(ctx context.Context) error {
	worker := m.destination.object()
	inherit(worker, m.source.worker)
	controller, err := mcm.StateOf(ctx, m.source.client, m.source.values.Namespace)
	return errors.Join(err, m.destination.checkSupplies(ctx, worker, controller != mcm.Absent))
}
