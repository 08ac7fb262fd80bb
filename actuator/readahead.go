package actuator

import (
	"context"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
)

// readAhead is what Reconcile reads from the API server while the delegate works. It only
// lets a step find that it has nothing to do. A step that writes reads again first.
// It is dropped when a deployment is written.
type readAhead struct {
	deployments *machines.Objects
	// mcmRuns says that MCM need not be started.
	mcmRuns bool
}

// whileReadingAhead runs the step, and fills r.ahead meanwhile.
func (r *reconciliation) whileReadingAhead(step steps.Step) steps.Step {
	return func(ctx context.Context) error {
		namespace := r.goal.Worker.Namespace
		return steps.WithBackground(ctx, func(ctx context.Context) (err error) {
			if r.ahead.deployments, err = machines.Read(ctx, r.client, namespace, machines.Deployments); err != nil || !r.ownsState() {
				return err
			}
			needed, err := mcm.NeedsResume(ctx, r.client, namespace)
			r.ahead.mcmRuns = !needed
			return err
		}, step)
	}
}
