package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// Given is what a caller knows beside the objects in the seed.
type Given struct {
	Cluster *delegate.Cluster
	// Gardenlet says that a gardenlet owns the machine state.
	Gardenlet bool
	// Restoring says that the caller is a Restore, whatever the Worker asks for.
	Restoring bool
	// State stands in for a stored state that is missing.
	State []byte
	// ShootState says that a Restore looks there for a state that is missing.
	ShootState bool
}

// View is a Worker as one operation has observed it.
type View struct {
	Facts
	given  Given
	reader client.Reader
	// worker is the caller's, and live the stored one as it was last read.
	worker, live *extensionsv1alpha1.Worker
	// stored is false if the Worker is not in the seed, and live is the caller's too.
	stored bool
	rival  string
	mark   mark
	record Record
	stamp  Stamp
}

// Observe reads the facts from the API server, and brings the Worker's metadata and
// status up to date. For a Worker that is not stored, it returns a view beside the
// NotFound error.
func Observe(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker, given Given) (*View, error) {
	live, rival, notFound := workers.RefreshAndFindRival(ctx, r, worker)
	if client.IgnoreNotFound(notFound) != nil {
		return nil, notFound
	}
	v := &View{given: given, reader: r, worker: worker, rival: rival, stored: live != nil}
	v.read(cmp.Or(live, worker).DeepCopy())
	if err := v.readSeed(ctx); err != nil {
		return nil, err
	}
	return v, notFound
}

// Worker returns the stored Worker as it was last read. Do not change it.
func (v *View) Worker() *extensionsv1alpha1.Worker { return v.live }

// State returns the snapshot that a restore would replay.
func (v *View) State() []byte {
	if workers.HasState(v.live) {
		return workers.State(v.live)
	}
	return v.given.State
}

// read takes the facts that the Worker itself shows.
func (v *View) read(live *extensionsv1alpha1.Worker) {
	v.live, v.mark = live, markOf(live)
	v.record, _ = recordOf(live) // A damaged one counts as lost.
	v.stamp = stampOf(v.State())

	v.Rival = v.rival != ""
	v.Deleting = live.DeletionTimestamp != nil
	v.RestoreAsked = v.given.Restoring || restorePending(live)
	v.MigrateAsked = workers.Request(live) == v1beta1constants.GardenerOperationMigrate || workers.Unfinished(live, gardencorev1beta1.LastOperationTypeMigrate)
	v.Migrated = workers.Migrated(live)
	v.Stage, v.Marker = v.mark.stageFor(live), live.Annotations[ReplayAnnotation] == replayDone
	v.Snapshot, v.Move = v.snapshot(), v.move()
	v.HasRun = live.Status.MachineDeploymentsLastUpdateTime != nil
	v.HadMachines = len(live.Spec.Pools) > 0 && (len(live.Status.MachineDeployments) > 0 || v.Marker) && v.Stage != RunningStage
}

func (v *View) snapshot() Snapshot {
	own := v.stamp.Counter > 0 && v.stamp.By == v.live.UID
	marked := v.Stage != NoStage && v.Stage != CopiedStage
	switch {
	case jsonx.Blank(v.State()) && v.given.ShootState && !v.Marker:
		return OtherSnapshot
	case jsonx.Blank(v.State()):
		return NoSnapshot
	case own && !v.stamp.Sealed && v.stamp.Counter >= v.mark.Counter, marked && v.mark.Snapshot != "" && v.mark.Snapshot == digest(v.State()):
		return KnownSnapshot
	case marked && v.stamp.Counter > 0 && v.stamp.Counter < v.mark.Counter:
		return OlderSnapshot
	case v.stamp.Sealed && own:
		return OwnSeal
	case v.stamp.Sealed:
		return OtherSeal
	default:
		return OtherSnapshot
	}
}

// HasMoveRecord reports whether the Worker is one end of an open component.Move.
func (v *View) HasMoveRecord() bool { return v.record.open() }

func (v *View) move() Move {
	switch {
	case v.record.Standby, v.record.copied(v.live), held(v.live) && !v.record.open():
		return StandbyMove
	case v.record.open():
		return OpenMove
	case v.given.Gardenlet && shoot.Unfinished(v.given.Cluster, gardencorev1beta1.LastOperationTypeRestore):
		return GardenletRestores
	case v.given.Gardenlet && shoot.Unfinished(v.given.Cluster, gardencorev1beta1.LastOperationTypeMigrate),
		!v.given.Gardenlet && workers.Request(v.live) == v1beta1constants.GardenerOperationRestore:
		return OpenMove
	default:
		return NoMove
	}
}

// readSeed takes the other facts, as far as they can matter.
func (v *View) readSeed(ctx context.Context) (err error) {
	namespace := v.live.Namespace
	if v.Objects, err = machines.Any(ctx, v.reader, namespace, machines.Deployments|machines.Classes); err != nil {
		return err
	}
	v.SavedMachines = !v.Objects && len(v.live.Spec.Pools) > 0 && namesMachines(v.State())
	if v.Stage != NoStage && v.Stage != CopiedStage {
		return nil
	}
	fence, err := mcm.FencedBy(ctx, v.reader, namespace)
	// A Worker that has lost its mark just after Migrate stopped MCM has released nothing.
	// Its objects are newer than its snapshot.
	whole := v.Stage == NoStage && v.HasRun && v.Objects && strings.HasPrefix(fence, running)
	v.Fenced = fence != "" && !whole
	return err
}

// Confirm holds invariant 9. It reads the Worker again, and returns [ErrOvertaken] if
// the operation may not go on. Call it between reading an object and a conditional
// write to it: whoever has moved the Worker on since has changed that object too.
func (v *View) Confirm(ctx context.Context, op Operation) error {
	live, err := workers.Find(ctx, v.reader, client.ObjectKeyFromObject(v.live))
	if err != nil || live == nil && !v.stored {
		return err
	}
	return v.Holds(live, op)
}

// ConfirmAndPatchStatus is [View.Confirm], and then [workers.PatchStatus]. If nobody has
// written to the Worker since it was observed, one conditional write does both.
func (v *View) ConfirmAndPatchStatus(ctx context.Context, c client.Client, op Operation, change func(*extensionsv1alpha1.WorkerStatus)) error {
	if v.worker.ResourceVersion == v.live.ResourceVersion && v.Holds(v.live, op) == nil {
		if _, err := workers.PutStatus(ctx, c, v.worker, v.live, change); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if err := v.Confirm(ctx, op); err != nil {
		return err
	}
	return workers.PatchStatus(ctx, c, v.worker, change)
}

// Guard returns [View.Confirm] as a function.
func (v *View) Guard(op Operation) func(context.Context) error {
	return func(ctx context.Context) error { return v.Confirm(ctx, op) }
}

// Holds is [View.Confirm] for a Worker that the caller has just read. It is nil if it is gone.
func (v *View) Holds(live *extensionsv1alpha1.Worker, op Operation) error {
	if cause := v.overtakenBy(live, op); cause != "" {
		return fmt.Errorf("%w: %s %s during the operation; the next attempt starts from there", ErrOvertaken, kube.Describe(v.live), cause)
	}
	return nil
}

// RefuseSuccessor fails if the caller's Worker was deleted, and live is a later one of its name. live may be nil.
func RefuseSuccessor(worker, live *extensionsv1alpha1.Worker) error {
	if live == nil || worker.UID == "" || worker.UID == live.UID {
		return nil
	}
	return fmt.Errorf("%w: %s was deleted and created again during the operation; the next attempt starts from there", ErrOvertaken, kube.Describe(live))
}

func (v *View) overtakenBy(live *extensionsv1alpha1.Worker, op Operation) string {
	if live == nil || live.UID != cmp.Or(v.worker.UID, v.live.UID) {
		return "was deleted"
	}
	now := *v
	now.read(live)
	switch {
	case now.mark != v.mark, now.Active() != v.Active(), now.Phase().Verdict(op) == Refuse:
		return "changed to phase " + string(now.Phase())
	case op == Reconcile && v.superseded(live):
		return "got a newer request"
	default:
		return ""
	}
}

// superseded reports whether a Reconcile works to a spec or a Cluster that may have
// been replaced, and applied by another replica.
func (v *View) superseded(live *extensionsv1alpha1.Worker) bool {
	const requestTime = v1beta1constants.GardenerTimestamp
	return live.Generation != v.live.Generation || live.Annotations[requestTime] != v.live.Annotations[requestTime] ||
		v.worker.Generation > 0 && v.worker.Generation < live.Status.ObservedGeneration
}
