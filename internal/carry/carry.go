// Package carry puts into annotations what a snapshot would lose.
//
// Gardenlet's snapshot keeps the annotations of Machines and MachineSets, and of a
// MachineDeployment only its replicas. So one mechanism serves both owners of the
// machine state: [Annotate] changes the objects before a snapshot is taken of them,
// and [Take] reads and strips the annotation in a restore.
package carry

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
)

const (
	// Annotation holds a [Deployment], on one set of each deployment.
	Annotation = "workerkit.github.io/carry"
	// DeletingAnnotation is documented where it is exported, in package state.
	DeletingAnnotation = "workerkit.github.io/deleting"

	version = 1
	// maxSize is half of what an API server allows for all of an object's annotations.
	maxSize = 128 << 10
	// victimsAnnotation, on a deployment, lists the Machines that the autoscaler has drained.
	victimsAnnotation = "node.machine.sapcloud.io/trigger-deletion-by-mcm"
)

// Deployment is a MachineDeployment with the classes of its sets and Machines.
type Deployment struct {
	Version     int               `json:"version"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Spec has no replicas. The snapshot has those.
	Spec     machinev1alpha1.MachineDeploymentSpec `json:"spec"`
	Deleting bool                                  `json:"deleting,omitempty"`
	Classes  map[string]Class                      `json:"classes,omitempty"`
}

// Class is a MachineClass without its secrets, which stay behind.
type Class struct {
	Labels       map[string]string             `json:"labels,omitempty"`
	Provider     string                        `json:"provider,omitempty"`
	ProviderSpec runtime.RawExtension          `json:"providerSpec"`
	NodeTemplate *machinev1alpha1.NodeTemplate `json:"nodeTemplate,omitempty"`
}

// ClassOf returns what is carried of a class.
func ClassOf(class *machinev1alpha1.MachineClass) Class {
	return Class{Labels: class.Labels, Provider: class.Provider, ProviderSpec: class.ProviderSpec, NodeTemplate: class.NodeTemplate}
}

// Class returns the named class, or nil if it is not carried. d may be nil.
func (d *Deployment) Class(name string) *Class {
	if d == nil {
		return nil
	}
	if class, carried := d.Classes[name]; carried {
		return &class
	}
	return nil
}

// Drainable reports whether a deployment that is no longer generated was removed on
// purpose, and can be restored so that MCM drains it. Another name for a pool and a
// zone that are still in the spec is more likely a mistake.
func (d *Deployment) Drainable(worker *extensionsv1alpha1.Worker, saved []machinev1alpha1.MachineSet, members []machinev1alpha1.Machine) bool {
	if d == nil {
		return false
	}
	return (d.removedFrom(worker) || d.Deleting || rollout.HolderIn(d.Annotations) == rollout.ByRemoval) && d.Class(d.Spec.Template.Spec.Class.Name) != nil &&
		!slices.ContainsFunc(saved, func(s machinev1alpha1.MachineSet) bool {
			return s.Spec.Replicas > 0 && d.Class(s.Spec.Template.Spec.Class.Name) == nil
		}) &&
		!slices.ContainsFunc(members, func(m machinev1alpha1.Machine) bool { return d.Class(m.Spec.Class.Name) == nil })
}

// removedFrom reports whether the Worker lacks the deployment's pool, or the pool its zone.
func (d *Deployment) removedFrom(worker *extensionsv1alpha1.Worker) bool {
	name, template := d.Labels[v1beta1constants.LabelWorkerPool], d.Spec.Template.Spec
	i := slices.IndexFunc(worker.Spec.Pools, func(p extensionsv1alpha1.WorkerPool) bool { return p.Name == name })
	if i < 0 {
		return name != ""
	}
	found := []string{machines.ZoneOf(d.Classes[template.Class.Name].NodeTemplate), machines.ZoneIn(template.NodeTemplateSpec.Labels)}
	listed := worker.Spec.Pools[i].Zones
	return cmp.Or(found...) != "" && len(listed) > 0 &&
		!slices.ContainsFunc(listed, func(zone string) bool { return machines.IsZone(found[0], zone) || machines.IsZone(found[1], zone) })
}

// Annotate gives the sets and Machines the annotations that a snapshot needs, and
// returns those that it has changed, each with its earlier annotations. It replaces
// their annotation maps, and changes none.
func Annotate(live *machines.Objects) map[client.Object]map[string]string {
	changed := map[client.Object]map[string]string{}
	set := func(object client.Object, key, value string) {
		if object.GetAnnotations()[key] == value {
			return
		}
		if _, known := changed[object]; !known {
			changed[object] = object.GetAnnotations()
		}
		annotations := labels.Merge(object.GetAnnotations(), labels.Set{key: value})
		if value == "" {
			delete(annotations, key)
		}
		object.SetAnnotations(annotations)
	}
	groups, _ := live.Groups()
	classes := kube.ByName(live.Classes)
	for _, group := range groups {
		// Any one set will do. The others may have a stale annotation, which
		// Gardener's actuator does not strip.
		value := deploymentOf(group, classes).encode()
		for _, each := range slices.SortedFunc(slices.Values(group.Sets), func(a, b *machinev1alpha1.MachineSet) int { return cmp.Compare(a.Name, b.Name) }) {
			set(each, Annotation, value)
			value = ""
		}
		for _, machine := range group.Machines {
			if beingDeleted(machine) {
				set(machine, DeletingAnnotation, "true")
			} else {
				set(machine, DeletingAnnotation, "")
			}
		}
		// Gardener's restore knows only this way to tell which Machine is surplus.
		for _, machine := range pickedForDeletion(group) {
			set(machine, machines.PriorityAnnotation, "1")
		}
	}
	return changed
}

// beingDeleted does not count a Machine that still runs, and whose deletion MCM has
// not begun. The deletion of a namespace makes all of its Machines look so.
func beingDeleted(machine *machinev1alpha1.Machine) bool {
	switch machine.Status.CurrentStatus.Phase {
	case machinev1alpha1.MachineTerminating, machinev1alpha1.MachineFailed:
		return machine.DeletionTimestamp != nil
	default:
		// A restore has resumed its deletion, and MCM has not started yet.
		return machine.DeletionTimestamp != nil && machine.Annotations[DeletingAnnotation] != ""
	}
}

// pickedForDeletion returns the Machines that are deleted, or that the autoscaler has named.
func pickedForDeletion(group *machines.Group) []*machinev1alpha1.Machine {
	victims := sets.New[string]()
	for entry := range strings.SplitSeq(group.Deployment.Annotations[victimsAnnotation], ",") {
		name, _, _ := strings.Cut(entry, "~")
		victims.Insert(name)
	}
	surplus := len(group.Machines) > int(group.Deployment.Spec.Replicas)
	return kube.Filter(group.Machines, func(machine *machinev1alpha1.Machine) bool {
		return victims.Has(machine.Name) || beingDeleted(machine) || surplus && machine.DeletionTimestamp != nil
	})
}

func deploymentOf(group *machines.Group, classes map[string]*machinev1alpha1.MachineClass) *Deployment {
	live := group.Deployment.DeepCopy()
	d := &Deployment{
		Version: version, Labels: live.Labels, Annotations: live.Annotations, Spec: live.Spec,
		Deleting: live.DeletionTimestamp != nil, Classes: map[string]Class{},
	}
	d.Spec.Replicas = 0
	// MCM works these out again.
	delete(d.Labels, "freeze")
	delete(d.Annotations, machines.RevisionAnnotation)
	delete(d.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(d.Annotations, machines.OriginAnnotation)
	names := sets.New(live.Spec.Template.Spec.Class.Name)
	for _, set := range group.Sets {
		names.Insert(set.Spec.Template.Spec.Class.Name)
	}
	for _, machine := range group.Machines {
		names.Insert(machine.Spec.Class.Name)
	}
	for name := range names {
		if class := classes[name]; class != nil {
			d.Classes[name] = ClassOf(class)
		}
	}
	return d
}

// encode leaves the classes out if they do not fit, and returns "" if nothing does.
func (d *Deployment) encode() string {
	data, err := json.Marshal(d)
	switch {
	case err == nil && len(data) <= maxSize:
		return string(data)
	case len(d.Classes) > 0:
		d.Classes = nil
		return d.encode()
	default:
		return ""
	}
}

// Read returns what the saved sets of one deployment carry. That is nil if none has an
// annotation that can be read.
func Read(saved []machinev1alpha1.MachineSet) (carried *Deployment) {
	for i := range saved {
		carried = cmp.Or(carried, decode(&saved[i]))
	}
	return carried
}

// Take is [Read] that also removes the annotation.
func Take(saved []machinev1alpha1.MachineSet) *Deployment {
	carried := Read(saved)
	for i := range saved {
		delete(saved[i].Annotations, Annotation)
	}
	return carried
}

func decode(set *machinev1alpha1.MachineSet) *Deployment {
	var d Deployment
	if json.Unmarshal([]byte(set.Annotations[Annotation]), &d) != nil || d.Version < version {
		return nil
	}
	return &d
}

// KeepClasses adds to the saved sets of one deployment the classes that only its
// earlier snapshot has, because they have been released since.
func KeepClasses(saved, earlier []machinev1alpha1.MachineSet) {
	before := Read(earlier)
	for i := range saved {
		if d := decode(&saved[i]); d != nil && before != nil {
			classes := map[string]Class{}
			maps.Copy(classes, before.Classes)
			maps.Copy(classes, d.Classes)
			d.Classes = classes
			saved[i].Annotations[Annotation] = d.encode()
		}
	}
}
