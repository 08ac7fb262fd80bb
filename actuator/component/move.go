package component

import (
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/steps"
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
	// deleted, or belonged to a roll, a scale-down or a removed pool.
	Retired []string
}

// CheckMove is the dry run of [Move]: the same checks of both seeds, and no write.
func CheckMove(ctx context.Context, name string, from, to Location, opts ...Option) (*MoveResult, error) {
	m := newMove(name, from, to, opts)
	_, err := m.preflight(ctx)
	return &m.result, err
}

// Move takes the named Worker, whose machine state the extension owns, from one
// seed to another without touching a VM. The destination needs the Cluster, the
// credentials and user-data secrets, MCM's Deployment and a running extension.
//
// Move checks both seeds, has the source migrated, hands its sealed snapshot to
// the destination, has that restored, verifies it, and only then deletes the
// source Worker. After an error, run it again to resume, or run it with the two
// locations swapped to go back. Until then both Workers have the finalizer
// workerkit.github.io/move, and only one of them can be restored.
func Move(ctx context.Context, name string, from, to Location, opts ...Option) (*MoveResult, error) {
	m := newMove(name, from, to, opts)
	step, err := m.preflight(ctx)
	for err == nil && step.Action != lifecycle.Done {
		step, err = m.advance(ctx, step)
	}
	if err != nil && !errors.Is(err, ErrMoveRefused) {
		err = fmt.Errorf("moving Worker %s: %w; run the move again to resume, or the other way to go back", name, err)
	}
	return &m.result, err
}

type move struct {
	settings
	source, destination side
	result              MoveResult
	// claimed says that the source has been claimed for this move, by this call or an earlier one.
	claimed bool
	// taken counts the steps of this call.
	taken int
}

// maxSteps is many times what a move takes. It ends one that others keep undoing.
const maxSteps = 100

// side is one end of a move, as it was last read.
type side struct {
	*Worker
	role    string
	cluster *delegate.Cluster
	end     lifecycle.End
	// worker is nil if there is none.
	worker *extensionsv1alpha1.Worker
	// requested is the last operation that this call has asked of the extension.
	requested string
}

func newMove(name string, from, to Location, opts []Option) *move {
	return &move{
		settings:    newSettings(opts),
		source:      side{role: "source", Worker: New(from.Client, Values{Namespace: from.Namespace, Name: name}, opts...)},
		destination: side{role: "destination", Worker: New(to.Client, Values{Namespace: to.Namespace, Name: name}, opts...)},
	}
}

// advance takes a step, and returns the next. A write that somebody else has overtaken
// is not repeated: the route is worked out again.
func (m *move) advance(ctx context.Context, step lifecycle.Step) (lifecycle.Step, error) {
	m.taken++
	if m.taken > maxSteps {
		return step, errors.New("something keeps changing its Workers: find it in their managedFields, and stop it")
	}
	if err := m.take(ctx, step); err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !errors.Is(err, errGone) {
		return step, err
	}
	m.claimed = m.claimed || step.CommitsTheSource()
	if !m.claimed {
		return m.checkedRoute(ctx)
	}
	next, err := m.route(ctx)
	if err == nil && (next.Action == lifecycle.Claim || next == lifecycle.Step{Action: lifecycle.Take, On: lifecycle.Source}) {
		return next, errors.New("another move has reversed it, or somebody has removed its annotation workerkit.github.io/move")
	}
	return next, err
}

// route reads both ends, and asks package lifecycle for the next step.
func (m *move) route(ctx context.Context) (lifecycle.Step, error) {
	if err := m.observe(ctx); err != nil {
		return lifecycle.Step{}, err
	}
	return m.decide()
}

func (m *move) decide() (lifecycle.Step, error) {
	step, err := lifecycle.Route(m.source.end, m.destination.end)
	if errors.Is(err, lifecycle.ErrNoSnapshot) {
		err = fmt.Errorf("%w: %w", restore.ErrMissingState, err)
	}
	return step, err
}

// observe reads the source before and after the destination, so that both were as
// they were read at one time.
func (m *move) observe(ctx context.Context) error {
	for range maxSteps {
		if err := steps.Run(ctx, m.source.observe, m.destination.observe); err != nil {
			return err
		}
		if changed, err := m.source.changed(ctx); !changed {
			return err
		}
	}
	return errors.New("something keeps changing the source's Worker: find it in its managedFields, and stop it")
}

func (s *side) observe(ctx context.Context) (err error) {
	if s.end, s.worker, err = lifecycle.ObserveEnd(ctx, s.client, s.key(), s.end.Seed); err != nil {
		return fmt.Errorf("in the %s: %w", s.role, err)
	}
	return nil
}

// changed reports whether the Worker is no longer as it was observed.
func (s *side) changed(ctx context.Context) (bool, error) {
	live, err := workers.Find(ctx, s.client, s.key())
	if err != nil || live == nil || s.worker == nil {
		return err == nil && (live == nil) != (s.worker == nil), err
	}
	return live.UID != s.worker.UID || live.ResourceVersion != s.worker.ResourceVersion, nil
}
