package workers

import (
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"
)

// Entry returns what a ShootState holds for the named Worker, or nil.
func Entry(shootState *gardencorev1beta1.ShootState, name string) *gardencorev1beta1.ExtensionResourceState {
	if shootState == nil {
		return nil
	}
	for i, entry := range shootState.Spec.Extensions {
		if entry.Kind == extensionsv1alpha1.WorkerResource && ptr.Deref(entry.Name, name) == name {
			return &shootState.Spec.Extensions[i]
		}
	}
	return nil
}
