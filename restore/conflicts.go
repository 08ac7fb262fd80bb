package restore

import (
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// conflicts returns the error of live objects that cannot stand in for the saved
// ones of their name.
func (p *plan) conflicts(live *machines.Objects) error {
	var found []string
	liveMachines := kube.ByName(live.Machines)
	for _, saved := range p.machines {
		switch machine := liveMachines[saved.Name]; {
		case machine == nil:
		case !sameVM(saved, machine):
			found = append(found, fmt.Sprintf("Machine %s has provider ID %q and was saved with %q", saved.Name, machine.Spec.ProviderID, saved.Spec.ProviderID))
		case machine.DeletionTimestamp != nil && !wasDeleting(saved):
			found = append(found, fmt.Sprintf("Machine %s is being deleted", saved.Name))
		}
	}
	savedSets := kube.ByName(p.sets)
	for _, set := range live.Sets {
		if set.DeletionTimestamp != nil && savedSets[set.Name] != nil {
			found = append(found, fmt.Sprintf("MachineSet %s is being deleted", set.Name))
		}
	}
	for _, deployment := range live.Deployments {
		if _, saved := p.goal.Saved[deployment.Name]; saved && deployment.DeletionTimestamp != nil {
			found = append(found, fmt.Sprintf("MachineDeployment %s is being deleted", deployment.Name))
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%w of %s: %s; with machine-controller-manager stopped, remove their finalizers and delete them",
		ErrConflict, kube.Describe(p.goal.Worker), prose.List(found))
}

func sameVM(saved, live *machinev1alpha1.Machine) bool {
	if saved.Labels[machines.RecoveredLabel] == machines.Replaced && !machines.HasVM(saved) || live.Labels[machines.RecoveredLabel] == machines.Replaced && !machines.HasVM(live) {
		// The cloud's list differs between two attempts. MCM finds the VM by the Machine's name.
		return true
	}
	if saved.Spec.ProviderID == "" {
		// MCM fills the ID in when it finds the node's VM.
		return saved.Labels[machinev1alpha1.NodeLabelKey] == live.Labels[machinev1alpha1.NodeLabelKey]
	}
	return saved.Spec.ProviderID == live.Spec.ProviderID
}
