// Package wait is the SDK's one way to wait: check a condition, sleep until
// something may have changed, and check again.
package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/workerkit/workerkit/delegate"
)

// DefaultTimeout bounds each wait of an operation.
const DefaultTimeout = 5 * time.Minute

const (
	// delayFactor rate-limits a wait's rechecks under sustained events, to a fifth of a core.
	delayFactor = 4
	// burstAllowance is the delay that may add up before any is applied. So the first
	// checks, and those after an idle time, are not delayed.
	burstAllowance = 250 * time.Millisecond
)

var polling = utilwait.Backoff{Duration: 2 * time.Millisecond, Factor: 1.5, Steps: math.MaxInt, Cap: time.Second}

// Status is what a check found. The zero Status ends the wait.
type Status struct {
	// Pending completes the phrase "waiting for".
	Pending string
	// Updated and Total count machines, where that shows progress.
	Updated, Total int32
}

// For returns the Status of a wait that goes on.
func For(format string, args ...any) Status {
	return Status{Pending: fmt.Sprintf(format, args...)}
}

func (s Status) String() string {
	if s.Total == 0 {
		return "waiting for " + s.Pending
	}
	return fmt.Sprintf("%d of %d machines updated; waiting for %s", s.Updated, s.Total, s.Pending)
}

// Check looks at the cluster once. An error ends the wait, unless it only says
// that the server is busy.
type Check func(context.Context) (Status, error)

// Until returns when check has nothing pending. It sleeps until changed
// signals, so check must depend on nothing that changed does not announce. If
// changed is nil, it polls, ever more slowly.
func Until(ctx context.Context, timeout time.Duration, changed <-chan struct{}, check Check) error {
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	observer, backoff := ObserverOf(ctx), polling
	var (
		last Status
		rest pacer
	)
	for {
		began := time.Now()
		status, err := check(ctx)
		wake := changed
		switch {
		case busy(err):
			status, wake = For("the API server: %v", err), nil
		case err != nil && ctx.Err() != nil && last.Pending != "":
			return interrupted(ctx, last)
		case err != nil || status.Pending == "":
			return cmp.Or(err, observer.Working(ctx))
		}
		var poll <-chan time.Time
		if wake == nil {
			poll = time.After(backoff.Step())
		}
		if status != last {
			logr.FromContextOrDiscard(ctx).V(1).Info("Waiting", "for", status.Pending)
		}
		last = status
		observer.Waiting(status)

		delayed := time.After(rest.after(began, time.Now()))
		select {
		case <-wake:
		case <-poll:
		case <-deadline.C:
			return fmt.Errorf("%w after %s: %s", delegate.ErrTimeout, timeout, status)
		case <-ctx.Done():
			return interrupted(ctx, status)
		}
		select {
		case <-delayed:
		case <-ctx.Done():
			return interrupted(ctx, status)
		}
	}
}

// pacer spaces out the checks of one wait.
type pacer struct {
	// settled is when the delays of all checks so far will have passed.
	settled time.Time
}

// after returns the delay before the next check.
func (p *pacer) after(began, ended time.Time) time.Duration {
	owed := max(0, p.settled.Sub(began)) + delayFactor*ended.Sub(began)
	owed = min(owed, burstAllowance+time.Second)
	p.settled = ended.Add(owed)
	return max(0, owed-burstAllowance)
}

func interrupted(ctx context.Context, status Status) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w (%w): %s", delegate.ErrTimeout, ctx.Err(), status)
	}
	return fmt.Errorf("%w: %s", ctx.Err(), status)
}

func busy(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}
