// Package parallel sends many API calls at once.
package parallel

import (
	"cmp"
	"context"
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

// throttled spreads the retries of a throttled call over about two minutes.
var throttled = utilwait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.7, Jitter: 0.3, Steps: 15}

// Each calls do for every item, and repeats a call that the server throttled.
// After the first failure it starts no more. It returns that failure once all
// started calls have returned, so none lands after the caller has moved on.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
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
			return untilAdmitted(failed, func() error { return do(ctx, item) })
		})
	}
	return group.Wait()
}

// All runs independent steps as [Each] runs items.
func All(ctx context.Context, steps ...func(context.Context) error) error {
	return Each(ctx, steps, func(ctx context.Context, step func(context.Context) error) error { return step(ctx) })
}

func untilAdmitted(ctx context.Context, call func() error) error {
	var last error
	err := utilwait.ExponentialBackoffWithContext(ctx, throttled, func(context.Context) (bool, error) {
		last = call()
		return !apierrors.IsTooManyRequests(last), nil
	})
	return cmp.Or(last, err)
}
