package mcm

import (
	"context"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	typed "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned/typed/machine/v1alpha1"
	listers "github.com/gardener/machine-controller-manager/pkg/client/listers/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
)

// orderedPatches answers MCM's patch of a Machine only once its watch has delivered that, as an idle
// API server does in effect. In an update in place, MCM patches a Machine into the new set and then
// scales both sets. With a lagging cache it creates a VM and deletes one: see docs/rolls.md.
type orderedPatches struct {
	typed.MachineV1alpha1Interface
	cached listers.MachineLister
}

func (c orderedPatches) Machines(namespace string) typed.MachineInterface {
	return orderedMachines{c.MachineV1alpha1Interface.Machines(namespace), c.cached.Machines(namespace)}
}

type orderedMachines struct {
	typed.MachineInterface
	cached listers.MachineNamespaceLister
}

func (c orderedMachines) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*machinev1alpha1.Machine, error) {
	patched, err := c.MachineInterface.Patch(ctx, name, kind, data, opts, subresources...)
	if err != nil {
		return patched, err
	}
	return patched, wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		seen, err := c.cached.Get(name)
		if err != nil {
			return true, nil //nolint:nilerr // A lister fails only for a Machine that is gone.
		}
		order, err := resourceversion.CompareResourceVersion(seen.ResourceVersion, patched.ResourceVersion)
		return order >= 0, err
	})
}
