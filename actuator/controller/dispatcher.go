package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// dispatcher gives each attempt to serve a Worker a goroutine of its own. controller-runtime
// has a fixed number of them, and an operation may wait for many minutes.
//
// It is both the controller's reconciler and its queue, and sees a request twice: first it
// starts the attempt, and when that has ended it returns the result. So controller-runtime
// still logs and counts an error, and retries with back-off.
type dispatcher struct {
	queue
	serve reconcile.Reconciler

	// stopped ends when the controller shuts down.
	stopped    context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu       sync.Mutex
	attempts map[reconcile.Request]*attempt
}

// attempt exists until its result has been returned.
type attempt struct {
	// again says that an event has arrived since it began.
	again, ended bool
	result       reconcile.Result
	err          error
}

func newDispatcher(serve reconcile.Reconciler) *dispatcher {
	d := &dispatcher{serve: serve, attempts: map[reconcile.Request]*attempt{}}
	d.stopped, d.stop = context.WithCancel(context.Background())
	return d
}

// asQueue is the controller's NewQueue.
func (d *dispatcher) asQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) queue {
	// Unlike client-go's, this queue drops a pending retry when an event comes first.
	d.queue = priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter })
	return d
}

// Reconcile starts an attempt, or returns the result of one that has ended.
func (d *dispatcher) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch a := d.attempts[request]; {
	case a == nil:
		a = &attempt{}
		d.attempts[request] = a
		d.goroutines.Go(func() { d.run(ctx, request, a) })
	case a.ended:
		delete(d.attempts, request)
		if a.again {
			d.queue.Add(request)
		}
		return a.result, a.err
	}
	return reconcile.Result{}, nil
}

func (d *dispatcher) run(ctx context.Context, request reconcile.Request, a *attempt) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(d.stopped, cancel)()

	result, err := d.serveWithoutPanic(ctx, request)
	d.mu.Lock()
	defer d.mu.Unlock()
	a.ended, a.result, a.err = true, result, err
	d.queue.Add(request)
}

func (d *dispatcher) serveWithoutPanic(ctx context.Context, request reconcile.Request) (_ reconcile.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the controller panicked: %v", cause)
			crlog.FromContext(ctx).Error(err, "The controller panicked", "stack", string(debug.Stack()))
		}
	}()
	return d.serve.Reconcile(ctx, request)
}

// Add is called for an event.
func (d *dispatcher) Add(request reconcile.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a := d.attempts[request]; a != nil {
		a.again = true
		return
	}
	d.queue.Add(request)
}

// Forget keeps the back-off if an attempt has only been started.
func (d *dispatcher) Forget(request reconcile.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.attempts[request] == nil {
		d.queue.Forget(request)
	}
}

// Get ends the attempts before it reports a shutdown. The manager gives up its lease only after that.
func (d *dispatcher) Get() (_ reconcile.Request, shutdown bool) {
	request, shutdown := d.queue.Get()
	if shutdown {
		d.stop()
		d.goroutines.Wait()
	}
	return request, shutdown
}
