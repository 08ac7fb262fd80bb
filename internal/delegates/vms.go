package delegates

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
)

// VM is an entry of a provider's list.
type VM struct {
	ID, Machine string
}

func (vm VM) String() string { return fmt.Sprintf("%s (%s)", vm.Machine, vm.ID) }

// ListVMs returns the Shoot's VMs, sorted by their Machines' names.
func ListVMs(ctx context.Context, lister delegate.VMLister, worker *extensionsv1alpha1.Worker) ([]VM, error) {
	var listed map[string]string
	if err := Call(ctx, "ListVMs", func(ctx context.Context) (err error) {
		listed, err = lister.ListVMs(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	if machine, found := listed[""]; found {
		return nil, fmt.Errorf("%w for %s: ListVMs must give the VM of Machine %q a provider ID", delegate.ErrInvalidOutput, kube.Describe(worker), machine)
	}
	vms := make([]VM, 0, len(listed))
	for id, machine := range listed {
		vms = append(vms, VM{ID: id, Machine: machine})
	}
	slices.SortFunc(vms, func(a, b VM) int { return cmp.Or(cmp.Compare(a.Machine, b.Machine), cmp.Compare(a.ID, b.ID)) })
	return vms, nil
}

// DescribeVMs returns the VMs as text.
func DescribeVMs(vms []VM) []string {
	described := make([]string, len(vms))
	for i, vm := range vms {
		described[i] = vm.String()
	}
	return described
}
