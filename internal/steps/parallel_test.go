package steps_test

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/workerkit/workerkit/internal/steps"
)

func TestNoCallStartsOrRunsOnAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started, finished atomic.Int32
		err := steps.EachInParallel(steps.WithLimit(t.Context(), 3), []int{1, 5, 5, 5, 5}, func(_ context.Context, seconds int) error {
			started.Add(1)
			time.Sleep(time.Duration(seconds) * time.Second)
			finished.Add(1)
			if seconds == 1 {
				return io.EOF
			}
			return nil
		})
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, int32(3), started.Load())
		assert.Equal(t, int32(3), finished.Load())
	})
}

func TestAThrottledCallIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		assert.NoError(t, steps.InParallel(t.Context(), func(context.Context) error {
			calls++
			if calls < 5 {
				return fmt.Errorf("wrapped: %w", apierrors.NewTooManyRequests("later", 0))
			}
			return nil
		}))
		assert.Equal(t, 5, calls)
	})
}

func TestContinuousThrottlingEndsAfterTwoMinutesHoweverCallsAreNested(t *testing.T) {
	for depth := range 3 {
		for _, clientRetries := range []time.Duration{0, 10 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				call := func(context.Context) error {
					time.Sleep(clientRetries)
					return apierrors.NewTooManyRequests("the server is busy", 1)
				}
				for range depth {
					inner := call
					call = func(ctx context.Context) error { return steps.InParallel(ctx, inner) }
				}
				began := time.Now()
				assert.True(t, apierrors.IsTooManyRequests(steps.InParallel(t.Context(), call)))
				assert.WithinRange(t, time.Now(), began.Add(2*time.Minute), began.Add(2*time.Minute+clientRetries))
			})
		}
	}
}
