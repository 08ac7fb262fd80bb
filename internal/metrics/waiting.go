package metrics

import (
	"context"
	"sync/atomic"

	"github.com/workerkit/workerkit/internal/wait"
)

// waiter counts one operation in the gauge for as long as it waits.
type waiter struct {
	next    wait.Observer
	counted atomic.Bool
}

// Waiting implements [wait.Observer].
func (w *waiter) Waiting(status wait.Status) {
	if !w.counted.Swap(true) {
		waiting.Inc()
	}
	w.next.Waiting(status)
}

// Working implements [wait.Observer].
func (w *waiter) Working(ctx context.Context) error {
	defer w.leave()
	return w.next.Working(ctx)
}

func (w *waiter) leave() {
	if w.counted.Swap(false) {
		waiting.Dec()
	}
}
