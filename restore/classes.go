package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

func (r *replay) deployClasses(ctx context.Context) error {
	return delegates.Call(ctx, "DeployMachineClasses", r.delegate.DeployMachineClasses)
}

// restoreOldClasses creates the classes that the delegate no longer generates: those of
// an unfinished roll, and of a removed pool. Without its class, MCM could never delete
// a Machine.
func (r *replay) restoreOldClasses(ctx context.Context) error {
	if len(r.plan.oldClasses) == 0 {
		return nil
	}
	live, err := machines.Read(ctx, r.client, r.worker.Namespace, machines.Classes)
	if err != nil {
		return err
	}
	classes, released := kube.ByName(live.Classes), kube.ByName(r.live.Classes)
	var missing []*machinev1alpha1.MachineClass
	for _, name := range slices.Sorted(maps.Keys(r.plan.oldClasses)) {
		old := r.plan.oldClasses[name]
		switch successor := classes[old.successor]; {
		case classes[name] != nil:
		case released[name] != nil:
			missing = append(missing, machines.StandIn(name, released[name]))
		case old.carried != nil:
			missing = append(missing, r.carriedClass(name, *old.carried, successor))
		case successor != nil:
			missing = append(missing, machines.StandIn(name, successor))
		default:
			return fmt.Errorf("%w for %s: DeployMachineClasses did not create MachineClass %s, from which the saved machines' class %s is rebuilt",
				delegate.ErrInvalidOutput, kube.Describe(r.worker), old.successor, name)
		}
	}
	return create(ctx, r, missing, nil)
}

// carriedClass gives a class the secrets of its successor, because its own have stayed
// behind. If the Worker has no pool left, the credentials are enough to delete VMs.
func (r *replay) carriedClass(name string, carried carry.Class, successor *machinev1alpha1.MachineClass) *machinev1alpha1.MachineClass {
	credentials := machines.Credentials(r.worker)
	class := &machinev1alpha1.MachineClass{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.worker.Namespace, Name: name, Labels: carried.Labels},
		Provider:   carried.Provider, ProviderSpec: carried.ProviderSpec, NodeTemplate: carried.NodeTemplate,
		SecretRef: &corev1.SecretReference{Namespace: credentials.Namespace, Name: credentials.Name},
	}
	if successor != nil {
		class.SecretRef, class.CredentialsSecretRef = successor.SecretRef, successor.CredentialsSecretRef
	}
	return class
}
