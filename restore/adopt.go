package restore

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/state"
)

// adoption changes a snapshot into one that has a Machine for each VM. It does no I/O.
type adoption struct {
	goal     rollout.Goal
	snapshot *state.Snapshot
	found    comparison
	// live has the Machines and sets that the seed has already.
	live *machines.Objects
	// served says that the snapshot was taken of them.
	served bool
	// unlisted names the VMs that only an earlier attempt has seen.
	unlisted sets.Set[string]

	adopted, unverified, gone []string
	unfit                     []delegates.VM
	grown                     sets.Set[string]
}

// unknownVM is a VM that the snapshot lacks.
type unknownVM struct {
	delegates.VM
	origin machines.Origin
}

func (a *adoption) run() {
	wanted := map[string]*delegate.MachineDeployment{}
	for _, deployment := range kube.Pointers(a.goal.Wanted) {
		wanted[deployment.Name] = deployment
	}
	names := a.deploymentNames()
	unknownVMs := a.sortUnknownVMs(names)
	a.grown = sets.New[string]()
	waiting := kube.Filter(a.live.Machines, awaitsSet)
	for _, name := range names {
		saved := cmp.Or(a.snapshot.MachineDeployments[name], &state.Deployment{})
		a.forgetChangedVMs(saved)
		joined := a.adoptInto(saved, wanted[name], unknownVMs[name])
		for _, set := range kube.Pointers(saved.MachineSets) {
			// An earlier attempt may have adopted a VM, and failed before it had made room.
			if set.Spec.Selector != nil && slices.ContainsFunc(membersOf(set, waiting), func(m *machinev1alpha1.Machine) bool { return !wasDeleting(m) }) {
				joined.Insert(set.Name)
			}
		}
		if len(joined) > 0 {
			a.snapshot.MachineDeployments[name] = saved
		}
		if a.fit(saved, joined, wanted[name]) {
			a.grown.Insert(name)
		}
	}
}

// deploymentNames has the wanted deployments, and those of the snapshot.
func (a *adoption) deploymentNames() []string {
	names := sets.KeySet(a.snapshot.MachineDeployments)
	for _, wanted := range a.goal.Wanted {
		names.Insert(wanted.Name)
	}
	return sets.List(names)
}

// sortUnknownVMs returns the unknown VMs by deployment, and notes those that fit none.
func (a *adoption) sortUnknownVMs(deployments []string) map[string][]unknownVM {
	a.unfit = a.found.surplus
	byDeployment, taken, live := map[string][]unknownVM{}, sets.New[string](), kube.ByName(a.live.Machines)
	for _, vm := range a.found.unknown {
		origin, fits := machines.OriginOf(vm.Machine, deployments)
		switch machine := live[vm.Machine]; {
		case machine != nil && machine.Spec.ProviderID == vm.ID && (!fits || machine.DeletionTimestamp != nil):
			// It has a Machine, of which MCM takes care.
		case !fits, taken.Has(vm.Machine):
			a.unfit = append(a.unfit, vm)
		default:
			taken.Insert(vm.Machine)
			byDeployment[origin.Deployment] = append(byDeployment[origin.Deployment], unknownVM{vm, origin})
		}
	}
	return byDeployment
}

// forgetChangedVMs has MCM look up by name each VM that was created again for its Machine.
func (a *adoption) forgetChangedVMs(saved *state.Deployment) {
	for _, machine := range kube.Pointers(saved.Machines) {
		if a.found.changed.Has(machine.Name) && machine.Spec.ProviderID != "" {
			forgetVM(machine)
		}
	}
}

// adoptInto gives each unknownVM a Machine, and returns the sets that have got one. wanted is
// nil for a deployment that is no longer generated.
func (a *adoption) adoptInto(saved *state.Deployment, wanted *delegate.MachineDeployment, unknownVMs []unknownVM) sets.Set[string] {
	joined := sets.New[string]()
	join := func(set *machinev1alpha1.MachineSet, vm delegates.VM, how string) {
		machine := machineFor(vm, set, how)
		if a.found.nodesHaveOwnNames {
			delete(machine.Labels, machinev1alpha1.NodeLabelKey) // MCM would drain no node of a wrong name.
		}
		if a.unlisted.Has(vm.Machine) {
			// MCM looks for the VM by name. The Machine keeps its label, for the next attempt.
			machine.Spec.ProviderID = ""
			delete(machine.Labels, machinev1alpha1.NodeLabelKey)
		}
		saved.Machines = append(saved.Machines, machine)
		joined.Insert(set.Name)
		a.adopted = append(a.adopted, vm.Machine)
		if how == machines.Unverified {
			a.unverified = append(a.unverified, vm.Machine)
		}
	}
	var setless []unknownVM
	for _, n := range unknownVMs {
		if set := a.findSet(saved, n.origin.Deployment, func(set *machinev1alpha1.MachineSet) bool { return n.origin.Fits(set.Name) && !isRebuilt(set) }); set != nil {
			join(set, n.VM, machines.Adopted)
		} else {
			setless = append(setless, n)
		}
	}
	if len(setless) == 0 {
		return joined
	}
	// A name does not tell a set's template. Any other than the current one would have
	// MCM replace the VM, and so would a second set with that template.
	current := a.currentSet(saved, wanted, setless)
	for _, n := range setless {
		if current == nil {
			a.unfit = append(a.unfit, n.VM)
		} else {
			join(current, n.VM, machines.Unverified)
		}
	}
	return joined
}

// findSet returns a saved set that matches. If only the seed has one, it saves that first.
func (a *adoption) findSet(saved *state.Deployment, deployment string, matches func(*machinev1alpha1.MachineSet) bool) *machinev1alpha1.MachineSet {
	for _, set := range kube.Pointers(saved.MachineSets) {
		if set.Spec.Selector != nil && matches(set) {
			return set
		}
	}
	for _, set := range a.live.Sets {
		if set.Labels[machines.NameLabel] == deployment && set.DeletionTimestamp == nil && matches(set) {
			set = set.DeepCopy()
			set.Spec.Replicas = 0 // The saved deployment has no room for it yet.
			meta := metav1.ObjectMeta{Name: set.Name, Labels: set.Labels, Annotations: set.Annotations}
			return addSet(saved, machinev1alpha1.MachineSet{ObjectMeta: meta, Spec: set.Spec})
		}
	}
	return nil
}

func addSet(saved *state.Deployment, set machinev1alpha1.MachineSet) *machinev1alpha1.MachineSet {
	saved.MachineSets = append(saved.MachineSets, set)
	return &saved.MachineSets[len(saved.MachineSets)-1]
}

// currentSet returns the set that has the deployment's template, and builds it if need be.
func (a *adoption) currentSet(saved *state.Deployment, wanted *delegate.MachineDeployment, members []unknownVM) *machinev1alpha1.MachineSet {
	var latest machinev1alpha1.MachineSet
	if len(saved.MachineSets) > 0 {
		latest = slices.MaxFunc(saved.MachineSets, byRevision)
	}
	if wanted == nil {
		return a.findSet(saved, members[0].origin.Deployment, func(set *machinev1alpha1.MachineSet) bool { return set.Name == latest.Name })
	}
	template := a.goal.Template(*wanted, templateAnnotations(saved))
	if set := a.findSet(saved, wanted.Name, func(set *machinev1alpha1.MachineSet) bool {
		return rollout.RollCause(set.Spec.Template, template) == ""
	}); set != nil {
		return set
	}
	template = *template.DeepCopy()
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, template.Spec.Class.Name, template.Labels, template.Annotations)))[:5]
	template.Labels[machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey] = rebuiltPrefix + digest
	name := commonestSet(members)
	if taken := kube.ByName(slices.Concat(kube.Pointers(saved.MachineSets), a.live.Sets)); name == "" || taken[name] != nil {
		name = wanted.Name + "-" + digest
	}
	return addSet(saved, machinev1alpha1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: maps.Clone(template.Labels),
			Annotations: map[string]string{machines.RevisionAnnotation: strconv.Itoa(revision(latest) + 1)},
		},
		Spec: machinev1alpha1.MachineSetSpec{Selector: &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}, Template: template},
	})
}

// rebuiltPrefix starts the template hash of a set that was made from names alone. MCM's own are numbers.
const rebuiltPrefix = "recovered-"

func isRebuilt(set *machinev1alpha1.MachineSet) bool {
	return strings.HasPrefix(set.Labels[machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey], rebuiltPrefix)
}

// commonestSet returns the set to which most names point, and "" if all are cut too short.
func commonestSet(members []unknownVM) (name string) {
	counts := map[string]int{}
	for _, n := range members {
		if n.origin.Hash == "" {
			continue
		}
		counts[n.origin.Set()]++
		if counts[n.origin.Set()] > counts[name] {
			name = n.origin.Set()
		}
	}
	return name
}

// machineFor guesses that the node is named after the Machine, because a driver without
// GetMachineStatus needs the label. The others correct it in a Machine without a priority.
func machineFor(vm delegates.VM, set *machinev1alpha1.MachineSet, how string) machinev1alpha1.Machine {
	template := set.Spec.Template.DeepCopy()
	delete(template.Annotations, machines.PriorityAnnotation)
	template.Spec.ProviderID = vm.ID
	return machinev1alpha1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: vm.Machine, Annotations: template.Annotations,
		Labels: labels.Merge(labels.Merge(template.Labels, set.Spec.Selector.MatchLabels), labels.Set{machinev1alpha1.NodeLabelKey: vm.Machine, machines.RecoveredLabel: how}),
	}}
}
