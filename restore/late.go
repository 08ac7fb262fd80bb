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
	"github.com/workerkit/workerkit/internal/parallel"
)

// removeLateObjects cleans up after a replay that another replica has overtaken. If a
// removed pool has drained since, this one has created its Machines and sets again.
// They have no VM, no deployment and no class, so MCM would never remove them.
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
	drained := func(object client.Object, class string) bool {
		name := object.GetLabels()[machines.NameLabel]
		return removed[name] != nil && deployments[name] == nil && classes[class] == nil
	}
	return parallel.Each(ctx, slices.Concat(
		kube.Objects(kube.Filter(live.Sets, func(s *machinev1alpha1.MachineSet) bool { return drained(s, s.Spec.Template.Spec.Class.Name) })),
		kube.Objects(kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool { return drained(m, m.Spec.Class.Name) })),
	), r.discard)
}

// discard deletes first, because a running MCM would put its finalizer back.
func (r *replay) discard(ctx context.Context, object client.Object) error {
	err := r.client.Delete(ctx, object, kube.SameUID(object))
	if err == nil {
		err = r.client.Get(ctx, client.ObjectKeyFromObject(object), object)
	}
	if err == nil && object.GetDeletionTimestamp() != nil {
		err = machines.DropFinalizers(ctx, r.client, object)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing %s, whose pool has drained: %w", kube.Describe(object), err)
	}
	return nil
}
