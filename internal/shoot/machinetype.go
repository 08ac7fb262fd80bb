package shoot

import (
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	corev1 "k8s.io/api/core/v1"
)

// MachineType returns the named type of a CloudProfile, or an empty one.
func MachineType(known []gardencorev1beta1.MachineType, name string) gardencorev1beta1.MachineType {
	if i := slices.IndexFunc(known, func(t gardencorev1beta1.MachineType) bool { return t.Name == name }); i >= 0 {
		return known[i]
	}
	return gardencorev1beta1.MachineType{}
}

// Capacity returns what a node of the named type offers, or nil.
func Capacity(known []gardencorev1beta1.MachineType, name string) corev1.ResourceList {
	t := MachineType(known, name)
	if t.Name == "" {
		return nil
	}
	return corev1.ResourceList{corev1.ResourceCPU: t.CPU, "gpu": t.GPU, corev1.ResourceMemory: t.Memory}.DeepCopy()
}
