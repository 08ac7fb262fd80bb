package rollout

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// failures returns those of a deployment's failed machines that keep it from becoming
// ready. The list in its status lags behind the Machines themselves.
func failures(group *machines.Group, otherwiseReady bool) []*machinev1alpha1.MachineSummary {
	if len(group.Deployment.Status.FailedMachines) == 0 {
		return nil
	}
	live := kube.ByName(group.Machines)
	outdated := kube.ByName(group.Outdated(group.Deployment.Spec.Template.Spec.Class.Name))
	return kube.Filter(group.Deployment.Status.FailedMachines, func(listed *machinev1alpha1.MachineSummary) bool {
		if listed == nil || listed.LastOperation.State != "" && listed.LastOperation.State != machinev1alpha1.MachineStateFailed {
			return false
		}
		machine := live[listed.Name]
		switch {
		case machine == nil:
			return !otherwiseReady || len(live) == 0 // else it has been replaced
		case recovered(machine), machine.Status.CurrentStatus.PreserveExpiryTime != nil:
			return false
		case listed.LastOperation.Type == machinev1alpha1.MachineOperationCreate:
			// The new class may be the fix for this failure.
			return machine.DeletionTimestamp == nil && outdated[machine.Name] == nil
		default:
			return true
		}
	})
}

func recovered(machine *machinev1alpha1.Machine) bool {
	switch machine.Status.CurrentStatus.Phase {
	case machinev1alpha1.MachineRunning, machinev1alpha1.MachineAvailable, machinev1alpha1.MachinePending:
		return machine.Status.LastOperation.State != machinev1alpha1.MachineStateFailed
	default:
		return false
	}
}

// FailedDeletions returns the error of machines that cannot be deleted. How
// else a machine has failed does not matter once it is to be deleted.
func FailedDeletions(groups iter.Seq[*machines.Group]) error {
	var failed []*machinev1alpha1.MachineSummary
	for group := range groups {
		for _, listed := range failures(group, true) {
			if listed.LastOperation.Type == machinev1alpha1.MachineOperationDelete || listed.LastOperation.Type == "" {
				failed = append(failed, listed)
			}
		}
	}
	return report(failed)
}

// report groups failed machines by cause.
func report(failed []*machinev1alpha1.MachineSummary) error {
	if len(failed) == 0 {
		return nil
	}
	byCause := map[string][]string{}
	for _, machine := range failed {
		cause := machine.LastOperation.Description
		if code := machine.LastOperation.ErrorCode; !strings.Contains(cause, code) {
			cause += " (" + code + ")"
		}
		byCause[cause] = append(byCause[cause], machine.Name)
	}
	var lines []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		lines = append(lines, prose.List(byCause[cause])+": "+cause)
	}
	// Causes often quote a request ID, so each machine may have its own.
	if len(lines) > maxCauses {
		lines = append(lines[:maxCauses], fmt.Sprintf("and %d more causes", len(lines)-maxCauses))
	}
	return fmt.Errorf("%s failed: %s", prose.Count(len(failed), "machine"), strings.Join(lines, "; "))
}

const maxCauses = 20
