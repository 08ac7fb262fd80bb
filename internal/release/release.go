// Package release removes machine objects from a seed without MCM's finalizers, so
// that nothing reaches the cloud.
package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
)

// Release is the removal of one Worker's machine objects.
type Release struct {
	Client  client.Client
	Worker  *extensionsv1alpha1.Worker
	Timeout time.Duration
	// StopMCM runs before each round of [Release.All], in case somebody has started it.
	StopMCM func(context.Context) error
	// Permit sees the very objects that a round is about to release, and stops it
	// with an error. The writes that follow are conditional on those versions.
	Permit func(context.Context, *machines.Objects) error
	// Released lists the objects that were removed, kind by kind.
	Released []client.Object
}

// Classes removes only the classes, after which an MCM can neither create nor delete
// a VM.
func (r *Release) Classes(ctx context.Context) error {
	return kube.OnConflict(func() error {
		found, err := r.read(ctx, machines.Classes|machines.Secrets)
		if err != nil {
			return err
		}
		if err := r.freeSecrets(ctx, found); err != nil {
			return err
		}
		return r.removeAll(ctx, kube.Objects(found.Classes))
	})
}

// All removes machine objects, round by round, until a fresh read finds none.
func (r *Release) All(ctx context.Context) error {
	// The first round does the bulk, so it is kept out of the wait's timeout.
	if _, err := r.round(ctx); err != nil {
		return err
	}
	// Others' finalizers may keep an object for a while.
	return wait.Until(ctx, r.Timeout, nil, func(ctx context.Context) (wait.Status, error) {
		found, err := r.round(ctx)
		if err != nil {
			return wait.Status{}, err
		}
		return found.Gone(), nil
	})
}

func (r *Release) read(ctx context.Context, kinds machines.Kinds) (*machines.Objects, error) {
	found, err := machines.ReadOwned(ctx, r.Client, r.Worker, kinds)
	if err != nil {
		return nil, err
	}
	return found, r.Permit(ctx, found)
}

// round releases the objects that it finds, and returns them.
func (r *Release) round(ctx context.Context) (found *machines.Objects, err error) {
	err = kube.OnConflict(func() error {
		if err := r.StopMCM(ctx); err != nil {
			return err
		}
		if found, err = r.read(ctx, machines.All); err != nil {
			return err
		}
		if err := r.freeSecrets(ctx, found); err != nil {
			return err
		}
		if slices.ContainsFunc(found.Classes, hasForeignFinalizer) {
			// MCM sweeps through a terminating class too, so the rest waits until it is gone.
			found = &machines.Objects{Classes: found.Classes}
		}
		// Invariant 8: classes go first. Then each kind goes before its owners, or garbage
		// collection would mark Machines as deleted that still have MCM's finalizer.
		for _, kind := range [][]client.Object{
			kube.Objects(found.Classes), kube.Objects(found.Secrets), kube.Objects(found.Machines), kube.Objects(found.Sets), kube.Objects(found.Deployments),
		} {
			if err := r.removeAll(ctx, kind); err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

func hasForeignFinalizer(class *machinev1alpha1.MachineClass) bool {
	return slices.ContainsFunc(class.Finalizers, func(name string) bool { return !machines.IsFinalizer(name) })
}

func (r *Release) removeAll(ctx context.Context, objects []client.Object) error {
	var mu sync.Mutex
	first := len(r.Released)
	err := steps.EachInParallel(ctx, objects, func(ctx context.Context, object client.Object) error {
		if object.GetDeletionTimestamp() != nil && !machines.Held(object) {
			return nil
		}
		if err := Remove(ctx, r.Client, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing %s from the seed: %w", kube.Describe(object), err)
		}
		mu.Lock()
		defer mu.Unlock()
		r.Released = append(r.Released, object)
		return nil
	})
	slices.SortFunc(r.Released[first:], func(a, b client.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return err
}

// Remove drops the finalizers first, and deletes only that version. A Machine that is
// deleted while it has them would lose its VM if the move were undone.
func Remove(ctx context.Context, c client.Writer, object client.Object) error {
	if err := machines.DropFinalizers(ctx, c, object); err != nil || object.GetDeletionTimestamp() != nil {
		return err
	}
	return c.Delete(ctx, object, kube.SameVersion(object))
}

// freeSecrets drops MCM's finalizers from the secrets that stay: the credentials,
// and any other that a class refers to. Once the classes are gone, nothing
// leads to the latter.
func (r *Release) freeSecrets(ctx context.Context, objects *machines.Objects) error {
	keys := machines.SecretsOf(objects.Classes).Insert(machines.Credentials(r.Worker))
	for _, secret := range objects.Secrets {
		keys.Delete(client.ObjectKeyFromObject(secret))
	}
	for _, key := range slices.SortedFunc(maps.Keys(keys), func(a, b client.ObjectKey) int { return cmp.Compare(a.String(), b.String()) }) {
		secret, err := machines.ReadSecret(ctx, r.Client, key)
		if secret != nil {
			err = client.IgnoreNotFound(machines.DropFinalizers(ctx, r.Client, secret))
		}
		if err != nil {
			return fmt.Errorf("removing machine-controller-manager's finalizer from Secret %s: %w", key, err)
		}
	}
	return nil
}
