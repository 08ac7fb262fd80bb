package mcm

import (
	"context"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	typed "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned/typed/machine/v1alpha1"
	informers "github.com/gardener/machine-controller-manager/pkg/client/informers/externalversions/machine/v1alpha1"
	listers "github.com/gardener/machine-controller-manager/pkg/client/listers/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// cacheTimeout ends the wait for what the cache will never show, such as the machines of a frozen set.
const cacheTimeout = 10 * time.Second

// orderedWrites answers a write that adds, changes or deletes machines only once MCM's cache shows its effect.
// Without that, MCM at times repeats the step, whatever the extension does, and no test could
// demand an exact number of VMs. docs/rolls.md describes what these races mean in a seed.
type orderedWrites struct {
	typed.MachineV1alpha1Interface
	machines listers.MachineLister
	sets     listers.MachineSetLister
}

func orderWrites(client typed.MachineV1alpha1Interface, cache informers.Interface) orderedWrites {
	return orderedWrites{client, cache.Machines().Lister(), cache.MachineSets().Lister()}
}

func (c orderedWrites) Machines(namespace string) typed.MachineInterface {
	return orderedMachines{c.MachineV1alpha1Interface.Machines(namespace), c.machines.Machines(namespace)}
}

func (c orderedWrites) MachineSets(namespace string) typed.MachineSetInterface {
	return orderedSets{c.MachineV1alpha1Interface.MachineSets(namespace), c.sets.MachineSets(namespace)}
}

type orderedMachines struct {
	typed.MachineInterface
	cached listers.MachineNamespaceLister
}

// Create waits because a set whose next pass misses the Machine creates another.
func (c orderedMachines) Create(ctx context.Context, machine *machinev1alpha1.Machine, opts metav1.CreateOptions) (*machinev1alpha1.Machine, error) {
	created, err := c.MachineInterface.Create(ctx, machine, opts)
	if err == nil {
		awaitCache(ctx, created.Name, func() bool {
			_, err := c.cached.Get(created.Name)
			return err == nil
		})
	}
	return created, err
}

// Patch waits because an update in place patches a Machine into the new set, and then scales both
// sets. If they miss the patch, one creates a VM and the other deletes one.
func (c orderedMachines) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*machinev1alpha1.Machine, error) {
	patched, err := c.MachineInterface.Patch(ctx, name, kind, data, opts, subresources...)
	if err == nil {
		c.await(ctx, patched)
	}
	return patched, err
}

// Update waits because it gives the autoscaler's pick the low priority by which its set then chooses it.
func (c orderedMachines) Update(ctx context.Context, machine *machinev1alpha1.Machine, opts metav1.UpdateOptions) (*machinev1alpha1.Machine, error) {
	updated, err := c.MachineInterface.Update(ctx, machine, opts)
	if err == nil {
		c.await(ctx, updated)
	}
	return updated, err
}

// UpdateStatus waits because it follows each deletion. A set whose next pass misses that may delete another Machine.
func (c orderedMachines) UpdateStatus(ctx context.Context, machine *machinev1alpha1.Machine, opts metav1.UpdateOptions) (*machinev1alpha1.Machine, error) {
	updated, err := c.MachineInterface.UpdateStatus(ctx, machine, opts)
	if err == nil {
		c.await(ctx, updated)
	}
	return updated, err
}

func (c orderedMachines) await(ctx context.Context, written *machinev1alpha1.Machine) {
	awaitCache(ctx, written.Name, func() bool {
		seen, err := c.cached.Get(written.Name)
		return err != nil || isAsNew(seen, written) // A lister fails only for a Machine that is gone.
	})
}

// orderedSets waits until a set's status counts the machines that it was given, because a roll takes
// the room for its surge from there.
type orderedSets struct {
	typed.MachineSetInterface
	cached listers.MachineSetNamespaceLister
}

func (c orderedSets) Create(ctx context.Context, set *machinev1alpha1.MachineSet, opts metav1.CreateOptions) (*machinev1alpha1.MachineSet, error) {
	created, err := c.MachineSetInterface.Create(ctx, set, opts)
	if err == nil {
		c.awaitMachines(ctx, created)
	}
	return created, err
}

func (c orderedSets) Update(ctx context.Context, set *machinev1alpha1.MachineSet, opts metav1.UpdateOptions) (*machinev1alpha1.MachineSet, error) {
	updated, err := c.MachineSetInterface.Update(ctx, set, opts)
	// The set's own controller changes only its metadata, and must not wait for itself.
	if err == nil && updated.Generation > set.Generation {
		c.awaitMachines(ctx, updated)
	}
	return updated, err
}

func (c orderedSets) awaitMachines(ctx context.Context, set *machinev1alpha1.MachineSet) {
	if set.Status.Replicas >= set.Spec.Replicas {
		return
	}
	awaitCache(ctx, set.Name, func() bool {
		seen, err := c.cached.Get(set.Name)
		return err == nil && isAsNew(seen, set) && seen.Status.Replicas >= seen.Spec.Replicas
	})
}

func isAsNew(seen, written metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), written.GetResourceVersion())
	return err == nil && order >= 0
}

// awaitCache only logs a timeout, because the write has succeeded.
func awaitCache(ctx context.Context, name string, shown func() bool) {
	err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, cacheTimeout, true, func(context.Context) (bool, error) { return shown(), nil })
	if err != nil {
		klog.Warningf("The cache does not show the write to %s: %v", name, err)
	}
}
