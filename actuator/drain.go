package actuator

import (
	"context"
	"errors"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
)

// setDrainLabels labels the Machines to skip the drain in a hibernation, and otherwise removes that
// label. It comes before the deployments are written, which deletes Machines.
func (r *reconciliation) setDrainLabels(ctx context.Context) error {
	if r.goal.Hibernating {
		return r.skipDrain(ctx)
	}
	r.needsMCM = true
	return r.restoreDrain(ctx)
}

func (r *reconciliation) skipDrain(ctx context.Context) error {
	live, err := r.readLive(ctx, machines.Machines)
	if err != nil || len(live.Machines) == 0 {
		return err
	}
	r.needsMCM = true
	if err := r.confirm(ctx); err != nil {
		return err
	}
	err = machines.SkipDrain(ctx, r.client, live.Machines)
	// A newer Reconcile may have cancelled the hibernation, and looked for the labels before they were written.
	if overtaken := r.confirm(ctx); errors.Is(overtaken, lifecycle.ErrOvertaken) {
		return errors.Join(overtaken, r.undoSkipDrain(ctx, live.Machines))
	}
	return err
}

// undoSkipDrain removes the labels that were not there before.
func (r *reconciliation) undoSkipDrain(ctx context.Context, before []*machinev1alpha1.Machine) error {
	live, err := r.readLive(ctx, machines.Machines)
	if err != nil {
		return err
	}
	earlier := kube.ByName(before)
	labelled := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool {
		return earlier[m.Name] != nil && !machines.SkipsDrain(earlier[m.Name])
	})
	return machines.RestoreDrain(ctx, r.client, labelled, func(context.Context) error { return nil })
}

// restoreDrain follows a hibernation that was cancelled. It asks the cache only if this Reconcile is to delete no Machine.
func (r *reconciliation) restoreDrain(ctx context.Context) error {
	if err := r.ahead.wait(); err != nil {
		return err
	}
	reader := r.cached
	if _, unchanged := r.goal.Unchanged(r.ahead.deployments); !unchanged && len(r.ahead.deployments.Deployments) > 0 {
		reader = r.client
	}
	seen, err := machines.Read(ctx, reader, r.worker.Namespace, machines.Machines, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	return machines.RestoreDrain(ctx, r.client, seen.Machines, r.confirm)
}
