package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
)

// Action is what a Move does next. Each write is conditional on the version of the
// Worker that was observed.
type Action string

// The actions, in the order of an undisturbed move.
const (
	// Claim notes on the source where it goes, so that no other move takes it.
	Claim Action = "claim"
	// AskMigrate asks the extension for a Migrate, and waits for it.
	AskMigrate Action = "migrate"
	// Create creates the destination's Worker, on standby.
	Create Action = "create"
	// Grant puts a Worker on standby, and lets the other one take the right to run.
	Grant Action = "grant"
	// Receive stores the other Worker's snapshot.
	Receive Action = "receive"
	// Take ends a Worker's standby.
	Take Action = "take"
	// AskRestore asks the extension for a Restore, and waits for the machines.
	AskRestore Action = "restore"
	// Remove deletes a Worker that is on standby. The source is verified against first.
	Remove Action = "remove"
	// Close lets the destination's Worker move on to any seed, or be deleted.
	Close Action = "close"
	Done  Action = "done"

	// Yield puts the loser on standby if both Workers seem to have the right to run.
	Yield Action = "yield"
	// Reclaim turns a Worker that was about to leave into the destination.
	Reclaim Action = "reclaim"
)

// Side is one of the two ends.
type Side int

// The sides.
const (
	Source Side = iota
	Destination
)

// Step is an action on one side.
type Step struct {
	Action Action
	On     Side
}

// CommitsTheSource reports whether the step comes only after the source has been claimed.
func (s Step) CommitsTheSource() bool {
	switch s.Action {
	case Create, AskRestore, Reclaim, Close:
		return true
	case Grant, Remove:
		return s.On == Source
	case Take:
		return s.On == Destination
	default:
		return false
	}
}

// ErrNoSnapshot means that the source has nothing to hand over.
var ErrNoSnapshot = errors.New("the source's Worker has no snapshot: put one into its status.state")

// Route returns the next step of a move, or why there can be none.
func Route(source, destination End) (Step, error) {
	if err := mismatch(source, destination); err != nil {
		return Step{}, err
	}
	switch {
	case source.mayRun() && destination.mayRun():
		return settle(source, destination)
	case source.mayRun():
		return leave(source, destination)
	case destination.mayRun(), !source.Exists:
		return arrive(source, destination)
	default:
		return pass(source, destination)
	}
}

func (e End) standby() bool { return e.Exists && e.Record.Standby && !e.Active }
func (e End) mayRun() bool  { return e.Exists && !e.standby() }

// unused reports whether the Worker is on standby, and nobody depends on its snapshot.
func (e End) unused() bool { return e.standby() && e.Record.Grant == "" }

// lostRecord reports whether somebody has removed the record of an open move.
func (e End) lostRecord() bool { return e.Held && !e.Record.open() }

func (e End) namesThirdSeed(other End) bool {
	return cmp.Or(e.Record.To, other.Seed) != other.Seed || cmp.Or(e.Record.From, other.Seed) != other.Seed
}

func related(a, b End) bool {
	return a.Record.names(b.Seed) || b.Record.names(a.Seed) || a.lostRecord() && b.lostRecord()
}

var errUnrelated = errors.New("the destination has a Worker that is no part of this move: move it away, or choose another namespace")

// mismatch says why two Workers cannot be the ends of one move.
func mismatch(source, destination End) error {
	const orGiveUp = "; if that seed is gone for good, " + override
	switch {
	case source.Seed == destination.Seed:
		return errUnrelated
	case source.Copy:
		return errors.New("the source's Worker is a copy of another: move the original, or if that is gone for good, " + override + ", and restore the copy")
	case destination.Copy:
		return fmt.Errorf("the destination's Worker is a copy of another: delete it, and remove its finalizer %s if it has that", MoveAnnotation)
	case source.Record.To != "" && source.Record.To != destination.Seed:
		return errors.New("the Worker is on its way to another seed: finish that move, or go back from there" + orGiveUp)
	case source.namesThirdSeed(destination):
		return errors.New("the Worker's move from another seed is unfinished: run that move again first" + orGiveUp)
	case destination.namesThirdSeed(source) && source.Exists && !destination.unused():
		return errUnrelated
	case source.lostRecord() && !source.Active && !related(source, destination):
		return errLostRecord("source", destination)
	case destination.lostRecord() && !destination.Active && !related(source, destination):
		return errLostRecord("destination", source)
	default:
		return nil
	}
}

func errLostRecord(role string, other End) error {
	return fmt.Errorf(`the %s's Worker has lost the record of its move: run the move with the seed that has its other Worker; `+
		`if none has one, annotate it with %s={"to":%q}`, role, MoveAnnotation, other.Seed)
}

// settle decides between two Workers of which neither is on standby: an earlier
// release has begun the move, or somebody has acted by hand. A Worker that runs wins,
// and otherwise the newer snapshot.
func settle(source, destination End) (Step, error) {
	if !related(source, destination) {
		leftover := destination.Phase == Released && source.Phase != Released
		switch {
		case destination.Record.Hop > source.Record.Hop, !source.Active && source.Counter > 0 && destination.Counter > source.Counter:
			return Step{}, errors.New("the destination has the newer state: run the move the other way")
		case !leftover:
			return Step{}, errUnrelated
		}
	}
	loser, side := destination, Destination
	switch {
	case source.Active && destination.Active:
		return Step{}, errors.New("the Worker runs in both seeds, whose MCMs delete each other's new VMs: annotate one of the two with gardener.cloud/operation=migrate at once, and run the move again")
	case destination.Active, !source.Active && newer(destination, source):
		loser, side = source, Source
	}
	if loser.Objects {
		return Step{AskMigrate, side}, nil
	}
	return Step{Yield, side}, nil
}

// newer compares two Workers that do not run. It holds invariant 7.
func newer(a, b End) bool {
	switch {
	case (a.Snapshot == "") != (b.Snapshot == ""):
		return a.Snapshot != ""
	case a.Snapshot == b.Snapshot:
	case a.Counter > 0 && b.Counter > 0 && a.Counter != b.Counter:
		return a.Counter > b.Counter
	case a.Served != b.Served:
		return a.Served // The other one has only a copy, from before this one ran again.
	}
	return a.Record.Hop > b.Record.Hop
}

// lacksSnapshotOf reports whether a Worker that may run has yet to get its snapshot.
func (e End) lacksSnapshotOf(other End) bool {
	return !e.Active && other.Snapshot != "" &&
		(e.Snapshot == "" || other.Record.Grant == e.UID && e.Counter > 0 && other.Counter > e.Counter)
}

// released reports whether nothing is left for the Worker's extension to do. A Worker
// that was never replayed needs no extension at all.
func (e End) released() bool {
	return !e.Active && !e.Objects && e.Phase != New && e.Phase != Sealed && (!e.MigrateBegun || e.Deleting)
}

// leave returns the step for a source that has the right to run.
func leave(source, destination End) (Step, error) {
	switch {
	case source.lacksSnapshotOf(destination):
		return Step{Receive, Source}, nil
	case source.Outdated:
		return Step{}, errors.New("the source's Worker " + rowOf(Outdated).remedy)
	case source.Record.To == "" || source.Record.Standby || source.Record.Worker != source.UID || !source.Held && !source.Deleting:
		return Step{Claim, Source}, nil
	case source.Phase == Migrated && !source.Migrating:
		return Step{}, errors.New("the source was migrated without a snapshot in its status, so its extension leaves the machine state to a gardenlet: move the Shoot through Gardener")
	case !source.released():
		return Step{AskMigrate, Source}, nil
	case source.Snapshot == "":
		return Step{}, ErrNoSnapshot
	default:
		return grant(source, destination), nil
	}
}

// grant gets the destination a Worker that can run, and grants it the right to.
func grant(source, destination End) Step {
	switch {
	case !destination.Exists:
		return Step{Create, Destination}
	case destination.Objects:
		return Step{AskMigrate, Destination}
	case destination.Deleting, destination.namesThirdSeed(source):
		return Step{Remove, Destination}
	case destination.Snapshot != "" && destination.Snapshot != source.Snapshot && !destination.Migrated:
		// Its extension may still be restoring that snapshot, and serves a Migrate only afterwards.
		return Step{AskMigrate, Destination}
	default:
		return Step{Grant, Source}
	}
}

// pass completes the last grant, in whichever direction it went.
func pass(source, destination End) (Step, error) {
	giver, taker, side := source, destination, Destination
	if destination.Record.Grant != "" && (source.Record.Grant == "" || destination.Record.Hop > source.Record.Hop) {
		giver, taker, side = destination, source, Source
	}
	switch {
	case giver.Record.Grant == "" && giver.Record.To == "":
		return Step{}, errors.New("the source's Worker is waiting for another seed, and no Worker of this move may run: run the move with the seed that has the other Worker; " +
			"if none has one, " + override)
	case side == Destination && (giver.Record.Grant != taker.UID || !taker.Exists || taker.Deleting):
		return grant(source, destination), nil
	case giver.Record.Grant != taker.UID:
		return Step{Grant, Destination}, nil
	case giver.Snapshot != "" && giver.Snapshot != taker.Snapshot:
		return Step{Receive, side}, nil
	default:
		return Step{Take, side}, nil
	}
}

// arrive returns the step for a destination that has the right to run, or is the only end left.
func arrive(source, destination End) (Step, error) {
	r := destination.Record
	switch {
	case !source.Exists && !r.open() && !destination.Held && r.Hop > 0:
		return Step{Done, Destination}, nil
	case !source.Exists && (!r.names(source.Seed) && !destination.lostRecord() || destination.namesThirdSeed(source) || destination.standby() && r.To == ""):
		return Step{}, errors.New("the source has no Worker of that name: check its name and namespace")
	case destination.Deleting:
		return Step{}, errors.New("the destination's Worker is being deleted, and has the newest state: run the move the other way")
	case !source.Exists && source.Objects && destination.standby():
		return Step{}, errors.New("the source has machine objects and no Worker: with its MCM stopped, remove their finalizers and delete them")
	case destination.lacksSnapshotOf(source):
		return Step{Receive, Destination}, nil
	case r.From == "" || r.To != "" || r.Standby || !destination.Held && source.Exists:
		return Step{Reclaim, Destination}, nil
	case !destination.Ready:
		return Step{AskRestore, Destination}, nil
	case !source.Exists:
		return Step{Close, Destination}, nil
	case source.Objects:
		return Step{AskMigrate, Source}, nil
	default:
		return Step{Remove, Source}, nil
	}
}
