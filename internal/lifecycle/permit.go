package lifecycle

import (
	"errors"
	"fmt"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// Operation is a column of the table.
type Operation int

// The operations. Plan asks as Reconcile does. ForceDelete deletes no VM, so it
// only has to leave a second Worker's namespace alone.
const (
	Reconcile Operation = iota
	Save
	Migrate
	// Annotate is Migrate under a gardenlet.
	Annotate
	Restore
	Delete
	operations
)

// Verdict is what an operation may do.
type Verdict string

// The verdicts.
const (
	GoOn Verdict = "go on"
	// Skip: there is nothing to do. For Restore, only the replay is skipped.
	Skip Verdict = "skip"
	// ReleaseOnly: keep the stored snapshot, and remove the machine objects without touching a VM.
	ReleaseOnly Verdict = "release only"
	// ReleaseFirst: finish the Migrate, and then go on.
	ReleaseFirst Verdict = "release first"
	Refuse       Verdict = "refuse"
)

type row struct {
	phase    Phase
	verdicts [operations]Verdict
	// remedy explains the row's refusals.
	remedy string
}

const (
	restoreIt = "restore it in the one seed where its machines are to run"
	override  = "remove its annotation and its finalizer " + MoveAnnotation
)

// table is printed in docs/migration.md.
var table = []row{
	// phase, {Reconcile, Save, Migrate, Annotate, Restore, Delete}
	{New, [...]Verdict{GoOn, Skip, GoOn, GoOn, GoOn, GoOn}, ""},
	{Running, [...]Verdict{GoOn, GoOn, GoOn, GoOn, Skip, GoOn}, ""},
	{Deleting, [...]Verdict{GoOn, Skip, GoOn, GoOn, Skip, GoOn}, ""},
	{Moving, [...]Verdict{GoOn, GoOn, GoOn, GoOn, Skip, Refuse},
		"is being moved, so deleting it would delete VMs that the other seed is to take over"},
	{Staying, [...]Verdict{Refuse, GoOn, GoOn, GoOn, Skip, Refuse},
		"is being moved, and a restore is due: " + restoreIt},
	{Migrating, [...]Verdict{Refuse, Skip, GoOn, GoOn, Skip, Refuse},
		"is being moved: let its Migrate finish, or cancel that by annotating it with gardener.cloud/operation=reconcile"},
	{Migrated, [...]Verdict{Refuse, Skip, GoOn, GoOn, GoOn, Skip},
		"is being moved by gardenlet: " + restoreIt},
	{Sealed, [...]Verdict{Refuse, Skip, GoOn, ReleaseOnly, ReleaseFirst, ReleaseOnly},
		"is being moved: " + restoreIt},
	{Releasing, [...]Verdict{Refuse, Skip, ReleaseOnly, ReleaseOnly, ReleaseFirst, ReleaseOnly},
		"is being moved: " + restoreIt},
	{Released, [...]Verdict{Refuse, Skip, ReleaseOnly, ReleaseOnly, ReleaseFirst, ReleaseOnly},
		"is being moved: " + restoreIt},
	{AwaitingState, [...]Verdict{Refuse, Skip, ReleaseOnly, Refuse, GoOn, ReleaseOnly},
		"is being moved, and waits for its snapshot: " + restoreIt},
	{Replaying, [...]Verdict{Refuse, Skip, ReleaseOnly, Refuse, GoOn, ReleaseOnly},
		"is being moved, and its restore is unfinished: " + restoreIt},
	{Stranded, [...]Verdict{Refuse, Skip, ReleaseOnly, Refuse, GoOn, ReleaseOnly},
		"is being moved, or is a copy, so VMs may be running that have no Machine here: " + restoreIt +
			`; if it has no VMs, restore it with {"machineDeployments":{}} as its status.state`},
	{Outdated, [...]Verdict{Refuse, Skip, Refuse, Refuse, Refuse, ReleaseOnly},
		"has a snapshot that is older than one that it had before: put the newest into status.state; " +
			"to use this one, and lose the VMs that it lacks, remove the annotation " + StageAnnotation},
	{Standby, [...]Verdict{Refuse, Skip, ReleaseOnly, ReleaseOnly, Refuse, ReleaseOnly},
		"is being moved, and may be running in the other seed: run the move again, or the other way to go back; " +
			"if no other seed can run this Worker any more, " + override},
	{Second, [...]Verdict{Refuse, Skip, Refuse, Refuse, Refuse, Skip}, ""},
}

func rowOf(phase Phase) row {
	return table[slices.IndexFunc(table, func(r row) bool { return r.phase == phase })]
}

// Verdict looks the operation up in the table.
func (p Phase) Verdict(op Operation) Verdict {
	return rowOf(p).verdicts[op]
}

// Errors that this package's callers pass on.
var (
	// ErrSealed is documented where it is exported, in package state.
	ErrSealed = errors.New("the machines are protected during a move")
	// ErrOvertaken means that the Worker has changed under an operation, which may
	// belong to a replica that has lost its lease.
	ErrOvertaken = errors.New("the operation is out of date")
)

// Permit returns the table's verdict, and for a refusal the error with its remedy.
func (v *View) Permit(op Operation) (Verdict, error) {
	r := rowOf(v.Phase())
	switch {
	case r.verdicts[op] != Refuse:
		return r.verdicts[op], nil
	case r.phase == Second:
		return Refuse, fmt.Errorf("%w: the machines in namespace %s belong to Worker %s, so delete Worker %s, which touches none of them",
			workers.ErrSecondWorker, v.live.Namespace, v.rival, v.live.Name)
	case op == Delete && (r.phase == Moving || r.phase == Staying):
		return Refuse, fmt.Errorf("%w: %s %s; %s", ErrSealed, kube.Describe(v.live), rowOf(Moving).remedy, v.howToCloseTheMove())
	default:
		return Refuse, fmt.Errorf("%w: %s %s", ErrSealed, kube.Describe(v.live), r.remedy)
	}
}

func (v *View) howToCloseTheMove() string {
	switch {
	case v.given.Gardenlet:
		return "if gardenlet is migrating the Shoot away, let it go on; if it is restoring the Shoot, remove the Worker's finalizer " +
			workers.Finalizer + ", which leaves the machines as they are, and gardenlet creates the Worker again"
	case v.record.open() || held(v.live):
		return "run the move that takes it out of this seed, or to delete the VMs, " + override
	default:
		return "to take it out of this seed, annotate it with gardener.cloud/operation=migrate; to delete the VMs, remove its annotation " + v1beta1constants.GardenerOperation
	}
}

// RequireSnapshotIsKept returns an error if the Worker is being deleted while it may
// have the only copy of its snapshot. The error keeps the controller's finalizer on it.
func (v *View) RequireSnapshotIsKept() error {
	// A Worker that was terminating when Move claimed it could not get the move's finalizer.
	handingOver := v.Phase() == Standby && v.record.To != ""
	fromBackup := v.live.Annotations[RecoveryAnnotation] != "" && v.stamp.By != v.live.UID
	if v.Phase() != Sealed && v.Phase() != Releasing && !handingOver || fromBackup && !handingOver ||
		!v.Deleting || held(v.live) || v.live.Status.LastOperation == nil || !namesMachines(workers.State(v.live)) {
		return nil
	}
	return fmt.Errorf("%w: %s was deleted before its Migrate had succeeded, and has the only snapshot of its VMs; "+
		"move it with component.Move, or restore its status.state in another seed and then remove its finalizer %s",
		ErrSealed, kube.Describe(v.live), workers.Finalizer)
}
