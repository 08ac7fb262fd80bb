package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// preflight reads both sides, and collects all that speaks against the move.
func (m *move) preflight(ctx context.Context) (err error) {
	m.progress("Checking both seeds")
	if err := errors.Join(m.source.observe(ctx, "source"), m.destination.observe(ctx, "destination")); err != nil {
		return err
	}
	if m.stage, err = stageOf(m.source, m.destination); err == nil {
		m.result.Resumed = m.stage != departing || recordOf(m.source.worker).To != ""
		err = m.check(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w for Worker %s: %w", ErrMoveRefused, m.source.key(), err)
	}
	return nil
}

func (s *side) observe(ctx context.Context, role string) (err error) {
	if s.client == nil || s.values.Namespace == "" || s.values.Name == "" {
		return fmt.Errorf("%w: the %s needs a client, a namespace and the Worker's name", ErrMoveRefused, role)
	}
	if s.cluster, err = helper.ReadCluster(ctx, s.client, s.values.Namespace); err == nil {
		s.worker, err = workers.Find(ctx, s.client, s.key())
	}
	if err != nil {
		return fmt.Errorf("in the %s: %w", role, err)
	}
	if s.id = s.values.Namespace; s.cluster != nil {
		s.id += "/" + string(s.cluster.ObjectMeta.UID)
	}
	return nil
}

func (m *move) check(ctx context.Context) error {
	switch m.stage {
	case arrived:
		return nil
	case undo, returning:
		return m.destination.checkCluster("destination")
	case handedOver, recalled:
		return errors.Join(m.destination.checkCluster("destination"), m.checkSource(ctx))
	default:
		return errors.Join(m.source.checkCluster("source"), m.destination.checkCluster("destination"),
			m.checkSameShoot(), m.checkSource(ctx), m.checkSupplies(ctx), m.checkVacant(ctx))
	}
}

func (s *side) checkCluster(role string) error {
	switch {
	case s.cluster == nil:
		return fmt.Errorf("the %s has no Cluster %s, by which a move tells seeds apart: create it", role, s.values.Namespace)
	case s.owner.Resolve(s.cluster) != state.OwnerExtension:
		return fmt.Errorf("a gardenlet owns the machine state in the %s: move the Shoot through Gardener", role)
	case shoot.Failed(s.cluster):
		return fmt.Errorf("the Shoot in the %s's Cluster has failed, so the extension would skip its Worker: retry the Shoot", role)
	case s.worker != nil && s.worker.DeletionTimestamp != nil && !workers.Migrated(s.worker):
		return fmt.Errorf("the %s's Worker is being deleted: let that finish", role)
	default:
		return nil
	}
}

// checkSameShoot finds the differences by which the destination would replace
// or remove machines on arrival.
func (m *move) checkSameShoot() error {
	from, to := m.source.cluster, m.destination.cluster
	var causes []error
	if a, b := helper.TechnicalID(m.source.worker, from), helper.TechnicalID(m.destination.object(), to); a != b {
		causes = append(causes, fmt.Errorf("deployments are named after %q in the source and %q in the destination: give both Clusters the same status.technicalID", a, b))
	}
	if shoot.WantsHibernation(from) != shoot.WantsHibernation(to) {
		causes = append(causes, errors.New("only one of the two Clusters asks for hibernation: make them agree"))
	}
	return errors.Join(causes...)
}

func (m *move) checkSource(ctx context.Context) error {
	worker := m.source.worker
	checked, err := migrate.Check(ctx, m.source.client, worker)
	if m.result.Snapshot = checked.Snapshot; err != nil || seal.Sealed(worker) {
		return err
	}
	published := sets.New[string]()
	for _, deployment := range worker.Status.MachineDeployments {
		published.Insert(deployment.Name)
	}
	var stranded []string
	for name, saved := range m.result.Snapshot.MachineDeployments {
		if len(saved.Machines) > 0 && !published.Has(name) && !workers.Abandons(worker, name) {
			stranded = append(stranded, name)
		}
	}
	if len(stranded) > 0 && len(published) > 0 {
		return fmt.Errorf("%w: %s still have machines, but are no longer generated; let the source's Reconcile remove them first", restore.ErrUnwanted, prose.List(stranded))
	}
	return nil
}

// checkSupplies looks for what the destination's Restore will read.
func (m *move) checkSupplies(ctx context.Context) error {
	c, worker := m.destination.client, m.destination.object()
	worker.Spec = m.destinationSpec()
	var causes []error
	if secret, err := machines.ReadSecret(ctx, c, machines.Credentials(worker)); secret == nil {
		causes = append(causes, cmp.Or(err, fmt.Errorf("the destination lacks the credentials: create Secret %s", machines.Credentials(worker))))
	}
	for _, pool := range worker.Spec.Pools {
		if _, err := helper.UserData(ctx, c, worker.Namespace, pool); err != nil {
			causes = append(causes, fmt.Errorf("the destination lacks user data, so copy it there: %w", err))
		}
	}
	here, errHere := mcm.StateOf(ctx, m.source.client, m.source.values.Namespace)
	there, errThere := mcm.StateOf(ctx, c, worker.Namespace)
	if errThere == nil && there == mcm.Absent && here != mcm.Absent {
		causes = append(causes, fmt.Errorf("the destination has no Deployment %s/%s: create it, with 0 replicas", worker.Namespace, mcm.Name))
	}
	if err := c.List(ctx, &machinev1alpha1.MachineList{}, client.InNamespace(worker.Namespace), client.Limit(1)); err != nil {
		causes = append(causes, fmt.Errorf("the destination must serve the machine API: %w", err))
	}
	return errors.Join(append(causes, errHere, errThere)...)
}

// checkVacant refuses a namespace whose machine objects no Worker will release.
func (m *move) checkVacant(ctx context.Context) error {
	if m.destination.worker != nil && !left(m.destination.worker) {
		return nil
	}
	live, err := machines.Read(ctx, m.destination.client, m.destination.values.Namespace, machines.Tree|machines.Classes)
	if err != nil || live.Summary() == "" {
		return err
	}
	return fmt.Errorf("%w in the destination: %s; choose an empty namespace", restore.ErrConflict, live.Summary())
}
