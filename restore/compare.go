package restore

import (
	"cmp"
	"path"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/state"
)

// comparison is how a snapshot differs from the cloud's list.
type comparison struct {
	// unknown are the VMs that have no saved Machine. A name may occur more than once.
	unknown []delegates.VM
	// surplus are the VMs whose name is that of a saved Machine that has another one.
	surplus []delegates.VM
	// changed names the saved Machines that are listed with a new ID.
	changed sets.Set[string]
	// gone names the saved Machines that have no VM.
	gone sets.Set[string]
	// nodesHaveOwnNames says that a saved Machine's node is not named after it.
	nodesHaveOwnNames bool
	// otherForm is set if the list spells a saved ID differently.
	otherForm *spellings
}

type spellings struct {
	listed delegates.VM
	saved  string
}

// compare matches by provider ID, and then by name.
func compare(snapshot *state.Snapshot, vms []delegates.VM) comparison {
	byName := make(map[string]*machinev1alpha1.Machine, len(vms))
	byID := make(map[string]*machinev1alpha1.Machine, len(vms))
	ownNames := false
	for _, saved := range snapshot.MachineDeployments {
		for _, machine := range kube.Pointers(saved.Machines) {
			byName[machine.Name], byID[machine.Spec.ProviderID] = machine, machine
			ownNames = ownNames || cmp.Or(machine.Labels[machinev1alpha1.NodeLabelKey], machine.Name) != machine.Name
		}
	}
	c := comparison{changed: sets.New[string](), gone: sets.KeySet(byName), nodesHaveOwnNames: ownNames}
	var unmatched []delegates.VM
	for _, vm := range vms {
		switch namesake := byName[vm.Machine]; {
		case byID[vm.ID] != nil:
			c.gone.Delete(byID[vm.ID].Name)
		case namesake != nil && strings.EqualFold(path.Base(namesake.Spec.ProviderID), path.Base(vm.ID)):
			// A Node's ID often has another path than its Machine's, before the same instance ID.
			c.gone.Delete(vm.Machine)
			c.otherForm = &spellings{listed: vm, saved: namesake.Spec.ProviderID}
		default:
			unmatched = append(unmatched, vm)
		}
	}
	for _, vm := range unmatched {
		switch {
		case byName[vm.Machine] == nil:
			c.unknown = append(c.unknown, vm)
		case c.gone.Has(vm.Machine):
			c.gone.Delete(vm.Machine)
			c.changed.Insert(vm.Machine)
			if saved := byName[vm.Machine].Spec.ProviderID; saved != "" && len(c.changed) > 1 && len(unmatched) == len(vms) {
				c.otherForm = &spellings{listed: vm, saved: saved} // VMs are not all created again under their names.
			}
		default:
			c.surplus = append(c.surplus, vm)
		}
	}
	return c
}
