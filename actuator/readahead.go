package actuator

import (
	"cmp"
	"context"
	"time"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
)

// maxReadAheadAge keeps a slow delegate from hiding what others have changed meanwhile.
const maxReadAheadAge = time.Second

// readAhead is what Reconcile reads from the API server while the delegate works. It only
// lets a step find that it has nothing to do. A step that writes reads again first.
type readAhead struct {
	began time.Time
	// The other fields may be used only after wait has returned.
	wait        func() error
	deployments *machines.Objects
	// mcmNeedsResume is also true once a deployment has been written.
	mcmNeedsResume bool
}

// startReadingAhead comes after the PreReconcileHook, which may change the deployments or stop MCM.
func (r *reconciliation) startReadingAhead(ctx context.Context) error {
	ahead, namespace, c, ownsState := &readAhead{began: r.clock.Now()}, r.worker.Namespace, r.client, r.ownsState()
	waitForDeployments := steps.Start(ctx, func(ctx context.Context) (err error) {
		ahead.deployments, err = machines.Read(ctx, c, namespace, machines.Deployments)
		return err
	})
	waitForMCM := steps.Start(ctx, func(ctx context.Context) (err error) {
		if ownsState {
			ahead.mcmNeedsResume, err = mcm.NeedsResume(ctx, c, namespace)
		}
		return err
	})
	ahead.wait = func() error { return cmp.Or(waitForDeployments(), waitForMCM()) }
	r.ahead = ahead
	return nil
}

// finishReadingAhead keeps a read from outlasting the operation.
func (r *reconciliation) finishReadingAhead() {
	if r.ahead != nil {
		_ = r.ahead.wait()
	}
}

// unchangedAhead reports whether the deployments were read ahead just now, and need no write.
func (r *reconciliation) unchangedAhead() (_ rollout.Applied, unchanged bool, _ error) {
	if err := r.ahead.wait(); err != nil || r.clock.Now().Sub(r.ahead.began) >= maxReadAheadAge {
		return rollout.Applied{}, false, err
	}
	applied, unchanged := r.goal.Unchanged(r.ahead.deployments)
	return applied, unchanged, nil
}
