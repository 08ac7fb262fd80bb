package restore

import (
	"context"
	"fmt"
	"sync"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/state"
)

// createMachines also reads them back.
func (r *replay) createMachines(ctx context.Context) error {
	created := len(r.result.Created)
	if err := create(ctx, r, r.plan.machines, r.live.Machines); err != nil || len(r.result.Created) == created {
		return err
	}
	back, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Machines)
	if err != nil {
		return err
	}
	r.live.Machines = back.Machines
	present := kube.ByName(r.live.Machines)
	if lost := kube.Filter(r.plan.machines, func(saved *machinev1alpha1.Machine) bool { return present[saved.Name] == nil }); len(lost) > 0 {
		return fmt.Errorf("the restored Machines %s of %s are gone again; stop whatever deletes them, and restore again",
			prose.List(kube.Names(lost)), kube.Describe(r.worker))
	}
	return r.plan.conflicts(r.live)
}

// resumeDeletions deletes the Machines that were being deleted, under MCM's
// finalizer. No set adopts such a Machine, so none takes it for healthy and
// gives up another in its place.
func (r *replay) resumeDeletions(ctx context.Context) error {
	present := kube.ByName(r.live.Machines)
	deleting := kube.Filter(r.plan.machines, wasDeleting)
	r.result.Deleting = kube.Names(deleting)
	return steps.EachInParallel(ctx, deleting, func(ctx context.Context, saved *machinev1alpha1.Machine) error {
		machine := present[saved.Name].DeepCopy()
		if machine.DeletionTimestamp != nil {
			return nil
		}
		var err error
		if !controllerutil.ContainsFinalizer(machine, machines.Finalizer) {
			patch := kube.LockedPatch(machine)
			controllerutil.AddFinalizer(machine, machines.Finalizer)
			err = r.client.Patch(ctx, machine, patch)
		}
		if err == nil {
			err = r.client.Delete(ctx, machine, kube.SameUID(machine))
		}
		if err != nil {
			return fmt.Errorf("resuming the deletion of %s: %w", kube.Describe(machine), err)
		}
		return nil
	})
}

func (r *replay) createSets(ctx context.Context) error {
	if err := create(ctx, r, r.plan.sets, r.live.Sets); err != nil {
		return err
	}
	// MCM takes the room for a surge from the sets' status. Left at 0, the sets
	// of an unfinished roll would get a second surge on top of the first.
	return steps.EachInParallel(ctx, r.plan.rolling, func(ctx context.Context, set *machinev1alpha1.MachineSet) error {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"replicas":%d}}`, set.Spec.Replicas))
		err := r.client.Status().Patch(ctx, set.DeepCopy(), patch)
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			// Surplus VMs for a while are better than a move that cannot finish.
			logr.FromContextOrDiscard(ctx).Info("The roll may exceed its surge, because the set's status cannot be written", "set", set.Name, "cause", err.Error())
		} else if err != nil {
			return fmt.Errorf("restoring the status of %s: %w", kube.Describe(set), err)
		}
		return nil
	})
}

func (r *replay) createDeployments(ctx context.Context) error {
	if r.plan.goal.Hibernating {
		if err := machines.SkipDrain(ctx, r.client, r.live.Machines); err != nil {
			return err
		}
	}
	if _, err := rollout.Apply(ctx, r.client, r.plan.goal, r.confirm); err != nil {
		return err
	}
	existing := kube.ByName(r.live.Deployments)
	for _, wanted := range r.plan.goal.Wanted {
		r.note(state.Object{Kind: "MachineDeployment", Name: wanted.Name}, existing[wanted.Name] == nil)
	}
	return create(ctx, r, r.plan.removed, r.live.Deployments)
}

// create creates the saved objects that are not among the live ones.
func create[T client.Object](ctx context.Context, r *replay, saved, live []T) error {
	existing := sets.New(kube.Names(live)...)
	var (
		mu      sync.Mutex
		created = sets.New[string]()
	)
	absent := kube.Filter(saved, func(object T) bool { return !existing.Has(object.GetName()) })
	err := steps.EachInParallel(ctx, absent, func(ctx context.Context, object T) error {
		// A copy, so that what is read back is compared with what was saved.
		if err := r.client.Create(ctx, object.DeepCopyObject().(client.Object)); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("restoring %s: %w", kube.Describe(object), err)
		}
		mu.Lock()
		defer mu.Unlock()
		created.Insert(object.GetName())
		return nil
	})
	for _, object := range saved {
		if name := object.GetName(); created.Has(name) || existing.Has(name) {
			r.note(state.Object{Kind: kube.Kind(object), Name: name}, created.Has(name))
		}
	}
	return err
}

func (r *replay) note(object state.Object, created bool) {
	if created {
		r.result.Created = append(r.result.Created, object)
	} else {
		r.result.Existing = append(r.result.Existing, object)
	}
}
