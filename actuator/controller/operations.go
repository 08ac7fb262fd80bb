package controller

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/wait"
)

var errSuperseded = errors.New("a newer request has arrived")

// operations knows what is running, so that an event can cancel it.
type operations struct {
	mu      sync.Mutex
	cancels map[client.ObjectKey]context.CancelCauseFunc
}

func (o *operations) begin(ctx context.Context, key client.ObjectKey) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cancels[key] = cancel
	return ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.cancels, key)
		cancel(nil)
	}
}

// cancel reports whether there was an operation to cancel.
func (o *operations) cancel(key client.ObjectKey) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	cancel, running := o.cancels[key]
	if running {
		cancel(errSuperseded)
	}
	return running
}

// turn holds one operation's working slot. It frees the slot during each wait.
type turn struct {
	slots *semaphore.Weighted
	// report is told what the operation is waiting for.
	report func(wait.Status)

	mu   sync.Mutex // a provider's wrapper may wait from several goroutines
	held bool
}

// Working implements [wait.Observer].
func (t *turn) Working(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held {
		return nil
	}
	err := t.slots.Acquire(ctx, 1)
	t.held = err == nil
	return err
}

// Waiting implements [wait.Observer].
func (t *turn) Waiting(status wait.Status) {
	t.release()
	t.report(status)
}

func (t *turn) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held {
		t.held = false
		t.slots.Release(1)
	}
}
