package component

import (
	"context"
	"errors"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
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

// MoveResult says what a move did, or would do.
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
	for _, step := range m.steps() {
		if err := step(ctx); err != nil {
			return &m.result, fmt.Errorf("moving Worker %s: %w; run the move again to resume, or the other way to go back", name, err)
		}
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

func (m *move) steps() []func(context.Context) error {
	type steps = []func(context.Context) error
	switch m.stage {
	case arrived:
		return steps{m.closeRecord}
	case undo:
		return steps{m.turnBack, m.restoreDestination, m.verify, m.closeRecord}
	case returning:
		return steps{m.restoreDestination, m.closeRecord}
	case handedOver:
		return steps{m.handOver, m.restoreDestination, m.verify, m.deleteSource, m.closeRecord}
	default:
		return steps{m.migrateSource, m.handOver, m.restoreDestination, m.verify, m.deleteSource, m.closeRecord}
	}
}

// migrateSource first notes where the Worker goes, so that no later move takes
// the same snapshot to a third seed.
func (m *move) migrateSource(ctx context.Context) error {
	m.progress("Migrating the source: stop MCM, seal the snapshot, release the machine objects")
	if err := workers.Update(ctx, m.source.client, m.source.worker, func(live *extensionsv1alpha1.Worker) error {
		r := recordOf(live)
		r.To = m.destination.id
		r.put(live)
		if !left(live) {
			m.source.annotate(live, v1beta1constants.GardenerOperationMigrate)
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

// handOver gives the destination its Worker and the snapshot.
func (m *move) handOver(ctx context.Context) error {
	saved, err := m.sealedState(ctx)
	if err != nil {
		return err
	}
	m.progress(fmt.Sprintf("Handing over %s (%d bytes)", prose.Count(len(m.result.Snapshot.Machines()), "machine"), len(saved)))
	references := m.source.worker.Status.Resources
	resources, err := m.source.readResources(ctx, references)
	if err != nil {
		return err
	}
	if err := m.destination.putResources(ctx, references, resources); err != nil {
		return err
	}
	put := func() error { return m.destination.putState(ctx, saved, references) }
	if m.destination.worker != nil && m.stage != handedOver {
		// The Worker that was left behind here gets the newer state before the
		// higher hop. In between, its stale state would pass for the newest.
		if err := m.destination.finishMigration(ctx); err != nil {
			return err
		}
		if err := put(); err != nil {
			return err
		}
	}
	if m.stage != handedOver {
		if err := m.destination.deploy(ctx, v1beta1constants.GardenerOperationWaitForState, m.fillFromSource); err != nil {
			return err
		}
	}
	return put()
}

func (s *side) finishMigration(ctx context.Context) error {
	if left(s.worker) {
		return nil
	}
	if err := s.Migrate(ctx); err != nil {
		return err
	}
	return s.awaitMigrated(ctx)
}

// sealedState returns the snapshot to hand over, once it is sure that the source
// has let go.
func (m *move) sealedState(ctx context.Context) ([]byte, error) {
	source := m.source.worker
	live, err := machines.Read(ctx, m.source.client, source.Namespace, machines.Machines|machines.Classes)
	if err != nil {
		return nil, err
	}
	saved := workers.State(source)
	if m.neverArrived() {
		saved = workers.State(m.destination.worker)
	} else if !seal.Sealed(source) {
		return nil, fmt.Errorf("%s was migrated without a sealed snapshot, so its extension leaves the machine state to a gardenlet", kube.Describe(source))
	}
	if live.Summary() != "" {
		return nil, fmt.Errorf("the source still has %s, so migrate it again", live.Summary())
	}
	if format, _ := state.FormatOf(saved); format == state.FormatMissing {
		return nil, fmt.Errorf("%w from %s", restore.ErrMissingState, kube.Describe(source))
	}
	m.result.Snapshot, err = state.Decode(saved)
	return saved, err
}

// neverArrived reports whether this is the way back from a source that got its
// Worker, but not its state.
func (m *move) neverArrived() bool {
	format, _ := state.FormatOf(workers.State(m.source.worker))
	return format == state.FormatMissing && m.destination.worker != nil && recordOf(m.source.worker).From == m.destination.id
}

func (m *move) fillFromSource(worker *extensionsv1alpha1.Worker) error {
	source := m.source.worker.DeepCopy()
	for _, key := range []string{
		v1beta1constants.GardenerOperation, v1beta1constants.GardenerTimestamp, v1beta1constants.ConfirmationDeletion,
		seal.Annotation, corev1.LastAppliedConfigAnnotation,
	} {
		delete(source.Annotations, key)
	}
	worker.Labels, worker.Annotations = labels.Merge(worker.Labels, source.Labels), labels.Merge(worker.Annotations, source.Annotations)
	record{Hop: recordOf(source).Hop + 1, From: m.source.id}.put(worker)
	worker.Spec = m.destinationSpec()
	return nil
}

func (m *move) destinationSpec() extensionsv1alpha1.WorkerSpec {
	spec := *m.source.worker.Spec.DeepCopy()
	if spec.SecretRef.Namespace == m.source.values.Namespace {
		spec.SecretRef.Namespace = m.destination.values.Namespace
	}
	return spec
}

// turnBack undoes a move that never created a Worker in the other seed.
func (m *move) turnBack(ctx context.Context) error {
	m.progress("The Worker never reached the other seed, so it is restored where it was")
	home := &m.destination
	if err := home.finishMigration(ctx); err != nil {
		return err
	}
	return workers.Update(ctx, home.client, home.worker, func(live *extensionsv1alpha1.Worker) (err error) {
		record{Hop: recordOf(live).Hop + 1, From: m.source.id}.put(live)
		home.annotate(live, v1beta1constants.GardenerOperationRestore)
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
		if err := workers.Update(ctx, source.client, source.worker, func(live *extensionsv1alpha1.Worker) error {
			if !left(live) {
				return fmt.Errorf("%s is in use again, so two seeds may manage its VMs; migrate one of them at once", kube.Describe(live))
			}
			source.confirmDeletion(live)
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
