package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

const (
	// StageAnnotation holds a mark.
	StageAnnotation = "workerkit.github.io/stage"

	// ReplayAnnotation is what earlier releases know of a restore, so it is kept up
	// to date beside the mark.
	ReplayAnnotation = "workerkit.github.io/replay"
	// replayPending keeps an unfinished restore known when the next request has
	// replaced the operation annotation and the last operation.
	replayPending = "pending"
	// replayDone is the marker: every saved Machine was read back in this seed.
	replayDone = "done"
)

// mark says what the extension has last done with a Worker's machine objects.
type mark struct {
	// Worker is the UID for which the mark holds.
	Worker types.UID `json:"worker"`
	Stage  string    `json:"stage"`
	// Counter is that of the newest snapshot that the Worker has had, plus one if
	// it has replayed that.
	Counter int `json:"counter"`
	// Snapshot is the digest of the one from which the Worker runs.
	Snapshot string `json:"snapshot,omitempty"`
	// Since is the Worker's resourceVersion when the stage began. It tells one
	// attempt from the next.
	Since string `json:"since"`
}

const (
	running   = "running"
	replaying = "replaying"
	releasing = "releasing"
)

var stages = map[string]Stage{running: RunningStage, replaying: ReplayingStage, releasing: ReleasingStage}

// markOf takes a damaged mark for none.
func markOf(worker *extensionsv1alpha1.Worker) mark {
	var m mark
	if json.Unmarshal([]byte(worker.Annotations[StageAnnotation]), &m) != nil || stages[m.Stage] == NoStage {
		return mark{}
	}
	return m
}

func (m mark) stageFor(worker *extensionsv1alpha1.Worker) Stage {
	if m.Stage != "" && m.Worker != worker.UID {
		return CopiedStage
	}
	return stages[m.Stage]
}

// Fence returns the value for the fence on MCM's Deployment. It changes with each
// stage, and so fails every start of MCM that was decided in an earlier one.
func (v *View) Fence() string {
	return v.mark.Stage + "-" + v.mark.Since
}

// MarkRunning notes that the machine objects are this Worker's. It comes before
// the first write to them.
func (v *View) MarkRunning(ctx context.Context, c client.Client, op Operation) error {
	replay := v.live.Annotations[ReplayAnnotation]
	if !v.stored || v.Stage == RunningStage && (replay != replayPending || v.Phase() == Sealed) {
		v.Objects = true
		return nil
	}
	if replay == replayPending {
		replay = ""
	}
	counter := max(v.counter(), 1)
	if v.Stage != RunningStage && v.stamp.Sealed {
		counter++ // An earlier release has replayed it.
	}
	return v.write(ctx, c, op, mark{Stage: running, Counter: counter, Snapshot: digest(v.State())}, replay)
}

// MarkReplaying comes before the first write of a replay.
func (v *View) MarkReplaying(ctx context.Context, c client.Client) error {
	if v.Stage == ReplayingStage && !v.Marker {
		return v.Confirm(ctx, Restore)
	}
	return v.RestartReplay(ctx, c)
}

// RestartReplay ends any replay that another replica still has in flight. It comes before
// the objects of that replay are removed, so that it cannot set the marker without them.
func (v *View) RestartReplay(ctx context.Context, c client.Client) error {
	return v.write(ctx, c, Restore, mark{Stage: replaying, Counter: v.stamp.Counter}, replayPending)
}

// MarkReplayed sets the marker, and raises the counter if there was a replay.
func (v *View) MarkReplayed(ctx context.Context, c client.Client) error {
	next := mark{Stage: running, Counter: v.counter() + 1, Snapshot: digest(v.State())}
	if v.Active() && v.Stage == RunningStage {
		if v.Marker {
			return nil
		}
		next.Counter = v.counter()
	}
	return v.write(ctx, c, Restore, next, replayDone)
}

// MarkReleasing makes the stored snapshot final. It comes before the release of the
// first Machine, and ends any replay that another replica still has in flight.
func (v *View) MarkReleasing(ctx context.Context, c client.Client) error {
	if v.Stage == ReleasingStage && !v.Marker {
		return nil
	}
	replay := ""
	if !v.stamp.Sealed {
		replay = replayPending // That is how an earlier release knows to keep this state.
	}
	return v.write(ctx, c, Migrate, mark{Stage: releasing, Counter: v.stamp.Counter}, replay)
}

// RemoveMarker comes when the snapshot is taken, or is left to gardenlet. A Restore in
// this seed then replays again.
func (v *View) RemoveMarker(ctx context.Context, c client.Client, op Operation) error {
	if !v.Marker {
		return nil
	}
	return v.write(ctx, c, op, v.mark, "")
}

// write stores a mark, unless the operation has been overtaken or the snapshot that the mark refers to has been replaced.
func (v *View) write(ctx context.Context, c client.Client, op Operation, next mark, replay string) error {
	var written *extensionsv1alpha1.Worker
	err := workers.Update(ctx, c, v.worker, func(live *extensionsv1alpha1.Worker) error {
		if err := v.Holds(live, op); err != nil {
			return err
		}
		if !v.Active() && !bytes.Equal(workers.State(live), workers.State(v.live)) {
			return fmt.Errorf("%w: %s got another snapshot during the operation; the next attempt uses that", ErrOvertaken, kube.Describe(live))
		}
		if replay == replayDone && !v.Active() {
			// Left in place, they would give up VMs in every later move.
			for _, key := range workers.ReplayAnnotations {
				delete(live.Annotations, key)
			}
		}
		next.Worker, next.Since = live.UID, cmp.Or(next.Since, live.ResourceVersion)
		setJSON(live, StageAnnotation, next)
		delete(live.Annotations, ReplayAnnotation)
		if replay != "" {
			live.Annotations[ReplayAnnotation] = replay
		}
		written = live
		return nil
	})
	if err != nil {
		return err
	}
	v.read(written)
	// What was read of an empty namespace does not hold for one that this operation fills.
	v.Objects = v.Objects || next.Stage == running
	return nil
}

// PutSnapshot stores a stamped snapshot, unless the Worker has changed since it was observed.
func (v *View) PutSnapshot(ctx context.Context, c client.Client, stamped []byte) error {
	written, err := workers.PutStatus(ctx, c, v.worker, v.live, func(status *extensionsv1alpha1.WorkerStatus) {
		status.State = &runtime.RawExtension{Raw: stamped}
	})
	if err == nil {
		v.read(written)
	}
	return err
}

func setJSON[T mark | Record](worker *extensionsv1alpha1.Worker, key string, value T) {
	data, _ := json.Marshal(value) //nolint:errchkjson // Strings, numbers and booleans always encode.
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, key, string(data))
}

func restorePending(worker *extensionsv1alpha1.Worker) bool {
	return workers.Request(worker) == v1beta1constants.GardenerOperationWaitForState ||
		workers.Request(worker) == v1beta1constants.GardenerOperationRestore ||
		workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore) ||
		worker.Annotations[ReplayAnnotation] == replayPending
}

// KeepPending notes a pending restore on the Worker, before a write removes the
// request or the last operation that shows it. It reports whether it had to.
func KeepPending(worker *extensionsv1alpha1.Worker) bool {
	if worker.Annotations[ReplayAnnotation] != "" || !restorePending(worker) {
		return false
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, ReplayAnnotation, replayPending)
	return true
}

// MarksDiffer reports whether the extension has written a mark between two versions of a Worker.
func MarksDiffer(before, after *extensionsv1alpha1.Worker) bool {
	differs := func(key string) bool { return before.Annotations[key] != after.Annotations[key] }
	return differs(ReplayAnnotation) || differs(StageAnnotation) && after.Annotations[StageAnnotation] != ""
}

// WithoutMarks returns the annotations that a Worker's successor in another seed inherits.
func WithoutMarks(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	for _, key := range []string{
		v1beta1constants.GardenerOperation, v1beta1constants.GardenerTimestamp, v1beta1constants.ConfirmationDeletion,
		corev1.LastAppliedConfigAnnotation, StageAnnotation, ReplayAnnotation, MoveAnnotation, RecoveryAnnotation,
	} {
		delete(kept, key)
	}
	return kept
}

// Glance is [Observe] for a caller that has only the Worker. It assumes that the
// namespace has machine objects.
func Glance(worker *extensionsv1alpha1.Worker) *View {
	v := &View{worker: worker, stored: true, Facts: Facts{Objects: true}}
	v.read(worker)
	return v
}

// Accepts reports whether a caller may replace the Worker's snapshot with another. It
// holds invariant 7 as far as the two have counters.
func (v *View) Accepts(state []byte) bool {
	offered := stampOf(state).Counter
	if offered > 0 && v.stamp.Counter > 0 && offered != v.stamp.Counter {
		return offered > v.stamp.Counter && !v.Active()
	}
	return !workers.HasState(v.live) || v.Migrated || !namesMachines(v.State()) && !v.HasRun
}

// HasSealedSnapshot reports whether the stored snapshot is sealed, and has not been replayed here.
func (v *View) HasSealedSnapshot() bool {
	return v.stamp.Sealed && !v.Active()
}

// HasReplayed reports whether a Worker whose last operation has succeeded is done with
// its snapshot. Gardener's actuator writes no mark, and leaves a pending restore noted.
func (v *View) HasReplayed() bool {
	servedByGardener := v.Stage == NoStage && !v.stamp.Sealed && !workers.Unfinished(v.live, gardencorev1beta1.LastOperationTypeRestore)
	return !v.Migrated && (v.Active() || servedByGardener)
}
