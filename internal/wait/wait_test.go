package wait_test

import (
	"context"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/wait"
)

func pendingFor(checks *int, n int) wait.Check {
	return func(context.Context) (wait.Status, error) {
		*checks++
		if *checks <= n {
			return wait.For("the kettle"), nil
		}
		return wait.Status{}, nil
	}
}

func TestPollsBackOffToASecondAndATimeoutSaysWhatWasPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks int
		err := wait.Until(t.Context(), time.Minute, nil, pendingFor(&checks, math.MaxInt))
		assert.ErrorIs(t, err, delegate.ErrTimeout)
		assert.EqualError(t, err, "timed out after 1m0s: waiting for the kettle")
		assert.InDelta(t, 75, checks, 5)
	})
}

func TestWithEventsItSleepsUntilOneComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks int
		changed, done := make(chan struct{}), make(chan error)
		go func() { done <- wait.Until(t.Context(), time.Hour, changed, pendingFor(&checks, 1)) }()
		time.Sleep(20 * time.Minute)
		synctest.Wait()
		assert.Equal(t, 1, checks)
		changed <- struct{}{}
		assert.NoError(t, <-done)
	})
}

func TestAStormOfEventsIsPacedOnlyOnceItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 10 * time.Millisecond
		storm := make(chan struct{})
		close(storm)
		var starts []time.Time
		err := wait.Until(t.Context(), time.Hour, storm, func(context.Context) (wait.Status, error) {
			time.Sleep(cost)
			starts = append(starts, time.Now())
			if len(starts) < 100 {
				return wait.For("the kettle"), nil
			}
			return wait.Status{}, nil
		})
		assert.NoError(t, err)
		assert.Equal(t, 5*cost, starts[5].Sub(starts[0]), "the first checks have no rest")
		assert.Equal(t, 50*5*cost, starts[99].Sub(starts[49]), "later ones use a fifth of the time")
	})
}

func TestABusyServerIsWaitedOutAndOtherErrorsAreNot(t *testing.T) {
	answers := []error{apierrors.NewTooManyRequests("later", 0), apierrors.NewServiceUnavailable("later"), io.EOF, nil}
	err := wait.Until(t.Context(), time.Minute, make(chan struct{}), func(context.Context) (wait.Status, error) {
		defer func() { answers = answers[1:] }()
		return wait.Status{}, answers[0]
	})
	assert.ErrorIs(t, err, io.EOF)
}

func TestTheContextEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := wait.Until(ctx, time.Hour, nil, pendingFor(new(int), math.MaxInt))
		assert.ErrorIs(t, err, delegate.ErrTimeout)
		assert.ErrorContains(t, err, "the kettle")
		cancel()

		ctx, cancel = context.WithCancel(t.Context())
		cancel()
		err = wait.Until(ctx, time.Hour, nil, pendingFor(new(int), math.MaxInt))
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, delegate.ErrTimeout)
	})
}
