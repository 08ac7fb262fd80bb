// Package gardener connects the SDK to Gardener's own code, for tests.
package gardener

import (
	"context"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
)

// Factory lets Gardener's actuator run the delegates of ours.
func Factory(ours delegate.Factory) genericactuator.DelegateFactory {
	return bridgedFactory{ours}
}

type bridgedFactory struct {
	ours delegate.Factory
}

func (f bridgedFactory) WorkerDelegate(ctx context.Context, w *extensionsv1alpha1.Worker, cluster *extensionscontroller.Cluster) (genericactuator.WorkerDelegate, error) {
	d, err := f.ours.WorkerDelegate(ctx, w, (*delegate.Cluster)(cluster))
	if err != nil {
		return nil, err
	}
	return bridgedDelegate{d}, nil
}

// bridgedDelegate has the four hooks that Gardener requires and ours may omit.
type bridgedDelegate struct {
	delegate.WorkerDelegate
}

func (d bridgedDelegate) GenerateMachineDeployments(ctx context.Context) (worker.MachineDeployments, error) {
	ours, err := d.WorkerDelegate.GenerateMachineDeployments(ctx)
	if err != nil {
		return nil, err
	}
	theirs := make(worker.MachineDeployments, len(ours))
	for i, m := range ours {
		theirs[i] = worker.MachineDeployment{
			Name: m.Name, PoolName: m.PoolName, ClassName: m.ClassName, SecretName: m.SecretName,
			Minimum: m.Minimum, Maximum: m.Maximum, Priority: m.Priority, Strategy: m.Strategy,
			Labels: m.Labels, Annotations: m.Annotations, Taints: m.Taints,

			MachineConfiguration:         m.MachineConfiguration,
			ClusterAutoscalerAnnotations: m.ClusterAutoscalerAnnotations,
			AutoPreserveFailedMachineMax: m.AutoPreserveFailedMachineMax,
		}
	}
	return theirs, nil
}

func (d bridgedDelegate) PreReconcileHook(ctx context.Context) error {
	return runHook(ctx, d.WorkerDelegate, delegate.PreReconcileHook.PreReconcileHook)
}

func (d bridgedDelegate) PostReconcileHook(ctx context.Context) error {
	return runHook(ctx, d.WorkerDelegate, delegate.PostReconcileHook.PostReconcileHook)
}

func (d bridgedDelegate) PreDeleteHook(ctx context.Context) error {
	return runHook(ctx, d.WorkerDelegate, delegate.PreDeleteHook.PreDeleteHook)
}

func (d bridgedDelegate) PostDeleteHook(ctx context.Context) error {
	return runHook(ctx, d.WorkerDelegate, delegate.PostDeleteHook.PostDeleteHook)
}

func runHook[Hook any](ctx context.Context, d delegate.WorkerDelegate, method func(Hook, context.Context) error) error {
	if hook, ok := d.(Hook); ok {
		return method(hook, ctx)
	}
	return nil
}
