package restore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// plan is what a snapshot asks for in this seed.
type plan struct {
	goal     rollout.Goal
	machines []*machinev1alpha1.Machine
	sets     []*machinev1alpha1.MachineSet
	// rolling are the sets that share their deployment with another.
	rolling []*machinev1alpha1.MachineSet
	// removed are the deployments of pools and zones that are gone. The next Reconcile drains them.
	removed []*machinev1alpha1.MachineDeployment
	// oldClasses has those that the saved objects use, and that are not generated.
	oldClasses map[string]oldClass
	leftOut    []state.Omission
	// served is set if the plan starts from the seed's objects, whose Machines it does not write.
	served bool
}

type oldClass struct {
	// successor names a generated class, or is "" if there is none.
	successor string
	// carried is nil if the snapshot does not have the class.
	carried *carry.Class
}

// newPlan matches the saved deployments with the wanted ones. Wanted deployments
// that were not saved are left to the next Reconcile.
func newPlan(goal rollout.Goal, generated delegate.MachineDeployments, snapshot *state.Snapshot, grown sets.Set[string], served bool) (*plan, error) {
	worker, p := goal.Worker, &plan{goal: goal, served: served, oldClasses: map[string]oldClass{}}
	p.goal.Wanted, p.goal.Saved = nil, map[string]rollout.Saved{}
	var anyClass string
	for i, deployment := range goal.Wanted {
		anyClass = cmp.Or(anyClass, generated[i].ClassName)
		if saved := snapshot.MachineDeployments[deployment.Name]; saved != nil {
			p.addWanted(deployment, generated[i].ClassName, saved, grown.Has(deployment.Name))
		}
	}
	var unwanted, stranded []string
	for _, name := range slices.Sorted(maps.Keys(snapshot.MachineDeployments)) {
		saved := snapshot.MachineDeployments[name]
		if _, restored := p.goal.Saved[name]; restored || !mayHaveVMs(saved) {
			continue
		}
		switch carried := carry.Take(saved.MachineSets); {
		case workers.Abandons(worker, name):
			p.leaveOut(name, saved)
		case carried.Drainable(worker, saved.MachineSets, saved.Machines):
			p.addRemoved(name, saved, carried, anyClass)
		default:
			unwanted = append(unwanted, name)
			stranded = append(stranded, kube.Names(kube.Pointers(saved.Machines))...)
		}
	}
	if len(unwanted) > 0 {
		return nil, fmt.Errorf("%w: the provider no longer generates %s for %s, so the VMs of %s would be deleted without a drain; "+
			"if the provider's version or the Cluster's technical ID differs from the source's, make them agree; "+
			"if you can edit the spec, bring the pool or zone back until the Worker is restored; or give the VMs up by annotating the Worker with %s=%s",
			ErrUnwanted, prose.List(unwanted), kube.Describe(worker), prose.List(stranded), AbandonAnnotation, strings.Join(unwanted, ","))
	}
	return p, nil
}

func (p *plan) setOrigin(origin string) {
	annotation := labels.Set{machines.OriginAnnotation: origin}
	for _, object := range slices.Concat(kube.Objects(p.machines), kube.Objects(p.sets), kube.Objects(p.removed)) {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), annotation))
	}
	for name, saved := range p.goal.Saved {
		saved.Annotations = labels.Merge(saved.Annotations, annotation)
		p.goal.Saved[name] = saved
	}
}

func mayHaveVMs(saved *state.Deployment) bool {
	return slices.ContainsFunc(kube.Pointers(saved.Machines), func(m *machinev1alpha1.Machine) bool { return machines.HasVM(m) || !wasDeleting(m) })
}

func (p *plan) leaveOut(name string, saved *state.Deployment) {
	for _, machine := range saved.Machines {
		p.leftOut = append(p.leftOut, state.Omission{
			Machine: machine.Name, ProviderID: machine.Spec.ProviderID, Reason: fmt.Sprintf("deployment %s is no longer generated", name),
		})
	}
}

func (p *plan) addWanted(wanted delegate.MachineDeployment, generatedClass string, saved *state.Deployment, grown bool) {
	kept := rollout.Saved{Replicas: saved.Replicas, Grown: grown, TemplateAnnotations: templateAnnotations(saved)}
	carried := carry.Take(saved.MachineSets)
	if carried != nil {
		kept.Paused, kept.Labels, kept.Annotations = carried.Spec.Paused, carried.Labels, carried.Annotations
	}
	p.goal.Wanted = append(p.goal.Wanted, wanted)
	p.goal.Saved[wanted.Name] = kept
	rolls := slices.ContainsFunc(saved.MachineSets, func(set machinev1alpha1.MachineSet) bool {
		return set.Spec.Replicas > 0 && set.Spec.Selector != nil && set.Spec.Template.Spec.Class.Name != wanted.ClassName
	})
	if !p.served {
		finishScaleDown(saved)
	}
	p.addObjects(saved, carried, generatedClass, p.goal.Hibernating || rolls || hasSurplus(saved) || saved.Replicas > wanted.Maximum)
	p.needClass(wanted.ClassName, carried, generatedClass)
}

// finishScaleDown lowers a set that had not yet followed the autoscaler. MCM may otherwise delete
// the autoscaler's picks first, and create replacements for them before it scales the set. A set in the seed is
// left to MCM, because its picks may not have their priority yet, and MCM would then delete others.
func finishScaleDown(saved *state.Deployment) {
	active := kube.Filter(kube.Pointers(saved.MachineSets), func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Replicas > 0 })
	if len(active) != 1 {
		return
	}
	picked := kube.Filter(membersOf(active[0], kube.Pointers(saved.Machines)), func(m *machinev1alpha1.Machine) bool {
		return m.Annotations[machines.PriorityAnnotation] == "1"
	})
	if surplus := active[0].Spec.Replicas - saved.Replicas; surplus > 0 && int(surplus) <= len(picked) {
		resize(active[0], saved.Replicas)
	}
}

// addRemoved sizes the deployment and its sets to the Machines that stay for now, so
// that MCM creates none for a pool that is about to be deleted.
func (p *plan) addRemoved(name string, saved *state.Deployment, carried *carry.Deployment, anyClass string) {
	staying := kube.Filter(kube.Pointers(saved.Machines), func(m *machinev1alpha1.Machine) bool { return !wasDeleting(m) })
	for _, set := range kube.Pointers(saved.MachineSets) {
		set.Spec.Replicas = min(set.Spec.Replicas, int32(len(membersOf(set, staying))))
	}
	deployment := &machinev1alpha1.MachineDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.goal.Worker.Namespace, Name: name, Labels: carried.Labels, Annotations: carried.Annotations},
		Spec:       carried.Spec,
	}
	deployment.Spec.Replicas = min(saved.Replicas, int32(len(staying)))
	p.removed = append(p.removed, deployment)
	p.addObjects(saved, carried, anyClass, true)
	p.needClass(carried.Spec.Template.Spec.Class.Name, carried, anyClass)
}

func (p *plan) addObjects(saved *state.Deployment, carried *carry.Deployment, successor string, shrinking bool) {
	for _, set := range kube.Pointers(saved.MachineSets) {
		set.Namespace = p.goal.Worker.Namespace
		p.sets = append(p.sets, set)
		if (len(saved.MachineSets) > 1 || shrinking) && set.Spec.Replicas > 0 {
			p.rolling = append(p.rolling, set)
		}
		if class := set.Spec.Template.Spec.Class.Name; set.Spec.Replicas > 0 || carried == nil || carried.Class(class) != nil {
			p.needClass(class, carried, successor)
		}
	}
	for _, machine := range kube.Pointers(saved.Machines) {
		machine.Namespace = p.goal.Worker.Namespace
		if shrinking {
			// A set may give a Machine up before MCM has put its finalizer on it,
			// and the VM would be swept without a drain. The others stay without,
			// so that deleting them in an abandoned seed can never cost a VM.
			machine.Finalizers = []string{machines.Finalizer}
		}
		p.machines = append(p.machines, machine)
		p.needClass(machine.Spec.Class.Name, carried, successor)
	}
}

func (p *plan) needClass(name string, carried *carry.Deployment, successor string) {
	if name != "" && name != successor {
		p.oldClasses[name] = oldClass{successor: successor, carried: carried.Class(name)}
	}
}

// templateAnnotations recovers what others wrote into the deployment's template.
// Without them the template would be new, and roll.
func templateAnnotations(saved *state.Deployment) map[string]string {
	if carried := carry.Read(saved.MachineSets); carried != nil {
		return carried.Spec.Template.Annotations
	}
	if len(saved.MachineSets) == 0 {
		return nil
	}
	return slices.MaxFunc(saved.MachineSets, byRevision).Spec.Template.Annotations
}

func revision(set machinev1alpha1.MachineSet) int {
	n, _ := strconv.Atoi(set.Annotations[machines.RevisionAnnotation])
	return n
}

func byRevision(a, b machinev1alpha1.MachineSet) int { return cmp.Compare(revision(a), revision(b)) }

// hasSurplus reports whether the sets were about to give a Machine up, or the
// deployment was about to make them.
func hasSurplus(saved *state.Deployment) bool {
	var inSets int32
	for _, set := range saved.MachineSets {
		inSets += set.Spec.Replicas
	}
	staying := len(saved.Machines) - len(kube.Filter(kube.Pointers(saved.Machines), wasDeleting))
	surplus := staying - int(min(inSets, saved.Replicas))
	// Only a set with a selector can adopt a Machine.
	return surplus > 0 && slices.ContainsFunc(saved.MachineSets, func(set machinev1alpha1.MachineSet) bool { return set.Spec.Selector != nil })
}

func membersOf(set *machinev1alpha1.MachineSet, all []*machinev1alpha1.Machine) []*machinev1alpha1.Machine {
	selector := labels.SelectorFromSet(ptr.Deref(set.Spec.Selector, metav1.LabelSelector{}).MatchLabels)
	return kube.Filter(all, func(m *machinev1alpha1.Machine) bool { return selector.Matches(labels.Set(m.Labels)) })
}

func wasDeleting(machine *machinev1alpha1.Machine) bool {
	return machine.Annotations[state.DeletingAnnotation] != ""
}
