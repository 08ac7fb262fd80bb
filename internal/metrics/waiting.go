package metrics

import (
	"context"

	"github.com/workerkit/workerkit/internal/wait"
)

// waiter counts one operation in the gauge for as long as it waits.
type waiter struct {
	next    wait.Observer
	counted bool
}

// Waiting implements [wait.Observer].
func (w *waiter) Waiting(status wait.Status) {
	if !w.counted {
		w.counted = true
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
	if w.counted {
		w.counted = false
		waiting.Dec()
	}
}
