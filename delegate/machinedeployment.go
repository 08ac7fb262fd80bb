package delegate

import (
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

// MachineDeployments is everything that a Worker should run.
type MachineDeployments []MachineDeployment

// MachineDeployment describes a group of identical machines, usually one
// pool's share of one zone.
//
// A new Name replaces the whole group. A new ClassName updates its machines by
// the Strategy. Switching to or from an in-place Strategy does so too. All
// other fields change without touching a VM.
type MachineDeployment struct {
	// Name is unique in the Worker. It becomes a label value, so it has at
	// most 63 characters.
	Name string
	// PoolName is the Worker pool that the machines belong to.
	PoolName string
	// ClassName is the MachineClass that DeployMachineClasses provides.
	ClassName string
	// SecretName is that class's secret.
	SecretName string
	// Minimum and Maximum bound the number of machines.
	Minimum, Maximum int32
	// Priority ranks the group for the cluster-autoscaler.
	Priority *int32
	// Strategy says how machines get to a new class.
	Strategy machinev1alpha1.MachineDeploymentStrategy
	// Labels go on the nodes.
	Labels map[string]string
	// Annotations go on the nodes.
	Annotations map[string]string
	// Taints go on the nodes.
	Taints []corev1.Taint
	// MachineConfiguration overrides MCM's timeouts and health checks.
	MachineConfiguration *machinev1alpha1.MachineConfiguration
	// ClusterAutoscalerAnnotations go on the MachineDeployment object. An
	// empty value removes the annotation.
	ClusterAutoscalerAnnotations map[string]string
	// AutoPreserveFailedMachineMax is how many failed machines MCM keeps for
	// inspection.
	AutoPreserveFailedMachineMax int32
}
