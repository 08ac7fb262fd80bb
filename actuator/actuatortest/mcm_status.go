package actuatortest

import (
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
)

func (v *view) reportStatus() (actions []action) {
	for _, set := range v.Sets {
		members := v.members[set.Name]
		status := machinev1alpha1.MachineSetStatus{
			ObservedGeneration: set.Generation, Replicas: int32(len(members)),
			AvailableReplicas: count(members, available), ReadyReplicas: count(members, available),
		}
		if !equality.Semantic.DeepEqual(status, set.Status) {
			actions = append(actions, editStatus(v.MCM, set, func(s *machinev1alpha1.MachineSet) { s.Status = status }))
		}
	}
	for _, d := range v.Deployments {
		// MCM reports on a deployment at the end of a pass over it.
		f := v.familyOf(d)
		if f.current == nil && !deleted(d) {
			continue
		}
		if status := v.statusOf(f); !equality.Semantic.DeepEqual(status, d.Status) {
			actions = append(actions, editStatus(v.MCM, d, func(d *machinev1alpha1.MachineDeployment) { d.Status = status }))
		}
	}
	return actions
}

func (v *view) statusOf(f family) machinev1alpha1.MachineDeploymentStatus {
	status := machinev1alpha1.MachineDeploymentStatus{ObservedGeneration: f.Generation}
	for _, set := range f.all {
		members := v.members[set.Name]
		status.Replicas += int32(len(members))
		status.AvailableReplicas += count(members, available)
		status.PreservedFailedReplicas += count(members, preserved)
		if set == f.current {
			status.UpdatedReplicas = int32(len(members))
		}
		for _, machine := range members {
			if last := machine.Status.LastOperation; last.State == machinev1alpha1.MachineStateFailed && !preserved(machine) {
				status.FailedMachines = append(status.FailedMachines,
					&machinev1alpha1.MachineSummary{Name: machine.Name, ProviderID: machine.Spec.ProviderID, LastOperation: last, OwnerRef: set.Name})
			}
		}
	}
	status.ReadyReplicas = status.AvailableReplicas
	status.UnavailableReplicas = max(replicasOf(f.all)-status.AvailableReplicas, 0)
	condition := machinev1alpha1.MachineDeploymentCondition{Type: machinev1alpha1.MachineDeploymentAvailable, Status: machinev1alpha1.ConditionTrue}
	if _, unavailable := f.pace(); status.AvailableReplicas < f.Spec.Replicas-unavailable-status.PreservedFailedReplicas {
		condition.Status = machinev1alpha1.ConditionFalse
	}
	status.Conditions = []machinev1alpha1.MachineDeploymentCondition{condition}
	return status
}
