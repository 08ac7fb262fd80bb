package steps

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
)

// defaultLimit saturates an API server. More only queues up there.
const defaultLimit = 32

type limitKey struct{}

// WithLimit bounds the calls in flight under ctx. A limit of 1 makes their
// order repeatable.
func WithLimit(ctx context.Context, limit int) context.Context {
	return context.WithValue(ctx, limitKey{}, limit)
}

// maxThrottled is how long a throttled call is repeated. It is a time and not a
// count, so it also holds for a step that calls [EachInParallel] itself, and for a client
// that retries on its own.
const maxThrottled = 2 * time.Minute

var throttled = utilwait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.7, Jitter: 0.3, Steps: math.MaxInt, Cap: 30 * time.Second}

// EachInParallel calls do for every item, and repeats a call that the server throttled.
// After the first failure it starts no more. It returns that failure once all
// started calls have returned, so none lands after the caller has moved on.
func EachInParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	limit, ok := ctx.Value(limitKey{}).(int)
	if !ok {
		limit = defaultLimit
	}
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if failed.Err() != nil {
				return failed.Err()
			}
			return retryIfThrottled(failed, func() error { return do(ctx, item) })
		})
	}
	return group.Wait()
}

// InParallel runs independent steps as [EachInParallel] runs items.
func InParallel(ctx context.Context, steps ...func(context.Context) error) error {
	return EachInParallel(ctx, steps, func(ctx context.Context, step func(context.Context) error) error { return step(ctx) })
}

// Start runs a step in the background, and returns the function that waits for its result.
// Call that at least once.
func Start(ctx context.Context, step Step) (wait func() error) {
	var err error
	done := make(chan struct{})
	run := func() {
		defer close(done)
		err = step(ctx)
	}
	if limit, _ := ctx.Value(limitKey{}).(int); limit == 1 {
		run()
	} else {
		go run()
	}
	return func() error {
		<-done
		return err
	}
}

func retryIfThrottled(ctx context.Context, call func() error) error {
	deadline, backoff := time.Now().Add(maxThrottled), throttled
	for {
		err := call()
		left := time.Until(deadline)
		if !apierrors.IsTooManyRequests(err) || left <= 0 {
			return err
		}
		select {
		case <-time.After(min(backoff.Step(), left)):
		case <-ctx.Done():
			return err
		}
	}
}
