package actuator

import (
	"cmp"
	"context"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
)

// readAhead is what Reconcile reads from the API server while the delegate works. It only
// lets a step find that it has nothing to do. A step that writes reads again first.
type readAhead struct {
	deployments *machines.Objects
	// mcmNeedsResume is also true once a deployment has been written.
	mcmNeedsResume bool
	// Each field may be used only after its wait.
	waitForDeployments, waitForMCM func() error
}

// startReadingAhead comes after the PreReconcileHook, which may change the deployments or stop MCM.
func (r *reconciliation) startReadingAhead(ctx context.Context) error {
	ahead, namespace, c, ownsState := &readAhead{}, r.worker.Namespace, r.client, r.ownsState()
	ahead.waitForDeployments = steps.Start(ctx, func(ctx context.Context) (err error) {
		ahead.deployments, err = machines.Read(ctx, c, namespace, machines.Deployments)
		return err
	})
	ahead.waitForMCM = steps.Start(ctx, func(ctx context.Context) (err error) {
		if ownsState {
			ahead.mcmNeedsResume, err = mcm.NeedsResume(ctx, c, namespace)
		}
		return err
	})
	r.ahead = ahead
	return nil
}

// finishReadingAhead keeps a read from outlasting the operation.
func (r *reconciliation) finishReadingAhead() {
	if r.ahead != nil {
		_ = r.ahead.wait()
	}
}

func (a *readAhead) wait() error {
	return cmp.Or(a.waitForDeployments(), a.waitForMCM())
}
