package actuator

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/release"
	"github.com/workerkit/workerkit/internal/workers"
)

// ask observes the Worker on the server, because the caller's may come from a cache,
// and looks the operation up in the table of package lifecycle. For a Worker that is
// not stored, it returns the verdict beside the NotFound error.
func (o *operation) ask(ctx context.Context, kind lifecycle.Operation) (lifecycle.Verdict, error) {
	given := lifecycle.Given{Cluster: o.cluster, Gardenlet: !o.ownsState(), Restoring: o.restoring}
	if o.restoring {
		given.State = workers.State(o.worker)
	}
	view, err := lifecycle.Observe(ctx, o.client, o.worker, given)
	if view == nil {
		return "", err
	}
	o.view, o.kind = view, kind
	verdict, refusal := view.Permit(kind)
	return verdict, cmp.Or(refusal, err)
}

// confirm comes before each write that can cost a VM. See [lifecycle.View.Confirm].
func (o *operation) confirm(ctx context.Context) error {
	return o.view.Confirm(ctx, o.kind)
}

func (o *operation) markRunning(ctx context.Context) error {
	return o.view.MarkRunning(ctx, o.client, o.kind)
}

// resumeMCM leaves that to gardenlet, if there is one.
func (o *operation) resumeMCM(ctx context.Context, purpose mcm.Purpose) error {
	if !o.ownsState() {
		return nil
	}
	return mcm.Resume(ctx, o.client, o.worker.Namespace, purpose, o.confirm)
}

// removeLateWrites cleans up after an operation during which another replica has run a whole Migrate. A class
// that it wrote since would let MCM delete every VM as an orphan, if somebody started that.
func (o *operation) removeLateWrites(ctx context.Context) error {
	errInUse := errors.New("the namespace is in use")
	requireLeft := func(ctx context.Context, _ *machines.Objects) error {
		view, err := lifecycle.Observe(ctx, o.client, o.worker.DeepCopy(), lifecycle.Given{})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if phase := view.Phase(); phase == lifecycle.Second || err == nil && phase != lifecycle.Released && phase != lifecycle.Standby {
			return errInUse
		}
		if fence, err := mcm.FencedBy(ctx, o.client, o.worker.Namespace); fence == "" {
			return cmp.Or(err, errInUse)
		}
		return nil
	}
	late := release.Release{Client: o.client, Worker: o.worker, Timeout: o.timeout, Permit: requireLeft, StopMCM: func(context.Context) error { return nil }}
	if err := late.All(ctx); !errors.Is(err, errInUse) {
		return err
	}
	return nil
}
