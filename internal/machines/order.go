package machines

import (
	"cmp"
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
)

// phases is the order in which MCM gives Machines up. Any other phase goes first.
var phases = []machinev1alpha1.MachinePhase{
	machinev1alpha1.MachineFailed, machinev1alpha1.MachineCrashLoopBackOff, machinev1alpha1.MachineUnknown,
	machinev1alpha1.MachinePending, machinev1alpha1.MachineAvailable, machinev1alpha1.MachineRunning,
}

// FirstToGo returns the Machines in the order in which a scale-down removes them:
// preserved ones last, and otherwise by priority, health and age.
func FirstToGo(all []*machinev1alpha1.Machine) []*machinev1alpha1.Machine {
	const defaultPriority = 3
	rank := func(machine *machinev1alpha1.Machine) []int {
		priority, err := strconv.Atoi(machine.Annotations[PriorityAnnotation])
		if err != nil {
			priority = defaultPriority
		}
		r := []int{0, priority, slices.Index(phases, machine.Status.CurrentStatus.Phase), int(machine.CreationTimestamp.Unix())}
		if machine.Status.CurrentStatus.PreserveExpiryTime != nil {
			r[0] = 1
		}
		return r
	}
	return slices.SortedFunc(slices.Values(all), func(a, b *machinev1alpha1.Machine) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
	})
}
