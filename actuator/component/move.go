package component

import (
	"context"
	"errors"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// ErrMoveRefused means that the checks before a move have failed. The error
// lists every cause with its remedy, and nothing was changed.
var ErrMoveRefused = errors.New("move refused")

// Location is a namespace in a seed. The client must be uncached.
type Location struct {
	Client    client.Client
	Namespace string
}

// MoveResult says what a move did. After an error it says how far it got.
// [CheckMove] fills Snapshot and Resumed alone.
type MoveResult struct {
	// Snapshot is what is handed over. It is nil if the move was complete already.
	Snapshot *state.Snapshot
	// Resumed says that an earlier call had begun the move.
	Resumed bool
	// Kept names the saved Machines that run in the destination on the same VM.
	Kept []string
	// Retired names those that arrived and have gone since: they were being
	// deleted, or belonged to a roll or a scale-down that went on.
	Retired []string
}

// CheckMove is the dry run of [Move]: the same checks of both seeds, and no write.
func CheckMove(ctx context.Context, name string, from, to Location, opts ...Option) (*MoveResult, error) {
	m := newMove(name, from, to, opts)
	return &m.result, m.preflight(ctx)
}

// Move takes the named Worker, whose machine state the extension owns, from one
// seed to another without touching a VM. The destination needs the Cluster, the
// credentials and user-data secrets, MCM's Deployment and a running extension.
//
// Move checks both seeds, has the source migrated, hands its sealed snapshot to
// the destination, has that restored, verifies it, and only then deletes the
// source Worker. After an error, run it again to resume, or run it with the two
// locations swapped to go back.
func Move(ctx context.Context, name string, from, to Location, opts ...Option) (*MoveResult, error) {
	m := newMove(name, from, to, opts)
	if err := m.preflight(ctx); err != nil {
		return &m.result, err
	}
	if err := steps.Run(ctx, m.remaining()...); err != nil {
		return &m.result, fmt.Errorf("moving Worker %s: %w; run the move again to resume, or the other way to go back", name, err)
	}
	return &m.result, nil
}

type move struct {
	settings
	source, destination side
	stage               stage
	result              MoveResult
}

// side is one end of a move, as it was last read.
type side struct {
	*Worker
	// id tells this seed and namespace from all others.
	id      string
	cluster *delegate.Cluster
	// worker is nil if there is none.
	worker *extensionsv1alpha1.Worker
}

func newMove(name string, from, to Location, opts []Option) *move {
	return &move{
		settings:    newSettings(opts),
		source:      side{Worker: New(from.Client, Values{Namespace: from.Namespace, Name: name}, opts...)},
		destination: side{Worker: New(to.Client, Values{Namespace: to.Namespace, Name: name}, opts...)},
	}
}

// remaining returns the steps from the move's stage to its end.
func (m *move) remaining() []steps.Step {
	switch m.stage {
	case arrived:
		return []steps.Step{m.closeRecord}
	case undo:
		return []steps.Step{m.turnBack, m.restoreDestination, m.verify, m.closeRecord}
	case returning:
		return []steps.Step{m.restoreDestination, m.closeRecord}
	case recalled:
		return []steps.Step{m.destination.finishMigration, m.handOver, m.turnBack, m.restoreDestination, m.verify, m.deleteSource, m.closeRecord}
	case handedOver:
		return []steps.Step{m.handOver, m.restoreDestination, m.verify, m.deleteSource, m.closeRecord}
	default:
		return []steps.Step{m.migrateSource, m.handOver, m.restoreDestination, m.verify, m.deleteSource, m.closeRecord}
	}
}

// migrateSource first notes where the Worker goes, so that no later move takes
// the same snapshot to a third seed.
func (m *move) migrateSource(ctx context.Context) error {
	m.progress("Migrating the source: stop MCM, seal the snapshot, release the machine objects")
	if err := m.source.ask(ctx, m.source.worker, func(live *extensionsv1alpha1.Worker) error {
		r := recordOf(live)
		r.To = m.destination.id
		r.put(live)
		if !left(live) {
			annotate(live, v1beta1constants.GardenerOperationMigrate)
		}
		return nil
	}); err != nil {
		return err
	}
	return m.source.awaitMigrated(ctx)
}

// left reports whether a Worker is migrated, and nothing else has been asked of it.
func left(worker *extensionsv1alpha1.Worker) bool {
	return workers.Migrated(worker) && workers.Request(worker) == ""
}

func (s *side) awaitMigrated(ctx context.Context) error {
	if err := s.WaitMigrate(ctx); err != nil {
		return err
	}
	return workers.Refresh(ctx, s.client, s.worker)
}

// turnBack undoes a move that has not given the other seed the higher hop.
func (m *move) turnBack(ctx context.Context) error {
	m.progress("The Worker never reached the other seed, so it is restored where it was")
	home := &m.destination
	if err := home.finishMigration(ctx); err != nil {
		return err
	}
	return home.ask(ctx, home.worker, func(live *extensionsv1alpha1.Worker) (err error) {
		record{Hop: recordOf(live).Hop + 1, From: m.source.id}.put(live)
		annotate(live, v1beta1constants.GardenerOperationRestore)
		m.result.Snapshot, err = state.Decode(workers.State(live))
		return err
	})
}

func (m *move) restoreDestination(ctx context.Context) error {
	m.progress("Restoring the destination: replay the snapshot, start MCM, wait for the machines")
	// Asking again is harmless, because a replay happens once.
	if err := m.destination.request(ctx, v1beta1constants.GardenerOperationRestore); err != nil {
		return err
	}
	return m.destination.Wait(ctx)
}

func (m *move) verify(ctx context.Context) error {
	worker, err := workers.Get(ctx, m.destination.client, m.destination.key())
	if err != nil {
		return err
	}
	live, err := machines.Read(ctx, m.destination.client, worker.Namespace, machines.Machines)
	if err != nil {
		return err
	}
	present := kube.ByName(live.Machines)
	var wrong []string
	for _, saved := range m.result.Snapshot.Machines() {
		switch machine := present[saved.Name]; {
		case machine != nil && saved.Spec.ProviderID != "" && machine.Spec.ProviderID != saved.Spec.ProviderID:
			wrong = append(wrong, saved.Name)
		case machine != nil && machine.DeletionTimestamp == nil:
			m.result.Kept = append(m.result.Kept, saved.Name)
		case seal.Replayed(worker): // the marker vouches for its arrival
			m.result.Retired = append(m.result.Retired, saved.Name)
		default:
			wrong = append(wrong, saved.Name)
		}
	}
	if len(wrong) > 0 {
		return fmt.Errorf("the destination lacks the Machines %s, or has them on other VMs, so the source keeps its snapshot", prose.List(wrong))
	}
	m.progress(fmt.Sprintf("Verified the destination: %s kept, %d retired", prose.Count(len(m.result.Kept), "machine"), len(m.result.Retired)))
	return nil
}

// deleteSource deletes the very version that it found migrated.
func (m *move) deleteSource(ctx context.Context) error {
	m.progress("Deleting the source Worker")
	source := m.source
	err := kube.OnConflict(func() error {
		if err := source.ask(ctx, source.worker, func(live *extensionsv1alpha1.Worker) error {
			if !left(live) {
				return fmt.Errorf("%s is in use again, so two seeds may manage its VMs; migrate one of them at once", kube.Describe(live))
			}
			confirmDeletion(live)
			return nil
		}); err != nil {
			return err
		}
		return source.client.Delete(ctx, source.worker, client.Preconditions{ResourceVersion: &source.worker.ResourceVersion})
	})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return source.WaitCleanup(ctx)
}

// closeRecord lets the Worker move on to any seed.
func (m *move) closeRecord(ctx context.Context) error {
	return workers.Update(ctx, m.destination.client, m.destination.object(), func(live *extensionsv1alpha1.Worker) error {
		record{Hop: recordOf(live).Hop}.put(live)
		return nil
	})
}
