package lifecycle

// Phase is where a Worker is in its life.
type Phase string

// In these phases the machine objects are the truth.
const (
	// New: nothing shows that the Worker has VMs.
	New Phase = "New"
	// Running is the ordinary phase.
	Running Phase = "Running"
	// Deleting: its VMs are to be deleted.
	Deleting Phase = "Deleting"
	// Moving: it runs here, but a move to or from this seed is still open.
	Moving Phase = "Moving"
	// Staying: a move was turned back before anything was sealed, and its Restore has yet to set the marker.
	Staying Phase = "Staying"
	// Migrating: a Migrate is asked for, and has sealed nothing.
	Migrating Phase = "Migrating"
	// Migrated: gardenlet saves and releases the objects next.
	Migrated Phase = "Migrated"
	// Sealed: the snapshot is sealed, and at most the classes are released.
	Sealed Phase = "Sealed"
)

// In these the stored snapshot is, or the other end of a move.
const (
	// Releasing: some of the objects may be left.
	Releasing Phase = "Releasing"
	// Released: Migrate has succeeded.
	Released Phase = "Released"
	// AwaitingState: a restore is due, and its snapshot has not arrived.
	AwaitingState Phase = "AwaitingState"
	// Replaying: a restore is due, and some of the objects may exist.
	Replaying Phase = "Replaying"
	// Stranded: the Worker has had VMs, has no objects here, and nobody has asked for a restore.
	Stranded Phase = "Stranded"
	// Outdated: somebody has replaced its snapshot with an older one.
	Outdated Phase = "Outdated"
	// Standby: the other end of its move has the right to run.
	Standby Phase = "Standby"
	// Second: another Worker owns the namespace.
	Second Phase = "Second"
)

// Phase decides on the facts.
func (f Facts) Phase() Phase {
	switch {
	case f.Rival:
		return Second
	case f.Active():
		return f.activePhase()
	case f.Move == StandbyMove:
		return Standby
	default:
		return f.inactivePhase()
	}
}

// Active reports whether the Worker's machine objects are complete in this seed, so that MCM may run.
func (f Facts) Active() bool {
	switch f.stage() {
	case RunningStage:
		// An empty namespace is expected if the Worker has no machines, or is deleting them.
		return !f.snapshotTakesOver() && (f.Objects || f.Deleting || (f.HasRun || f.Marker) && !f.SavedMachines)
	case NoStage:
		return f.Objects && (f.Marker || f.undisturbed())
	case CopiedStage:
		// A whole namespace may have been restored from a backup, with new UIDs.
		return f.Objects && !f.Fenced && (f.Marker || f.undisturbed())
	default:
		return false
	}
}

// stage ignores one that an earlier release has overtaken by finishing a replay.
// This release removes the marker whenever it leaves the running stage.
func (f Facts) stage() Stage {
	if f.Marker && (f.Stage == ReplayingStage || f.Stage == ReleasingStage) {
		return NoStage
	}
	return f.Stage
}

func (f Facts) sealed() bool {
	return f.Snapshot == OwnSeal || f.Snapshot == OtherSeal
}

// undisturbed reports whether no move has touched a Worker that has no stage of its own.
func (f Facts) undisturbed() bool {
	nothingToReplay := f.Stage == NoStage && f.HasRun && f.Snapshot == NoSnapshot
	return (!f.RestoreAsked || nothingToReplay) && !f.sealed() && !f.Fenced
}

// snapshotTakesOver reports whether a Worker that has run here must now be restored from its snapshot.
func (f Facts) snapshotTakesOver() bool {
	switch f.Snapshot {
	case OwnSeal, OtherSeal:
		return true
	case OtherSnapshot:
		return f.RestoreAsked
	case NoSnapshot:
		// The snapshot may be on its way. Until it is here, objects are all that there is.
		return f.RestoreAsked && !f.Objects && !f.Marker && !f.MigrateAsked
	default:
		return false
	}
}

func (f Facts) activePhase() Phase {
	switch {
	case f.Migrated && !f.Marker:
		return Migrated
	case f.MigrateAsked:
		return Migrating
	case f.Move != NoMove && f.RestoreAsked && !f.Marker:
		return Staying
	case f.Move != NoMove:
		return Moving
	case f.Deleting:
		return Deleting
	default:
		return Running
	}
}

func (f Facts) inactivePhase() Phase {
	stage := f.stage()
	switch {
	case f.Snapshot == OlderSnapshot:
		return Outdated
	case stage == RunningStage && f.Snapshot == OwnSeal && f.Objects:
		return Sealed
	case f.leaving() && f.Migrated:
		return Released
	case f.leaving():
		return Releasing
	case stage == ReplayingStage, f.RestoreAsked, f.Move == GardenletRestores:
		if f.Snapshot == NoSnapshot {
			return AwaitingState
		}
		return Replaying
	case stage == CopiedStage, stage == NoStage && f.Fenced, f.Migrated:
		return Stranded
	case (f.SavedMachines || f.HadMachines) && !f.Deleting:
		return Stranded
	default:
		return New
	}
}

// leaving reports whether a Migrate has begun to release the objects.
func (f Facts) leaving() bool {
	switch f.stage() {
	case ReleasingStage:
		return true
	case ReplayingStage, CopiedStage:
		return false
	default:
		return f.Snapshot == OwnSeal || f.Snapshot == OtherSeal && !f.RestoreAsked
	}
}
