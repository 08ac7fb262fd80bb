package workers

import (
	"cmp"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"
)

// Selected reports whether a Worker has the type and one of the classes. No class means "shoot".
func Selected(worker *extensionsv1alpha1.Worker, workerType string, classes []extensionsv1alpha1.ExtensionClass) bool {
	class := cmp.Or(ptr.Deref(worker.Spec.Class, ""), extensionsv1alpha1.ExtensionClassShoot)
	return worker.Spec.Type == workerType && (slices.Contains(classes, class) || len(classes) == 0 && class == extensionsv1alpha1.ExtensionClassShoot)
}
