package cli

import (
	"context"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// observation is what status and check know of a Worker. It needs no provider, and no Secret.
type observation struct {
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	view    *lifecycle.View
	live    *machines.Objects
	// mcm is nil if the namespace has no such Deployment.
	mcm *appsv1.Deployment
	// program is how the operator calls these commands.
	program string
}

func observe(ctx context.Context, cmd *cobra.Command, r client.Reader, worker *extensionsv1alpha1.Worker, kinds machines.Kinds) (o observation, err error) {
	o.worker, o.program = worker, cmd.Root().DisplayName()
	if o.cluster, err = helper.ReadCluster(ctx, r, worker.Namespace); err != nil {
		return o, err
	}
	given := lifecycle.Given{Cluster: o.cluster, Gardenlet: state.OwnerAuto.Resolve(o.cluster) == state.OwnerGardenlet}
	if o.view, err = lifecycle.Observe(ctx, r, worker, given); err != nil {
		return o, err
	}
	if o.live, err = machines.ReadOwned(ctx, r, worker, kinds); err != nil {
		return o, err
	}
	o.mcm, err = mcm.Read(ctx, r, worker.Namespace)
	return o, err
}

// refusal says why the Worker cannot be reconciled in its phase, and what to do. It is nil if it can.
func (o observation) refusal() error {
	_, err := o.view.Permit(lifecycle.Reconcile)
	return err
}

// unapplied says what only a Reconcile that nobody has asked for would bring about, or returns "".
func (o observation) unapplied() string {
	if o.isProcessing() {
		return ""
	}
	existing := kube.ByName(o.live.Deployments)
	gone := slices.IndexFunc(o.worker.Status.MachineDeployments, func(d extensionsv1alpha1.MachineDeployment) bool {
		return existing[d.Name] == nil || existing[d.Name].DeletionTimestamp != nil
	})
	switch {
	case o.worker.Status.ObservedGeneration < o.worker.Generation:
		return "apply its changed spec"
	case shoot.WantsHibernation(o.cluster) && slices.ContainsFunc(o.live.Deployments, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas > 0 }):
		return "hibernate, as its Cluster asks"
	case gone >= 0:
		return "create MachineDeployment " + o.worker.Status.MachineDeployments[gone].Name + " again"
	default:
		return ""
	}
}

func (o observation) hibernated() bool {
	return shoot.WantsHibernation(o.cluster) && len(o.live.Machines) == 0
}

func (o observation) isProcessing() bool {
	last := o.worker.Status.LastOperation
	return last != nil && last.State == gardencorev1beta1.LastOperationStateProcessing
}

// servedByWorkerkit is false until a release with this annotation has reconciled the Worker.
func servedByWorkerkit(worker *extensionsv1alpha1.Worker) bool {
	return worker.Annotations[workers.ClusterAnnotation] != ""
}
