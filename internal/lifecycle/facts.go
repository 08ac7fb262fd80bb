package lifecycle

// Facts is all that a Worker's phase depends on.
type Facts struct {
	// Rival: another Worker owns the namespace's machine objects.
	Rival bool
	// Deleting: the Worker has a deletion timestamp.
	Deleting bool
	// RestoreAsked and MigrateAsked: that operation is requested or unfinished.
	RestoreAsked, MigrateAsked bool
	// Migrated: the last operation is a Migrate that has succeeded.
	Migrated bool

	Stage Stage
	// Marker: a replay has finished. Every release sets it, and it may be a copy.
	Marker   bool
	Snapshot Snapshot
	Move     Move

	// Objects: the namespace has a MachineDeployment or a MachineClass.
	Objects bool
	// Fenced: a Migrate or Restore keeps MCM stopped, and may have changed the objects.
	Fenced bool
	// HasRun: a Reconcile has written the Worker's status.
	HasRun bool
	// SavedMachines: the Worker has pools, and a state that names machines or cannot be read.
	SavedMachines bool
	// HadMachines: the Worker has pools, and its status or its marker shows that they ran.
	HadMachines bool
}

// Stage is what the Worker's stage annotation says.
type Stage int

// The stages.
const (
	// NoStage: the Worker is new, or Gardener's actuator or an earlier release has served it.
	NoStage Stage = iota
	// CopiedStage: the annotation was written for a Worker with another UID.
	CopiedStage
	RunningStage
	ReplayingStage
	ReleasingStage
)

// Snapshot is how status.state relates to the Worker.
type Snapshot int

// The kinds of snapshot.
const (
	NoSnapshot Snapshot = iota
	// KnownSnapshot: this Worker has saved it while running, or has replayed it.
	KnownSnapshot
	// OlderSnapshot: its counter is lower than the Worker's.
	OlderSnapshot
	// OwnSeal: this Worker's Migrate has sealed it.
	OwnSeal
	// OtherSeal: another Worker, or an earlier release, has sealed it.
	OtherSeal
	// OtherSnapshot is any other, such as gardenlet's.
	OtherSnapshot
)

// Move is the Worker's part in a move.
type Move int

// The parts.
const (
	NoMove Move = iota
	// OpenMove: the Worker is one end of a move, and has the right to run.
	OpenMove
	// StandbyMove: the other end has that right, or the record of who has it is lost.
	StandbyMove
	// GardenletRestores: the Cluster shows a Shoot that gardenlet is restoring.
	GardenletRestores
)
