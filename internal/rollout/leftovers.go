package rollout

import (
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// Leftovers returns the classes and class secrets that may be deleted.
//
// One that is still in use may go only under MCM's finalizer, which keeps it
// for as long as it is needed. MCM has yet to put that on a restored class.
func Leftovers(wanted delegate.MachineDeployments, seen *machines.Objects) ([]*machinev1alpha1.MachineClass, []*metav1.PartialObjectMetadata) {
	wantedClasses, wantedSecrets, usedClasses := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, d := range wanted {
		wantedClasses.Insert(d.ClassName)
		wantedSecrets.Insert(d.SecretName)
	}
	for _, machine := range seen.Machines {
		usedClasses.Insert(machine.Spec.Class.Name)
	}
	var kept, fading, classes []*machinev1alpha1.MachineClass
	for _, class := range seen.Classes {
		switch {
		case wantedClasses.Has(class.Name), usedClasses.Has(class.Name) && !machines.Held(class):
			kept = append(kept, class)
		case usedClasses.Has(class.Name):
			fading = append(fading, class)
			fallthrough
		default:
			classes = append(classes, class)
		}
	}
	keptSecrets, fadingSecrets := machines.SecretsOf(kept), machines.SecretsOf(fading)
	return classes, kube.Filter(seen.Secrets, func(secret *metav1.PartialObjectMetadata) bool {
		key := client.ObjectKeyFromObject(secret)
		return !wantedSecrets.Has(secret.Name) && !keptSecrets.Has(key) && (!fadingSecrets.Has(key) || machines.Held(secret))
	})
}

// Replaced names the leftover classes that a roll has made so, and not the
// removal of a deployment.
func Replaced(leftovers []*machinev1alpha1.MachineClass, removed []*machinev1alpha1.MachineDeployment) []string {
	return kube.Names(kube.Filter(leftovers, func(class *machinev1alpha1.MachineClass) bool {
		return class.DeletionTimestamp == nil &&
			!slices.ContainsFunc(removed, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Template.Spec.Class.Name == class.Name })
	}))
}
