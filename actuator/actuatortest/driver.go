package actuatortest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// driver keeps a provider's fake cloud in step with the simulated one.
type driver struct {
	create func(ctx context.Context, machine string, class *machinev1alpha1.MachineClass, secret *corev1.Secret) (string, error)
	remove func(ctx context.Context, providerID string) error

	mu sync.Mutex
	// running has the provider IDs of the VMs in the fake cloud, of all Shoots.
	running sets.Set[string]
}

func (d *driver) createVM(ctx context.Context, machine string, class *machinev1alpha1.MachineClass, secret *corev1.Secret) (id string, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := recovering(func() (err error) {
		id, err = d.create(ctx, machine, class.DeepCopy(), secret.DeepCopy())
		return err
	}); err != nil {
		return "", fmt.Errorf("WithDriver failed to create a VM for Machine %s: %w", machine, err)
	}
	if id == "" || d.running.Has(id) {
		return "", fmt.Errorf("WithDriver returned the provider ID %q for Machine %s: give each VM one of its own", id, machine)
	}
	d.running.Insert(id)
	return id, nil
}

func (d *driver) deleteVM(ctx context.Context, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.running.Has(id) {
		return nil
	}
	if err := recovering(func() error { return d.remove(ctx, id) }); err != nil {
		return fmt.Errorf("WithDriver failed to delete VM %s: %w", id, err)
	}
	d.running.Delete(id)
	return nil
}

// deleteAll empties the fake cloud. A nil driver has none.
func (d *driver) deleteAll(ctx context.Context) error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	ids := sets.List(d.running)
	d.mu.Unlock()
	for _, id := range ids {
		if err := d.deleteVM(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) validate() error {
	if d != nil && (d.create == nil || d.remove == nil) {
		return errors.New("WithDriver needs both of its functions")
	}
	return nil
}
