package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// startDispatcher runs a real controller. event returns when all that follows from it is blocked.
func startDispatcher(t *testing.T, serve func(context.Context) error) (event func(name string), stop func()) {
	d := newDispatcher(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, serve(ctx)
	}))
	c, err := crcontroller.NewUnmanaged("test", crcontroller.Options{
		Reconciler: d, NewQueue: d.asQueue, SkipNameValidation: new(true), Logger: logr.New(crlog.NullLogSink{}),
	})
	require.NoError(t, err)
	events := make(chan queue, 1)
	require.NoError(t, c.Watch(source.Func(func(_ context.Context, q queue) error {
		events <- q
		return nil
	})))
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- c.Start(ctx) }()
	q := <-events
	return func(name string) {
			q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
			synctest.Wait()
		}, func() {
			cancel()
			assert.NoError(t, <-stopped)
		}
}

func TestThousandsOfWorkersWaitAtOnceAndEndBeforeTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		event, stop := startDispatcher(t, func(ctx context.Context) error {
			running.Add(1)
			defer running.Add(-1)
			<-ctx.Done()
			time.Sleep(time.Second)
			return ctx.Err()
		})
		for n := range 2500 {
			event(fmt.Sprint(n))
		}
		assert.EqualValues(t, 2500, running.Load())
		stop()
		assert.Zero(t, running.Load())
	})
}

func TestEventsDuringAnAttemptCauseOneMoreAfterIt(t *testing.T) {
	for _, result := range []error{nil, errors.New("failed")} {
		synctest.Test(t, func(t *testing.T) {
			var begun atomic.Int32
			results := make(chan error)
			event, stop := startDispatcher(t, func(context.Context) error {
				begun.Add(1)
				return <-results
			})
			defer stop()
			for range 3 {
				event("a")
			}
			assert.EqualValues(t, 1, begun.Load())
			results <- result
			synctest.Wait()
			assert.EqualValues(t, 2, begun.Load())
			results <- nil
			time.Sleep(time.Hour)
			assert.EqualValues(t, 2, begun.Load())
		})
	}
}

func TestBackOffGrowsUntilASuccessWhichEndsAllRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			begun atomic.Int32
			fixed atomic.Bool
		)
		event, stop := startDispatcher(t, func(context.Context) error {
			begun.Add(1)
			if !fixed.Load() {
				panic("a bug")
			}
			return nil
		})
		defer stop()
		attemptsIn := func(d time.Duration) int32 {
			event("a")
			time.Sleep(d)
			return begun.Swap(0)
		}
		first := attemptsIn(time.Minute)
		assert.InDelta(t, 14, first, 1, "the delay doubles from 5 ms")
		fixed.Store(true)
		assert.EqualValues(t, 1, attemptsIn(time.Hour))
		fixed.Store(false)
		assert.Equal(t, first, attemptsIn(time.Minute))
	})
}
