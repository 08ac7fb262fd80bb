package restore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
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
	// oldClasses maps the classes of an unfinished roll to their successors.
	oldClasses map[string]string
	leftOut    []state.Omission
}

// newPlan matches the saved deployments with the wanted ones. Wanted deployments
// that were not saved are left to the next Reconcile.
func newPlan(worker *extensionsv1alpha1.Worker, snapshot *state.Snapshot, wanted delegate.MachineDeployments, hibernating bool) (*plan, error) {
	p := &plan{
		goal:       rollout.Goal{Worker: worker, Hibernating: hibernating, Saved: map[string]rollout.Saved{}},
		oldClasses: map[string]string{},
	}
	for _, deployment := range wanted {
		if saved := snapshot.MachineDeployments[deployment.Name]; saved != nil {
			p.add(deployment, saved)
		}
	}
	var unwanted, stranded []string
	for _, name := range slices.Sorted(maps.Keys(snapshot.MachineDeployments)) {
		saved := snapshot.MachineDeployments[name]
		if _, restored := p.goal.Saved[name]; restored || len(saved.Machines) == 0 {
			continue
		}
		if !workers.Abandons(worker, name) {
			unwanted = append(unwanted, name)
			stranded = append(stranded, kube.Names(kube.Pointers(saved.Machines))...)
		}
		for _, machine := range saved.Machines {
			p.leftOut = append(p.leftOut, state.Omission{
				Machine: machine.Name, ProviderID: machine.Spec.ProviderID, Reason: fmt.Sprintf("deployment %s is no longer generated", name),
			})
		}
	}
	if len(unwanted) > 0 {
		return nil, fmt.Errorf("%w: the provider no longer generates %s for %s, so the VMs of %s would be deleted without a drain; "+
			"bring the pool or zone back until the Worker is restored (or the technical ID, if the Cluster has another), or give the VMs up with the annotation %s=%s",
			ErrUnwanted, prose.List(unwanted), kube.Describe(worker), prose.List(stranded), AbandonAnnotation, strings.Join(unwanted, ","))
	}
	return p, nil
}

func (p *plan) add(wanted delegate.MachineDeployment, saved *state.Deployment) {
	p.goal.Wanted = append(p.goal.Wanted, wanted)
	p.goal.Saved[wanted.Name] = rollout.Saved{Replicas: saved.Replicas, TemplateAnnotations: templateAnnotations(saved)}
	needs := func(class string) {
		if class != "" && class != wanted.ClassName {
			p.oldClasses[class] = wanted.ClassName
		}
	}
	for _, set := range kube.Pointers(saved.MachineSets) {
		set.Namespace = p.goal.Worker.Namespace
		if p.sets = append(p.sets, set); len(saved.MachineSets) > 1 && set.Spec.Replicas > 0 {
			p.rolling = append(p.rolling, set)
		}
		needs(set.Spec.Template.Spec.Class.Name)
	}
	shrinking := p.goal.Hibernating || hasSurplus(saved)
	for _, machine := range kube.Pointers(saved.Machines) {
		machine.Namespace = p.goal.Worker.Namespace
		if shrinking {
			// A set may give a Machine up before MCM has put its finalizer on it,
			// and the VM would be swept without a drain. The others stay without,
			// so that deleting them in an abandoned seed can never cost a VM.
			machine.Finalizers = []string{machines.Finalizer}
		}
		p.machines = append(p.machines, machine)
		needs(machine.Spec.Class.Name)
	}
}

// templateAnnotations recovers what others wrote into the deployment's template,
// from its latest set. Without them the template would be new, and roll.
func templateAnnotations(saved *state.Deployment) map[string]string {
	if len(saved.MachineSets) == 0 {
		return nil
	}
	revision := func(set machinev1alpha1.MachineSet) int {
		n, _ := strconv.Atoi(set.Annotations[machines.RevisionAnnotation])
		return n
	}
	latest := slices.MaxFunc(saved.MachineSets, func(a, b machinev1alpha1.MachineSet) int { return cmp.Compare(revision(a), revision(b)) })
	return latest.Spec.Template.Annotations
}

// hasSurplus reports whether the sets were about to give a Machine up.
func hasSurplus(saved *state.Deployment) bool {
	surplus := len(saved.Machines) - len(kube.Filter(kube.Pointers(saved.Machines), wasDeleting))
	for _, set := range saved.MachineSets {
		surplus -= int(set.Spec.Replicas)
	}
	// Only a set with a selector can adopt a Machine.
	return surplus > 0 && slices.ContainsFunc(saved.MachineSets, func(set machinev1alpha1.MachineSet) bool { return set.Spec.Selector != nil })
}

func wasDeleting(machine *machinev1alpha1.Machine) bool {
	return machine.Annotations[state.DeletingAnnotation] != ""
}

// conflicts returns the error of live objects that cannot stand in for the saved
// ones of their name.
func (p *plan) conflicts(live *machines.Objects) error {
	var found []string
	liveMachines := kube.ByName(live.Machines)
	for _, saved := range p.machines {
		switch machine := liveMachines[saved.Name]; {
		case machine == nil:
		case !sameVM(saved, machine):
			found = append(found, fmt.Sprintf("Machine %s has provider ID %q and was saved with %q", saved.Name, machine.Spec.ProviderID, saved.Spec.ProviderID))
		case machine.DeletionTimestamp != nil && !wasDeleting(saved):
			found = append(found, fmt.Sprintf("Machine %s is being deleted", saved.Name))
		}
	}
	savedSets := kube.ByName(p.sets)
	for _, set := range live.Sets {
		if set.DeletionTimestamp != nil && savedSets[set.Name] != nil {
			found = append(found, fmt.Sprintf("MachineSet %s is being deleted", set.Name))
		}
	}
	for _, deployment := range live.Deployments {
		if _, saved := p.goal.Saved[deployment.Name]; saved && deployment.DeletionTimestamp != nil {
			found = append(found, fmt.Sprintf("MachineDeployment %s is being deleted", deployment.Name))
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%w of %s: %s; with machine-controller-manager stopped, remove their finalizers and delete them",
		ErrConflict, kube.Describe(p.goal.Worker), prose.List(found))
}

func sameVM(saved, live *machinev1alpha1.Machine) bool {
	if saved.Spec.ProviderID == "" {
		// MCM fills the ID in when it finds the node's VM.
		return saved.Labels[machinev1alpha1.NodeLabelKey] == live.Labels[machinev1alpha1.NodeLabelKey]
	}
	return saved.Spec.ProviderID == live.Spec.ProviderID
}
