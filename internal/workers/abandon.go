package workers

import (
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// These are documented where they are exported, in package restore.
const (
	AbandonAnnotation    = "workerkit.github.io/abandon-deployments"
	AbandonVMsAnnotation = "workerkit.github.io/abandon-vms"
)

// RequireListAnnotation has a restore refused unless the provider lists its VMs.
const RequireListAnnotation = "workerkit.github.io/require-vm-list"

// ReplayAnnotations apply to one replay, which removes them.
var ReplayAnnotations = []string{AbandonAnnotation, AbandonVMsAnnotation, RequireListAnnotation}

// Abandons reports whether a restore may leave the named deployment out.
func Abandons(worker *extensionsv1alpha1.Worker, deployment string) bool {
	return lists(worker.Annotations[AbandonAnnotation], deployment)
}

// AbandonsVM reports whether a restore may leave a VM without a Machine.
func AbandonsVM(worker *extensionsv1alpha1.Worker, providerID, machine string) bool {
	listed := worker.Annotations[AbandonVMsAnnotation]
	return lists(listed, providerID) || lists(listed, machine)
}

func lists(annotation, name string) bool {
	return slices.ContainsFunc(strings.Split(annotation, ","), func(listed string) bool {
		listed = strings.TrimSpace(listed)
		return listed != "" && listed == name || listed == "*"
	})
}
