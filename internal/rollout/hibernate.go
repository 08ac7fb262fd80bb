package rollout

import (
	"context"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

// EmptyInPlaceSets scales to 0 the sets of each in-place deployment that has 0 replicas
// and several active sets. guard is asked between the read and the conditional writes.
func EmptyInPlaceSets(ctx context.Context, c client.Client, namespace string, guard func(context.Context) error) error {
	return kube.OnConflict(func() error {
		live, err := machines.Read(ctx, c, namespace, machines.Deployments|machines.Sets)
		if err != nil {
			return err
		}
		groups, _ := live.Groups()
		var stuck []*machinev1alpha1.MachineSet
		for _, group := range groups {
			active := kube.Filter(group.Sets, func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Replicas > 0 })
			if spec := group.Deployment.Spec; spec.Replicas == 0 && machines.InPlace(spec.Strategy) && len(active) > 1 {
				stuck = append(stuck, active...)
			}
		}
		if len(stuck) == 0 {
			return nil
		}
		if err := guard(ctx); err != nil {
			return err
		}
		return steps.EachInParallel(ctx, stuck, func(ctx context.Context, set *machinev1alpha1.MachineSet) error {
			empty := set.DeepCopy()
			empty.Spec.Replicas = 0
			return writeSet(ctx, c, SetChange{set, empty})
		})
	})
}
