package machines

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
)

// phases is the order in which a scale-down deletes Machines. Any other phase comes first.
var phases = []machinev1alpha1.MachinePhase{
	machinev1alpha1.MachineFailed, machinev1alpha1.MachineCrashLoopBackOff, machinev1alpha1.MachineUnknown,
	machinev1alpha1.MachinePending, machinev1alpha1.MachineAvailable, machinev1alpha1.MachineRunning,
}

const (
	// markedAnnotation holds when the autoscaler picked a Machine.
	markedAnnotation = "machine.sapcloud.io/marked-for-deletion-time"
	// preserveAnnotation tells whether MCM or a person has preserved one.
	preserveAnnotation = "node.machine.sapcloud.io/preserve"
	defaultPriority    = 3
)

// Priority is lower for a Machine that a scale-down is to delete earlier.
func Priority(machine *machinev1alpha1.Machine) int64 {
	priority, err := strconv.ParseInt(machine.Annotations[PriorityAnnotation], 10, 64)
	if err != nil {
		return defaultPriority
	}
	return priority
}

// rank is compared entry by entry, and the lowest is deleted first.
func rank(machine *machinev1alpha1.Machine, now time.Time) []int64 {
	var preservedBy, preservedUntil int64
	if expiry := machine.Status.CurrentStatus.PreserveExpiryTime; expiry != nil && expiry.After(now) {
		preservedBy, preservedUntil = 2, expiry.Unix()
		if machine.Annotations[preserveAnnotation] == "auto-preserved" {
			preservedBy = 1
		}
	}
	marked := int64(math.MaxInt64)
	if at, err := time.Parse(time.RFC3339, machine.Annotations[markedAnnotation]); err == nil {
		marked = at.Unix()
	}
	health := int64(slices.Index(phases, machine.Status.CurrentStatus.Phase))
	return []int64{preservedBy, preservedUntil, Priority(machine), marked, health, machine.CreationTimestamp.Unix()}
}

// DeletionOrder returns the Machines in the order in which a scale-down removes them:
// preserved ones last, and otherwise by priority, the autoscaler's pick, health
// and age.
func DeletionOrder(all []*machinev1alpha1.Machine, now time.Time) []*machinev1alpha1.Machine {
	return slices.SortedFunc(slices.Values(all), func(a, b *machinev1alpha1.Machine) int {
		return cmp.Or(slices.Compare(rank(a, now), rank(b, now)), cmp.Compare(a.Name, b.Name))
	})
}
