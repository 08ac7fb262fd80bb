package controller

import (
	"context"
	"fmt"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cancelGrace is how long an operation may take to return once its context has ended.
const cancelGrace = 10 * time.Second

// reportIfOverdue frees the slot of an operation that ignores the end of its
// context, and says so in the status. The operation keeps its place in the work
// queue, so no other starts for the Worker before it has returned.
func (j *job) reportIfOverdue(ctx context.Context) (returned func()) {
	done, reported := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(reported)
		select {
		case <-done:
		case <-time.After(cancelGrace):
			j.turn.release()
			j.writeOverdue(ctx)
		}
	})
	return func() {
		close(done)
		if !stop() {
			<-reported
		}
	}
}

func (j *job) writeOverdue(ctx context.Context) {
	failure := fmt.Errorf("%s was cancelled (%w) and does not return, because the provider's code ignores its context. "+
		"No other operation starts for this Worker until it does: restart the extension", j.operation, context.Cause(ctx))
	log := logr.FromContextOrDiscard(ctx)
	log.Error(failure, "The operation does not return")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	// A copy, because the operation is still using j.worker.
	report := job{reconciler: j.reconciler, operation: j.operation, asked: j.asked, worker: j.asked.DeepCopy()}
	if err := report.setLastOperation(ctx, gardencorev1beta1.LastOperationStateError, 50, failure.Error(), failure); client.IgnoreNotFound(err) != nil {
		log.Error(err, "Cannot report that the operation does not return")
	}
}
