package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// DeletingAnnotation marks a saved Machine that was being deleted. A restore
// has MCM finish that deletion.
const DeletingAnnotation = carry.DeletingAnnotation

// Snapshot is the machine objects of one Worker at one time.
type Snapshot struct {
	// MachineDeployments has each deployment that has a MachineSet, by name.
	MachineDeployments map[string]*Deployment
	// Sealed says that the snapshot was taken with MCM stopped, and is the last
	// one of its seed.
	Sealed bool
	// LeftOut lists the Machines that [Capture] saw and did not save. It is
	// not encoded.
	LeftOut []Omission
}

// Deployment is what is saved of one MachineDeployment. Its objects keep their
// name, namespace, labels, annotations and spec, and are sorted by name.
type Deployment struct {
	Replicas    int32
	MachineSets []machinev1alpha1.MachineSet
	Machines    []machinev1alpha1.Machine
}

// Object names a machine object in a result.
type Object struct {
	Kind, Name string
}

// Omission is a Machine that was passed over.
type Omission struct {
	Machine string
	// ProviderID is "" if no VM is known.
	ProviderID string
	Reason     string
}

// Machines returns the saved Machines of all deployments, sorted by name. They
// are the snapshot's own, not copies.
func (s *Snapshot) Machines() []*machinev1alpha1.Machine {
	var all []*machinev1alpha1.Machine
	for _, deployment := range s.deployments() {
		all = append(all, kube.Pointers(deployment.Machines)...)
	}
	slices.SortFunc(all, func(a, b *machinev1alpha1.Machine) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// deployments yields them in the order of their names, and never a nil one.
func (s *Snapshot) deployments() iter.Seq2[string, *Deployment] {
	return func(yield func(string, *Deployment) bool) {
		if s == nil {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(s.MachineDeployments)) {
			if !yield(name, cmp.Or(s.MachineDeployments[name], &Deployment{})) {
				return
			}
		}
	}
}

func (d *Deployment) sort() {
	slices.SortFunc(d.MachineSets, func(a, b machinev1alpha1.MachineSet) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(d.Machines, func(a, b machinev1alpha1.Machine) int { return cmp.Compare(a.Name, b.Name) })
}

// portable returns the part of an object's metadata that holds in any cluster.
func portable(m *metav1.ObjectMeta) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations}
	if _, replayed := m.Annotations[machines.OriginAnnotation]; replayed {
		kept.Annotations = maps.Clone(m.Annotations)
		delete(kept.Annotations, machines.OriginAnnotation)
	}
	return kept
}

func portableMachine(m *metav1.ObjectMeta, spec *machinev1alpha1.MachineSpec) machinev1alpha1.Machine {
	saved := machinev1alpha1.Machine{ObjectMeta: portable(m), Spec: *spec}
	if m.DeletionTimestamp != nil {
		saved.Annotations = maps.Clone(saved.Annotations)
		metav1.SetMetaDataAnnotation(&saved.ObjectMeta, DeletingAnnotation, "true")
		// Gardener's restore knows only this way to tell which Machine is surplus.
		metav1.SetMetaDataAnnotation(&saved.ObjectMeta, machines.PriorityAnnotation, "1")
	}
	return saved
}
