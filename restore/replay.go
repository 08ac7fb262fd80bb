package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/parallel"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/state"
)

func (r *restoration) replay(ctx context.Context, snapshot *state.Snapshot) error {
	p, err := r.prepare(ctx, snapshot)
	if err != nil {
		return err
	}
	r.result.LeftOut = p.leftOut
	if err := seal.Mark(ctx, r.client, r.worker, seal.Pending); err != nil {
		return err
	}
	// Invariant 3.
	if err := mcm.Stop(ctx, r.client, r.worker.Namespace, r.timeout); err != nil {
		return err
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Tree)
	if err != nil {
		return err
	}
	if err := p.conflicts(live); err != nil {
		return err
	}
	// Invariant 4 is the order of these steps.
	for _, step := range []func(context.Context, *plan, *machines.Objects) error{
		r.createMachines, r.resumeDeletions, r.createSets, r.deployClasses, r.createDeployments,
	} {
		if err := step(ctx, p, live); err != nil {
			return err
		}
	}
	logr.FromContextOrDiscard(ctx).Info("Replayed the machine state", "machines", len(p.machines), "leftOut", len(p.leftOut))
	return seal.Mark(ctx, r.client, r.worker, seal.Done)
}

func (r *restoration) prepare(ctx context.Context, snapshot *state.Snapshot) (*plan, error) {
	var err error
	switch hook := r.delegate.(type) {
	case delegate.PreRestoreHook:
		err = metrics.Call(ctx, "PreRestoreHook", hook.PreRestoreHook)
	case delegate.PreReconcileHook:
		err = metrics.Call(ctx, "PreReconcileHook", hook.PreReconcileHook)
	}
	if err != nil {
		return nil, err
	}
	wanted, err := rollout.Generate(ctx, r.delegate, r.worker)
	if err != nil {
		return nil, err
	}
	return newPlan(r.worker, snapshot, wanted, shoot.WantsHibernation(r.cluster))
}

// createMachines also reads them back, into live.
func (r *restoration) createMachines(ctx context.Context, p *plan, live *machines.Objects) error {
	created := len(r.result.Created)
	if err := create(ctx, r, p.machines, live.Machines); err != nil || len(r.result.Created) == created {
		return err
	}
	back, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Machines)
	if err != nil {
		return err
	}
	live.Machines = back.Machines
	present := kube.ByName(live.Machines)
	if lost := kube.Filter(p.machines, func(saved *machinev1alpha1.Machine) bool { return present[saved.Name] == nil }); len(lost) > 0 {
		return fmt.Errorf("the restored Machines %s of %s are gone again; stop whatever deletes them, and restore again",
			prose.List(kube.Names(lost)), kube.Describe(r.worker))
	}
	return p.conflicts(live)
}

// resumeDeletions deletes the Machines that were being deleted, under MCM's
// finalizer. No set adopts such a Machine, so none takes it for healthy and
// gives up another in its place.
func (r *restoration) resumeDeletions(ctx context.Context, p *plan, live *machines.Objects) error {
	present := kube.ByName(live.Machines)
	deleting := kube.Filter(p.machines, wasDeleting)
	r.result.Deleting = kube.Names(deleting)
	return parallel.Each(ctx, deleting, func(ctx context.Context, saved *machinev1alpha1.Machine) error {
		machine := present[saved.Name].DeepCopy()
		if machine.DeletionTimestamp != nil {
			return nil
		}
		var err error
		if patch := kube.LockedPatch(machine); controllerutil.AddFinalizer(machine, machines.Finalizer) {
			err = r.client.Patch(ctx, machine, patch)
		}
		if err == nil {
			err = r.client.Delete(ctx, machine)
		}
		if err != nil {
			return fmt.Errorf("resuming the deletion of %s: %w", kube.Describe(machine), err)
		}
		return nil
	})
}

func (r *restoration) createSets(ctx context.Context, p *plan, live *machines.Objects) error {
	if err := create(ctx, r, p.sets, live.Sets); err != nil {
		return err
	}
	// MCM takes the room for a surge from the sets' status. Left at 0, the sets
	// of an unfinished roll would get a second surge on top of the first.
	return parallel.Each(ctx, p.rolling, func(ctx context.Context, set *machinev1alpha1.MachineSet) error {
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

// deployClasses also stands in for the classes of an unfinished roll, which no
// snapshot holds. Without its class, MCM could never delete a Machine.
func (r *restoration) deployClasses(ctx context.Context, p *plan, _ *machines.Objects) error {
	if err := metrics.Call(ctx, "DeployMachineClasses", r.delegate.DeployMachineClasses); err != nil {
		return err
	}
	if len(p.oldClasses) == 0 {
		return nil
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Classes)
	if err != nil {
		return err
	}
	classes := kube.ByName(live.Classes)
	var standIns []*machinev1alpha1.MachineClass
	for _, name := range slices.Sorted(maps.Keys(p.oldClasses)) {
		if classes[name] != nil {
			continue
		}
		class := classes[p.oldClasses[name]].DeepCopy()
		if class == nil {
			return fmt.Errorf("%w for %s: DeployMachineClasses did not create MachineClass %s, from which the saved machines' class %s is rebuilt",
				delegate.ErrInvalidOutput, kube.Describe(r.worker), p.oldClasses[name], name)
		}
		class.ObjectMeta = metav1.ObjectMeta{Name: name, Namespace: class.Namespace, Labels: class.Labels}
		standIns = append(standIns, class)
	}
	return create(ctx, r, standIns, nil)
}

func (r *restoration) createDeployments(ctx context.Context, p *plan, live *machines.Objects) error {
	if p.goal.Hibernating {
		if err := machines.SkipDrain(ctx, r.client, live.Machines); err != nil {
			return err
		}
	}
	if _, err := rollout.Apply(ctx, r.client, p.goal); err != nil {
		return err
	}
	existing := kube.ByName(live.Deployments)
	for _, wanted := range p.goal.Wanted {
		r.note(state.Object{Kind: "MachineDeployment", Name: wanted.Name}, existing[wanted.Name] == nil)
	}
	return nil
}

// create creates the saved objects that are not among the live ones.
func create[T client.Object](ctx context.Context, r *restoration, saved, live []T) error {
	existing := sets.New(kube.Names(live)...)
	var (
		mu      sync.Mutex
		created = sets.New[string]()
	)
	absent := kube.Filter(saved, func(object T) bool { return !existing.Has(object.GetName()) })
	err := parallel.Each(ctx, absent, func(ctx context.Context, object T) error {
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

func (r *restoration) note(object state.Object, created bool) {
	if created {
		r.result.Created = append(r.result.Created, object)
	} else {
		r.result.Existing = append(r.result.Existing, object)
	}
}
