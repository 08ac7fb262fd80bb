package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

// removeLateObjects cleans up after a replay that another replica has overtaken. If a
// removed pool has drained since, this one has created its Machines and sets again.
// They have no VM and no deployment, so MCM would never remove them.
func (r *replay) removeLateObjects(ctx context.Context) error {
	if r.plan == nil || len(r.plan.removed) == 0 || !errors.Is(r.confirm(ctx), lifecycle.ErrOvertaken) {
		return nil
	}
	// Sets go first, because they replace their Machines.
	for _, kind := range []machines.Kinds{machines.Sets, machines.Machines} {
		if err := kube.OnConflict(func() error { return r.discardDrained(ctx, kind) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) discardDrained(ctx context.Context, kind machines.Kinds) error {
	// Not r.worker, which may have been deleted and created again.
	stored := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: r.worker.Namespace, Name: r.worker.Name}}
	now, err := lifecycle.Observe(ctx, r.client, stored, lifecycle.Given{})
	if err != nil || !now.Active() {
		return client.IgnoreNotFound(err)
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, kind|machines.Deployments|machines.Classes)
	if err != nil {
		return err
	}
	// The classes are also gone in a release, so none may have begun.
	if err := now.Confirm(ctx, lifecycle.Restore); err != nil {
		return err
	}
	removed, deployments, classes := kube.ByName(r.plan.removed), kube.ByName(live.Deployments), kube.ByName(live.Classes)
	classOf := map[client.Object]string{}
	for _, set := range live.Sets {
		classOf[set] = set.Spec.Template.Spec.Class.Name
	}
	for _, machine := range live.Machines {
		classOf[machine] = machine.Spec.Class.Name
	}
	drained := kube.Filter(slices.Concat(kube.Objects(live.Sets), kube.Objects(live.Machines)), func(object client.Object) bool {
		name := object.GetLabels()[machines.NameLabel]
		// The class tells, where a second stale replica has created the deployment again.
		return removed[name] != nil && (deployments[name] == nil || deployments[name].DeletionTimestamp != nil || classes[classOf[object]] == nil)
	})
	return steps.EachInParallel(ctx, drained, func(ctx context.Context, object client.Object) error {
		return r.discard(ctx, object, classes[classOf[object]] != nil)
	})
}

// discard leaves the rest to MCM if that has a class to work with. It deletes before it
// drops a finalizer, because a running MCM would put that back.
func (r *replay) discard(ctx context.Context, object client.Object, hasClass bool) error {
	err := r.client.Delete(ctx, object, kube.SameVersion(object))
	if err == nil && !hasClass {
		err = r.client.Get(ctx, client.ObjectKeyFromObject(object), object)
		if err == nil && object.GetDeletionTimestamp() != nil {
			err = machines.DropFinalizers(ctx, r.client, object)
		}
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing %s, which has no VM: %w", kube.Describe(object), err)
	}
	return nil
}

// discardEmptyMachines removes those that an MCM has created in the middle of a release,
// when it had no class to create VMs from. They would compete with the saved ones.
func (r *replay) discardEmptyMachines(ctx context.Context) error {
	planned := kube.ByName(r.plan.machines)
	empty := kube.Filter(r.live.Machines, func(m *machinev1alpha1.Machine) bool { return planned[m.Name] == nil && !machines.HasVM(m) })
	if len(r.live.Classes) > 0 || len(empty) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	r.live.Machines = slices.DeleteFunc(r.live.Machines, func(m *machinev1alpha1.Machine) bool { return slices.Contains(empty, m) })
	return steps.EachInParallel(ctx, empty, func(ctx context.Context, machine *machinev1alpha1.Machine) error {
		return r.discard(ctx, machine, false)
	})
}
