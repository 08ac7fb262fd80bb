package provider_test

import (
	"context"
	"encoding/json"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/examples/provider"
)

// fakeCloud is an account with the VMs of several Shoots. create and remove play the MCM driver.
type fakeCloud struct {
	vms     map[string]fakeVM
	created int
}

type fakeVM struct {
	name, network string
}

func (c *fakeCloud) create(_ context.Context, machine string, class *machinev1alpha1.MachineClass, _ *corev1.Secret) (string, error) {
	var spec provider.Spec
	if err := json.Unmarshal(class.ProviderSpec.Raw, &spec); err != nil {
		return "", err
	}
	c.created++
	id := fmt.Sprintf("sim:///%s/i-%d", spec.Region, c.created)
	c.vms[id] = fakeVM{name: machine, network: spec.Network}
	return id, nil
}

func (c *fakeCloud) remove(_ context.Context, id string) error {
	delete(c.vms, id)
	return nil
}

func (c *fakeCloud) list(_ context.Context, network string) (map[string]string, error) {
	names := map[string]string{}
	for id, vm := range c.vms {
		if vm.network == network {
			names[id] = vm.name
		}
	}
	return names, nil
}
