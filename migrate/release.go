package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/state"
)

// permit sees the very Machines that a round is about to release, and stops it
// with an error.
type permit func(context.Context, []*machinev1alpha1.Machine) error

// release returns the step that removes machine objects, round by round, until a
// fresh read finds none.
func (m *migration) release(allowed permit) steps.Step {
	return func(ctx context.Context) error {
		// The first round does the bulk, so it is kept out of the wait's timeout.
		if _, err := m.releaseRound(ctx, allowed); err != nil {
			return err
		}
		// Others' finalizers may keep an object for a while.
		return wait.Until(ctx, m.timeout, nil, func(ctx context.Context) (wait.Status, error) {
			found, err := m.releaseRound(ctx, allowed)
			if err != nil {
				return wait.Status{}, err
			}
			return found.Gone(), nil
		})
	}
}

// releaseRound releases the objects that it finds, and returns them.
func (m *migration) releaseRound(ctx context.Context, allowed permit) (found *machines.Objects, err error) {
	err = kube.OnConflict(func() error {
		if found, err = machines.ReadOwned(ctx, m.client, m.worker, machines.All); err != nil {
			return err
		}
		// The snapshot is read back once even if there is nothing to release.
		if len(found.Machines) > 0 || m.result.Snapshot == nil {
			if err := allowed(ctx, found.Machines); err != nil {
				return err
			}
		}
		return m.releaseObjects(ctx, found)
	})
	return found, err
}

func (m *migration) releaseObjects(ctx context.Context, objects *machines.Objects) error {
	if err := m.freeSecrets(ctx, objects); err != nil {
		return err
	}
	// A kind goes before its owners, or garbage collection would mark Machines
	// as deleted that still have MCM's finalizer.
	for _, stage := range objects.Stages() {
		var mu sync.Mutex
		first := len(m.result.Released)
		err := parallel.Each(ctx, stage, func(ctx context.Context, object client.Object) error {
			if object.GetDeletionTimestamp() != nil && !machines.Held(object) {
				return nil
			}
			released := state.Object{Kind: kube.Kind(object), Name: object.GetName()}
			if err := m.releaseObject(ctx, object); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("releasing %s: %w", kube.Describe(object), err)
			}
			mu.Lock()
			defer mu.Unlock()
			m.result.Released = append(m.result.Released, released)
			return nil
		})
		slices.SortFunc(m.result.Released[first:], func(a, b state.Object) int { return cmp.Compare(a.Name, b.Name) })
		if err != nil {
			return err
		}
	}
	return nil
}

// releaseObject drops the finalizers first. A Machine that is deleted while it
// has them would lose its VM if the move were undone.
func (m *migration) releaseObject(ctx context.Context, object client.Object) error {
	if err := machines.DropFinalizers(ctx, m.client, object); err != nil || object.GetDeletionTimestamp() != nil {
		return err
	}
	return m.client.Delete(ctx, object)
}

// freeSecrets drops MCM's finalizers from the secrets that stay: the credentials,
// and any other that a class refers to. Once the classes are gone, nothing
// leads to the latter.
func (m *migration) freeSecrets(ctx context.Context, objects *machines.Objects) error {
	keys := machines.SecretsOf(objects.Classes).Insert(machines.Credentials(m.worker))
	for _, secret := range objects.Secrets {
		keys.Delete(client.ObjectKeyFromObject(secret))
	}
	for key := range keys {
		secret, err := machines.ReadSecret(ctx, m.client, key)
		if secret != nil {
			err = client.IgnoreNotFound(machines.DropFinalizers(ctx, m.client, secret))
		}
		if err != nil {
			return fmt.Errorf("releasing Secret %s: %w", key, err)
		}
	}
	return nil
}
