package actuator

import (
	"context"
	"maps"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
)

// condition says from the deployments, sets and Machines whether a wait is over. It must not
// change them.
type condition func(*machines.Objects) (wait.Status, error)

// await waits until the cached objects meet the condition.
func (o *operation) await(ctx context.Context, done condition) error {
	changed, stop := o.changes.Subscribe(ctx, o.worker.Namespace)
	defer stop()
	return wait.Until(ctx, o.timeout, changed, func(ctx context.Context) (wait.Status, error) {
		seen, err := o.readCached(ctx)
		if err != nil {
			return wait.Status{}, err
		}
		return done(seen)
	})
}

func (o *operation) readCached(ctx context.Context) (*machines.Objects, error) {
	return machines.Read(ctx, o.cached, o.worker.Namespace, machines.Tree, client.UnsafeDisableDeepCopy)
}

// gone is the condition that the objects which pick selects are deleted.
func gone(pick func(*machines.Objects) *machines.Objects) condition {
	return func(seen *machines.Objects) (wait.Status, error) {
		groups, _ := seen.Groups()
		left := pick(seen)
		going := kube.ByName(left.Deployments)
		maps.DeleteFunc(groups, func(name string, _ *machines.Group) bool { return going[name] == nil })
		return left.Gone(), rollout.FailedDeletions(maps.Values(groups))
	}
}

// awaitGone waits until the objects that pick selects are gone. It then checks on
// the API server, because the cache may not have an object yet.
func (o *operation) awaitGone(ctx context.Context, pick func(*machines.Objects) *machines.Objects) error {
	if o.changes != nil {
		if err := o.await(ctx, gone(pick)); err != nil {
			return err
		}
	}
	_, err := o.poll(ctx, machines.Tree, gone(pick))
	return err
}

// poll waits until the server's objects meet the condition, and returns them.
func (o *operation) poll(ctx context.Context, kinds machines.Kinds, done condition) (seen *machines.Objects, err error) {
	err = wait.Until(ctx, o.timeout, nil, func(ctx context.Context) (_ wait.Status, err error) {
		if seen, err = readConcurrently(ctx, o.client, o.worker, kinds); err != nil {
			return wait.Status{}, err
		}
		return done(seen)
	})
	return seen, err
}

func (o *operation) readLive(ctx context.Context, kinds machines.Kinds) (*machines.Objects, error) {
	return machines.ReadOwned(ctx, o.client, o.worker, kinds)
}

// readConcurrently lists the classes, their secrets and the other kinds concurrently, and so in
// no fixed order. That is safe while no class or secret is being created.
func readConcurrently(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker, kinds machines.Kinds) (*machines.Objects, error) {
	var live, classes, secrets *machines.Objects
	read := func(into **machines.Objects, part machines.Kinds) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			*into, err = machines.ReadOwned(ctx, r, worker, kinds&part)
			return err
		}
	}
	if err := steps.InParallel(ctx, read(&live, machines.Tree), read(&classes, machines.Classes), read(&secrets, machines.Secrets)); err != nil {
		return nil, err
	}
	live.Classes, live.Secrets = classes.Classes, secrets.Secrets
	return live, nil
}
