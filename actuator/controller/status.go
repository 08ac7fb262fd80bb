package controller

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

const (
	// progressDelay is the time before the first progress write, so a quick operation has none.
	progressDelay = 2 * time.Second
	// progressInterval is the least time between two progress writes.
	progressInterval = 10 * time.Second
)

// heldBack matches what [describeFailure] says of a pause, or of the roll guard's refusal, if nothing else has failed.
var heldBack = regexp.MustCompile(`^\w+ (cannot finish: |failed: ` + rollout.ErrUnaskedRoll.Error() + `)`)

func describeFailure(operation gardencorev1beta1.LastOperationType, failure error) string {
	if errors.Is(failure, rollout.ErrPaused) {
		return fmt.Sprintf("%s cannot finish: %v", operation, failure)
	}
	return fmt.Sprintf("%s failed: %v", operation, failure)
}

// setLastOperation records the start of the operation, or how it ended.
func (j *job) setLastOperation(ctx context.Context, outcome gardencorev1beta1.LastOperationState, percent int32, description string, failure error) error {
	last := j.lastOperation(outcome, percent, description)
	if j.operation == opMigrate && outcome == gardencorev1beta1.LastOperationStateSucceeded {
		return j.setMigrated(ctx, last)
	}
	// The fields are written in full, because progress writes do not update j.worker,
	// and a patch computed from that would miss them.
	status := map[string]any{"lastOperation": last}
	switch outcome {
	case gardencorev1beta1.LastOperationStateSucceeded:
		status["observedGeneration"], status["lastError"] = j.asked.Generation, nil
	case gardencorev1beta1.LastOperationStateError:
		status["observedGeneration"] = j.asked.Generation
		status["lastError"] = map[string]any{"description": last.Description, "codes": delegate.Codes(failure), "lastUpdateTime": last.LastUpdateTime}
	}
	return workers.MergeStatus(ctx, j.client, j.worker, status)
}

// setMigrated is conditional. A replica that has lost its lease could otherwise report
// a Worker as migrated that runs here again, and nothing would reconcile that.
func (j *job) setMigrated(ctx context.Context, last gardencorev1beta1.LastOperation) error {
	return workers.UpdateStatus(ctx, j.client, j.worker, func(live *extensionsv1alpha1.Worker) error {
		if begun := live.Status.LastOperation; live.UID != j.asked.UID || begun == nil || begun.Type != opMigrate {
			return fmt.Errorf("%w: another operation has begun on %s", lifecycle.ErrOvertaken, kube.Describe(live))
		}
		live.Status.LastOperation, live.Status.LastError, live.Status.ObservedGeneration = &last, nil, j.asked.Generation
		return nil
	})
}

func (j *job) lastOperation(outcome gardencorev1beta1.LastOperationState, percent int32, description string) gardencorev1beta1.LastOperation {
	return gardencorev1beta1.LastOperation{
		Type: j.operation, State: outcome, Progress: percent, LastUpdateTime: metav1.NewTime(time.Now()),
		Description: prose.Plain(description, prose.MaxStatusText),
	}
}

// progress writes what an operation is waiting for to its Worker.
type progress struct {
	latest chan wait.Status
	stop   func()
}

// set never blocks, and replaces a status that has not been written yet.
func (p progress) set(status wait.Status) {
	select {
	case <-p.latest:
	default:
	}
	select {
	case p.latest <- status:
	default:
	}
}

func (j *job) reportProgress(ctx context.Context) progress {
	latest, stopped := make(chan wait.Status, 1), make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		var written wait.Status
		for pause := progressDelay; ; pause = progressInterval {
			select {
			case <-time.After(pause):
			case <-stopped:
				return
			}
			for changed := false; !changed; {
				select {
				case status := <-latest:
					changed, written = status != written, status
				case <-stopped:
					return
				}
			}
			j.writeProgress(ctx, written)
		}
	})
	// A write in flight is awaited, not cancelled: it could land after the result.
	return progress{latest: latest, stop: func() { close(stopped); writer.Wait() }}
}

func (j *job) writeProgress(ctx context.Context, status wait.Status) {
	percent := int32(1)
	if status.Total > 0 {
		percent += 98 * status.Updated / status.Total
	}
	fields := map[string]any{"lastOperation": j.lastOperation(gardencorev1beta1.LastOperationStateProcessing, percent, status.String())}
	// Gardenlet fails after 30 seconds of any last error, so it would report a resumed roll as
	// paused for as long as that takes. If the roll is still held back, this operation ends by saying so.
	if earlier := j.asked.Status.LastError; earlier != nil && heldBack.MatchString(earlier.Description) {
		fields["lastError"] = nil
	}
	if err := workers.MergeStatus(ctx, j.client, j.asked.DeepCopy(), fields); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot report the progress")
	}
}
