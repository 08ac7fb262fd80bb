package rollout

import (
	"cmp"
	"fmt"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
)

// CheckClasses rejects the wanted classes from which MCM would create no VM and
// report no error. Call it after the delegate has deployed them. It leaves out the
// classes of deployments that can have no machines.
//
// Credentials in another namespace pass: the driver may need none, and reports it
// on the Machine if it does.
func CheckClasses(goal Goal, classes []*machinev1alpha1.MachineClass) error {
	if goal.Hibernating {
		return nil
	}
	used := sets.New[string]()
	for _, d := range goal.Wanted {
		if d.Maximum > 0 {
			used.Insert(d.ClassName)
		}
	}
	var problems []string
	for _, class := range kube.Filter(classes, func(c *machinev1alpha1.MachineClass) bool { return used.Has(c.Name) }) {
		for _, problem := range classProblems(class) {
			problems = append(problems, fmt.Sprintf("class %q %s", class.Name, problem))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w for %s: %s; correct the pools or the provider's DeployMachineClasses",
			delegate.ErrInvalidOutput, kube.Describe(goal.Worker), strings.Join(problems, "; "))
	}
	return nil
}

func classProblems(class *machinev1alpha1.MachineClass) []string {
	var problems []string
	if ref := cmp.Or(class.SecretRef, class.CredentialsSecretRef); ref == nil {
		problems = append(problems, "has no secretRef for its user data")
	} else if ref.Namespace != class.Namespace {
		problems = append(problems, fmt.Sprintf("has its user data in namespace %q, but machine-controller-manager reads secrets in %q only", ref.Namespace, class.Namespace))
	}
	t := class.NodeTemplate
	if t == nil {
		return problems
	}
	if t.InstanceType == "" || t.Region == "" || t.Zone == "" {
		problems = append(problems, "needs an instanceType, a region and a zone in its nodeTemplate")
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, "gpu", corev1.ResourceMemory} {
		if _, given := t.Capacity[name]; !given {
			problems = append(problems, fmt.Sprintf("has no %s in the capacity of its nodeTemplate", name))
		}
	}
	return problems
}
