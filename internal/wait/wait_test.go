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
		if *checks++; *checks <= n {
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
		time.Sleep(20 * time.Second)
		synctest.Wait()
		assert.Equal(t, 1, checks)
		changed <- struct{}{}
		assert.NoError(t, <-done)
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
