package wait

import (
	"cmp"
	"context"
	"time"
)

// Observer follows the waits of one operation. It travels in the context, so
// that it passes through a provider's wrapper around the actuator.
type Observer interface {
	// Waiting is called before each sleep.
	Waiting(Status)
	// Working is called when a check ends the wait. It may block until the operation has a working slot again.
	Working(context.Context) error
}

type observerKey struct{}

// WithObserver has observer follow every wait under the returned context.
func WithObserver(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

// ObserverOf returns the context's observer, or one that does nothing.
func ObserverOf(ctx context.Context) Observer {
	if observer, ok := ctx.Value(observerKey{}).(Observer); ok {
		return observer
	}
	return unobserved{}
}

type unobserved struct{}

func (unobserved) Waiting(Status)                {}
func (unobserved) Working(context.Context) error { return nil }

// slow is how long a call may hold its operation's working slot.
const slow = 15 * time.Second

// IfSlow runs call, and tells the observer of a wait if that takes long.
func IfSlow(ctx context.Context, pending Status, call func(context.Context) error) (err error) {
	observer, told := ObserverOf(ctx), make(chan struct{})
	timer := time.AfterFunc(slow, func() {
		defer close(told)
		observer.Waiting(pending)
	})
	defer func() {
		if !timer.Stop() {
			<-told
			err = cmp.Or(err, observer.Working(ctx))
		}
	}()
	return call(ctx)
}
