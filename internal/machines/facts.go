package machines

import (
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Keys that MCM reads or writes, and that its API package does not name.
const (
	// NameLabel ties sets and Machines to their deployment.
	NameLabel = "name"
	// ForceDeletionLabel, set to "True", has a Machine deleted without a drain.
	ForceDeletionLabel = "force-deletion"
	// PriorityAnnotation, set to "1", makes a Machine the first to go.
	PriorityAnnotation = "machinepriority.machine.sapcloud.io"
	// RevisionAnnotation numbers the sets of a deployment.
	RevisionAnnotation = "deployment.kubernetes.io/revision"
	// DesiredReplicasAnnotation is the size of the deployment when MCM last scaled the set.
	DesiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"
	// ScaleUpDisabledLabel keeps the old sets of an update in place from creating Machines.
	ScaleUpDisabledLabel = "node.machine.sapcloud.io/scale-up-disabled"
	// Finalizer is MCM's on its own kinds.
	Finalizer = "machine.sapcloud.io/machine-controller-manager"
	// SecretFinalizer is MCM's on the secrets that classes refer to.
	SecretFinalizer = "machine.sapcloud.io/machine-controller"
)

// OriginAnnotation is on each Machine, set and deployment that a replay has created, and names that replay.
const OriginAnnotation = "workerkit.github.io/origin"

// RecoveredLabel is on a Machine that a restore has taken from the cloud's list, not
// from the snapshot. Its values follow.
const (
	RecoveredLabel = "workerkit.github.io/recovered"
	// Adopted: the Machine's name points to a known set.
	Adopted = "adopted"
	// Unverified: it is in the current set, and its VM may be out of date.
	Unverified = "unverified"
	// Replaced: its saved VM was gone.
	Replaced = "replaced"
)

// IsFinalizer reports whether a finalizer is one of MCM's.
func IsFinalizer(name string) bool {
	return name == Finalizer || name == SecretFinalizer
}

// Held reports whether MCM has a finalizer on the object.
func Held[T metav1.Object](object T) bool {
	return slices.ContainsFunc(object.GetFinalizers(), IsFinalizer)
}

// HasVM reports whether a Machine is known to stand for a VM.
func HasVM(machine *machinev1alpha1.Machine) bool {
	return machine.Spec.ProviderID != "" || machine.Labels[machinev1alpha1.NodeLabelKey] != ""
}

// Serves reports whether a Machine has a node that works, and is not being deleted.
func Serves(machine *machinev1alpha1.Machine) bool {
	phase := machine.Status.CurrentStatus.Phase
	return machine.DeletionTimestamp == nil && (phase == machinev1alpha1.MachineRunning || phase == machinev1alpha1.MachineAvailable)
}

// PreservedAsFailed reports whether MCM keeps a failed Machine for inspection.
func PreservedAsFailed(machine *machinev1alpha1.Machine) bool {
	status := machine.Status.CurrentStatus
	return status.PreserveExpiryTime != nil && status.Phase == machinev1alpha1.MachineFailed
}

// InPlaceReason returns the reason of a Machine's InPlaceUpdate condition, or "".
func InPlaceReason(machine *machinev1alpha1.Machine) string {
	for _, condition := range machine.Status.Conditions {
		if condition.Type == machinev1alpha1.NodeInPlaceUpdate {
			return condition.Reason
		}
	}
	return ""
}

// InPlace reports whether a strategy updates machines without replacing them.
func InPlace(strategy machinev1alpha1.MachineDeploymentStrategy) bool {
	return strategy.Type == machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType
}

// Manual reports whether a strategy leaves it to the user when to update a machine.
func Manual(strategy machinev1alpha1.MachineDeploymentStrategy) bool {
	return InPlace(strategy) && strategy.InPlaceUpdate != nil &&
		strategy.InPlaceUpdate.OrchestrationType == machinev1alpha1.OrchestrationTypeManual
}

// Pace returns the surge and unavailability of whichever strategy is set.
func Pace(strategy machinev1alpha1.MachineDeploymentStrategy) machinev1alpha1.UpdateConfiguration {
	switch {
	case strategy.RollingUpdate != nil:
		return strategy.RollingUpdate.UpdateConfiguration
	case strategy.InPlaceUpdate != nil:
		return strategy.InPlaceUpdate.UpdateConfiguration
	default:
		return machinev1alpha1.UpdateConfiguration{}
	}
}
