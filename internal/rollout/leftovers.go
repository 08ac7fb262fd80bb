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

// Leftovers returns the classes and class secrets that are neither wanted nor used.
func Leftovers(wanted delegate.MachineDeployments, seen *machines.Objects) ([]*machinev1alpha1.MachineClass, []*metav1.PartialObjectMetadata) {
	needed, wantedSecrets := sets.KeySet(seen.UsedClasses()), sets.New[string]()
	for _, d := range wanted {
		needed.Insert(d.ClassName)
		wantedSecrets.Insert(d.SecretName)
	}
	for _, d := range seen.Deployments {
		// One that is held back, or that the roll guard keeps, may yet be scaled up or restored.
		if d.DeletionTimestamp == nil {
			needed.Insert(d.Spec.Template.Spec.Class.Name)
		}
	}
	var kept, classes []*machinev1alpha1.MachineClass
	for _, class := range seen.Classes {
		if needed.Has(class.Name) {
			kept = append(kept, class)
		} else {
			classes = append(classes, class)
		}
	}
	keptSecrets := machines.SecretsOf(kept)
	return classes, kube.Filter(seen.Secrets, func(secret *metav1.PartialObjectMetadata) bool {
		return !wantedSecrets.Has(secret.Name) && !keptSecrets.Has(client.ObjectKeyFromObject(secret))
	})
}

// Terminating returns the wanted classes that are being deleted and that only MCM
// holds, with those of their secrets that are being deleted too. MCM keeps any
// other secret for as long as its class exists.
func Terminating(wanted delegate.MachineDeployments, seen *machines.Objects) *machines.Objects {
	names := sets.New[string]()
	for _, d := range wanted {
		names.Insert(d.ClassName)
	}
	classes := kube.Filter(seen.Classes, func(class *machinev1alpha1.MachineClass) bool { return names.Has(class.Name) && waitsOnlyForMCM(class) })
	theirs := machines.SecretsOf(classes)
	return &machines.Objects{Classes: classes, Secrets: kube.Filter(seen.Secrets, func(secret *metav1.PartialObjectMetadata) bool {
		return theirs.Has(client.ObjectKeyFromObject(secret)) && waitsOnlyForMCM(secret)
	})}
}

func waitsOnlyForMCM(object client.Object) bool {
	return object.GetDeletionTimestamp() != nil && len(kube.Filter(object.GetFinalizers(), machines.IsFinalizer)) == len(object.GetFinalizers())
}

// Replaced names the leftover classes that a roll has made so, and not the
// removal of a deployment.
func Replaced(leftovers []*machinev1alpha1.MachineClass, removed []*machinev1alpha1.MachineDeployment) []string {
	return kube.Names(kube.Filter(leftovers, func(class *machinev1alpha1.MachineClass) bool {
		return class.DeletionTimestamp == nil &&
			!slices.ContainsFunc(removed, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Template.Spec.Class.Name == class.Name })
	}))
}
