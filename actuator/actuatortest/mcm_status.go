package actuatortest

import (
	"slices"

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
		if ignored(d) || f.current == nil && !deleted(d) && !d.Spec.Paused {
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
	if progress, ok := f.progress(status); ok {
		status.Conditions = append(status.Conditions, progress)
	}
	return status
}

// progress returns the Progressing condition, which the simulator reports from a
// deployment's first pause on.
func (f family) progress(now machinev1alpha1.MachineDeploymentStatus) (_ machinev1alpha1.MachineDeploymentCondition, reported bool) {
	before := f.Status
	i := slices.IndexFunc(before.Conditions, func(c machinev1alpha1.MachineDeploymentCondition) bool {
		return c.Type == machinev1alpha1.MachineDeploymentProgressing
	})
	complete := now.Replicas == f.Spec.Replicas && now.UpdatedReplicas == now.Replicas && now.AvailableReplicas == now.Replicas
	advanced := now.UpdatedReplicas > before.UpdatedReplicas || now.AvailableReplicas > before.AvailableReplicas ||
		now.Replicas-now.UpdatedReplicas < before.Replicas-before.UpdatedReplicas

	c := machinev1alpha1.MachineDeploymentCondition{Type: machinev1alpha1.MachineDeploymentProgressing}
	switch {
	case f.Spec.Paused:
		c.Status, c.Reason, c.Message = machinev1alpha1.ConditionUnknown, "DeploymentPaused", "spec.paused is set"
	case i < 0:
		return c, false
	case complete:
		c.Status, c.Reason = machinev1alpha1.ConditionTrue, "NewMachineSetAvailable"
	case advanced:
		c.Status, c.Reason = machinev1alpha1.ConditionTrue, "MachineSetUpdated"
	case before.Conditions[i].Status == machinev1alpha1.ConditionUnknown:
		c.Status, c.Reason, c.Message = machinev1alpha1.ConditionUnknown, "DeploymentResumed", "no progress since the pause ended"
	default:
		c = before.Conditions[i]
	}
	return c, true
}
