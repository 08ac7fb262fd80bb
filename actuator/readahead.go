package actuator

import (
	"cmp"
	"context"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
)

// readAhead is what Reconcile reads from the API server beside its first steps. It only
// lets a step find that it has nothing to do. A step that writes reads again first.
type readAhead struct {
	deployments *machines.Objects
	// mcmNeedsResume is also true once a deployment has been written.
	mcmNeedsResume bool
	// Each field may be used only after its wait.
	waitForDeployments, waitForMCM func() error
}

func (o *operation) startReadingAhead(ctx context.Context) *readAhead {
	ahead, namespace := &readAhead{}, o.worker.Namespace
	ahead.waitForDeployments = steps.Start(ctx, func(ctx context.Context) (err error) {
		ahead.deployments, err = machines.Read(ctx, o.client, namespace, machines.Deployments)
		return err
	})
	ahead.waitForMCM = steps.Start(ctx, func(ctx context.Context) (err error) {
		if o.ownsState() {
			ahead.mcmNeedsResume, err = mcm.NeedsResume(ctx, o.client, namespace)
		}
		return err
	})
	return ahead
}

func (a *readAhead) wait() error {
	return cmp.Or(a.waitForDeployments(), a.waitForMCM())
}
