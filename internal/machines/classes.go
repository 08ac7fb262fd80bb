package machines

import (
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/kube"
)

// UsedClasses maps the name of each class that MCM needs, to create or to delete a
// Machine, to the class that its deployment has now. That is "" if there is no
// deployment.
func (o *Objects) UsedClasses() map[string]string {
	used := map[string]string{}
	for _, set := range o.Sets {
		if set.Spec.Replicas > 0 {
			used[set.Spec.Template.Spec.Class.Name] = ""
		}
	}
	groups, strays := o.Groups()
	for _, machine := range strays {
		used[machine.Spec.Class.Name] = ""
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		current := group.Deployment.Spec.Template.Spec.Class.Name
		// A paused deployment gets no set for its new template, so MCM scales an old one.
		mayGrow := group.Deployment.Spec.Paused && group.Deployment.DeletionTimestamp == nil && !group.HasSet(current)
		for _, set := range group.Sets {
			if set.Spec.Replicas > 0 || mayGrow {
				used[set.Spec.Template.Spec.Class.Name] = current
			}
		}
		for _, machine := range group.Machines {
			used[machine.Spec.Class.Name] = current
		}
	}
	delete(used, "")
	return used
}

// MissingClasses names the used classes that are not among o.Classes.
func (o *Objects) MissingClasses() []string {
	return sets.List(sets.KeySet(o.UsedClasses()).Delete(kube.Names(o.Classes)...))
}

// OldClassesWithoutSecret returns the used classes that have a successor, and whose
// secret is not among o.Secrets.
func (o *Objects) OldClassesWithoutSecret() []*machinev1alpha1.MachineClass {
	successors, secrets := o.UsedClasses(), kube.ByName(o.Secrets)
	return kube.Filter(o.Classes, func(class *machinev1alpha1.MachineClass) bool {
		successor := successors[class.Name]
		return successor != "" && successor != class.Name && class.SecretRef != nil && secrets[class.SecretRef.Name] == nil
	})
}

// InAnotherZone reports whether a Machine of the named class is known to be outside
// the successor's zone. A driver might not find its VM through that class.
func (o *Objects) InAnotherZone(class string, successor *machinev1alpha1.MachineClass) bool {
	return slices.ContainsFunc(o.Machines, func(machine *machinev1alpha1.Machine) bool {
		zone := machine.Spec.NodeTemplateSpec.Labels[corev1.LabelTopologyZone]
		return machine.Spec.Class.Name == class && zone != "" && successor.NodeTemplate != nil && successor.NodeTemplate.Zone != zone
	})
}

// StandIn returns a copy of a class under the name of one that is lost. Through it,
// MCM can delete the lost one's machines.
func StandIn(name string, successor *machinev1alpha1.MachineClass) *machinev1alpha1.MachineClass {
	class := successor.DeepCopy()
	class.ObjectMeta = metav1.ObjectMeta{Name: name, Namespace: class.Namespace, Labels: class.Labels}
	return class
}
