package state

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/carry"
)

// Difference is one way in which a later snapshot differs from an earlier.
type Difference struct {
	Object
	// Change is "added" or "removed". Any other value is for a person to read.
	Change string
}

func (d Difference) String() string {
	return fmt.Sprintf("%s %s: %s", d.Kind, d.Name, d.Change)
}

// Diff compares two snapshots: first their deployments, then their sets, then
// their Machines, each by name. Namespaces and seals are not compared, so the
// two ends of a clean move have no difference.
func Diff(before, after *Snapshot) []Difference {
	a, b := itemsOf(before), itemsOf(after)
	var differences []Difference
	for _, kind := range []string{"MachineDeployment", "MachineSet", "Machine"} {
		for _, name := range sets.List(sets.KeySet(a[kind]).Union(sets.KeySet(b[kind]))) {
			for _, change := range changes(a[kind][name], b[kind][name]) {
				differences = append(differences, Difference{Object{kind, name}, change})
			}
		}
	}
	return differences
}

// item is an object of any of the three kinds, as far as Diff looks at it.
type item struct {
	deployment, providerID, class string
	replicas                      int32
	labels, annotations           map[string]string
	// rest is the spec without the fields above, and a Machine's is its template.
	rest machinev1alpha1.MachineSetSpec
}

func itemsOf(snapshot *Snapshot) map[string]map[string]*item {
	items := map[string]map[string]*item{"MachineDeployment": {}, "MachineSet": {}, "Machine": {}}
	for name, deployment := range snapshot.deployments() {
		items["MachineDeployment"][name] = &item{replicas: deployment.Replicas}
		for _, set := range deployment.MachineSets {
			it := &item{deployment: name, labels: set.Labels, annotations: maps.Clone(set.Annotations), rest: set.Spec}
			delete(it.annotations, carry.Annotation)
			it.replicas, it.rest.Replicas = it.rest.Replicas, 0
			items["MachineSet"][set.Name] = it.withoutClass()
		}
		for _, machine := range deployment.Machines {
			it := &item{deployment: name, providerID: machine.Spec.ProviderID, labels: machine.Labels, annotations: machine.Annotations}
			it.rest.Template.Spec = machine.Spec
			it.rest.Template.Spec.ProviderID = ""
			items["Machine"][machine.Name] = it.withoutClass()
		}
	}
	return items
}

// withoutClass moves the class's name out of the rest.
func (it *item) withoutClass() *item {
	it.class, it.rest.Template.Spec.Class.Name = it.rest.Template.Spec.Class.Name, ""
	return it
}

func changes(a, b *item) []string {
	switch {
	case a == nil:
		return []string{"added"}
	case b == nil:
		return []string{"removed"}
	}
	var found []string
	compare := func(what, from, to string) {
		if from != to {
			found = append(found, fmt.Sprintf("%s %s -> %s", what, cmp.Or(from, "(none)"), cmp.Or(to, "(none)")))
		}
	}
	compareMaps := func(what string, from, to map[string]string) {
		for _, key := range sets.List(sets.KeySet(from).Union(sets.KeySet(to))) {
			compare(what+" "+key, quoted(from, key), quoted(to, key))
		}
	}
	compare("deployment", a.deployment, b.deployment)
	compare("replicas", fmt.Sprint(a.replicas), fmt.Sprint(b.replicas))
	compare("provider ID", a.providerID, b.providerID)
	compare("class", a.class, b.class)
	compareMaps("label", a.labels, b.labels)
	compareMaps("annotation", a.annotations, b.annotations)
	if !equality.Semantic.DeepEqual(a.rest, b.rest) {
		found = append(found, "spec changed")
	}
	return found
}

func quoted(m map[string]string, key string) string {
	if value, ok := m[key]; ok {
		return strconv.Quote(value)
	}
	return ""
}
