package workers

import (
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// AbandonAnnotation is documented where it is exported, in package restore.
const AbandonAnnotation = "workerkit.github.io/abandon-deployments"

// Abandons reports whether a restore may leave the named deployment out.
func Abandons(worker *extensionsv1alpha1.Worker, deployment string) bool {
	return slices.ContainsFunc(strings.Split(worker.Annotations[AbandonAnnotation], ","), func(listed string) bool {
		listed = strings.TrimSpace(listed)
		return listed == deployment || listed == "*"
	})
}
