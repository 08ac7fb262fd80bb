package machines

import (
	"cmp"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// Group is a MachineDeployment with its sets and machines.
type Group struct {
	Deployment *machinev1alpha1.MachineDeployment
	Sets       []*machinev1alpha1.MachineSet
	Machines   []*machinev1alpha1.Machine
}

// Groups sorts sets and Machines under the names of their deployments. The
// Machines that belong to none are returned apart.
func (o *Objects) Groups() (groups map[string]*Group, strays []*machinev1alpha1.Machine) {
	groups = make(map[string]*Group, len(o.Deployments))
	for _, deployment := range o.Deployments {
		groups[deployment.Name] = &Group{Deployment: deployment}
	}
	bySet := make(map[string]*Group, len(o.Sets))
	for _, set := range o.Sets {
		if group := groups[cmp.Or(Owner(set, "MachineDeployment"), set.Labels[NameLabel])]; group != nil {
			group.Sets = append(group.Sets, set)
			bySet[set.Name] = group
		}
	}
	for _, machine := range o.Machines {
		group := groups[machine.Labels[NameLabel]]
		if set := Owner(machine, "MachineSet"); set != "" {
			group = bySet[set]
		}
		if group == nil {
			strays = append(strays, machine)
			continue
		}
		group.Machines = append(group.Machines, machine)
	}
	return groups, strays
}

// Owner returns the name of the object's owner of the given kind, or "".
func Owner(object metav1.Object, kind string) string {
	for _, owner := range object.GetOwnerReferences() {
		if owner.Kind == kind {
			return owner.Name
		}
	}
	return ""
}

// HasSet reports whether MCM has made a set for the class.
func (g *Group) HasSet(class string) bool {
	return slices.ContainsFunc(g.Sets, func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Template.Spec.Class.Name == class })
}

// Outdated returns the Machines that have not reached the class yet. Their set
// decides, because an update in place leaves a Machine's own class as it was.
func (g *Group) Outdated(class string) []*machinev1alpha1.Machine {
	sets := kube.ByName(g.Sets)
	return kube.Filter(g.Machines, func(machine *machinev1alpha1.Machine) bool {
		if set := sets[Owner(machine, "MachineSet")]; set != nil {
			return set.Spec.Template.Spec.Class.Name != class
		}
		return machine.Spec.Class.Name != class
	})
}

// Roots returns the objects whose deletion deletes all others: the
// deployments, and then the sets and the Machines that have no existing owner.
func (o *Objects) Roots() [][]client.Object {
	deployments, sets := kube.ByName(o.Deployments), kube.ByName(o.Sets)
	return [][]client.Object{
		kube.Objects(o.Deployments),
		kube.Objects(kube.Filter(o.Sets, func(s *machinev1alpha1.MachineSet) bool { return deployments[Owner(s, "MachineDeployment")] == nil })),
		kube.Objects(kube.Filter(o.Machines, func(m *machinev1alpha1.Machine) bool { return sets[Owner(m, "MachineSet")] == nil })),
	}
}
