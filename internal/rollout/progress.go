package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/wait"
)

// Progress says what a Reconcile still waits for before it cleans up. The decision is that
// for the seen objects. It does not wait for a paused roll: see [Goal.PauseNote].
func (g Goal) Progress(decision Decision, written []*machinev1alpha1.MachineDeployment, seen *machines.Objects) (wait.Status, error) {
	status, err := g.wantedProgress(decision, written, seen)
	if err != nil || status.Pending != "" {
		return status, err
	}
	all, _ := seen.Groups()
	var pending []string
	draining := map[string]*machines.Group{}
	for _, change := range decision.Removed {
		if name := change.Desired.Name; change.heldBy(ByRemoval) {
			pending, draining[name] = append(pending, fmt.Sprintf("%s (%s)", name, change.Held)), all[name]
		}
	}
	return wait.Status{Pending: prose.List(pending)}, FailedDeletions(maps.Values(draining))
}

func (g Goal) wantedProgress(decision Decision, written []*machinev1alpha1.MachineDeployment, seen *machines.Objects) (wait.Status, error) {
	var leaving []*machinev1alpha1.MachineDeployment
	for _, change := range decision.Removed {
		if !change.heldBy(ByPause) {
			leaving = append(leaving, change.Current)
		}
	}
	held := map[string]string{}
	for _, change := range decision.Wanted {
		switch {
		case change.heldBy(ByTurn):
			held[change.Desired.Name] = change.Held
		case change.heldBy(ByPause) && len(leaving) > 0 && change.Desired.Status.AvailableReplicas < change.Desired.Spec.Replicas:
			// It may be meant to take the workload of those that leave.
			held[change.Desired.Name] = "its roll is paused, and it lacks machines that must serve before " + prose.List(kube.Names(leaving)) + " is deleted"
		case change.heldBy(ByPause):
			held[change.Desired.Name] = ""
		}
	}
	if status, err := Ready(written, held, seen); err != nil || status.Pending != "" {
		return status, err
	}
	for _, change := range decision.Wanted {
		if change.Surplus > 0 && !change.heldBy(ByPause) {
			return wait.For("%s (%s)", change.Desired.Name, change.Held), nil
		}
	}
	if pending := ownerless(leaving, seen); pending != "" {
		return wait.Status{Pending: pending}, nil
	}
	return Replaceable(g.Wanted, leaving, seen), nil
}

// ownerless describes the restored sets and Machines that the deletion of their deployments
// would leave behind. No snapshot has a Machine without its deployment.
func ownerless(deployments []*machinev1alpha1.MachineDeployment, seen *machines.Objects) string {
	if len(deployments) == 0 {
		return ""
	}
	groups, _ := seen.Groups()
	var pending []string
	for _, d := range deployments {
		group := groups[d.Name]
		if group == nil || group.Deployment.DeletionTimestamp != nil {
			continue
		}
		unowned := kube.Filter(group.Sets, func(set *machinev1alpha1.MachineSet) bool { return len(set.OwnerReferences) == 0 })
		members := kube.Filter(group.Machines, func(m *machinev1alpha1.Machine) bool {
			return len(m.OwnerReferences) == 0 && (m.DeletionTimestamp != nil || slices.ContainsFunc(group.Sets, selects(m)))
		})
		if names := slices.Concat(kube.Names(unowned), kube.Names(members)); len(names) > 0 {
			pending = append(pending, fmt.Sprintf("%s (it is deleted once %s is adopted or drained)", d.Name, prose.List(names)))
		}
	}
	return prose.List(pending)
}

func selects(machine *machinev1alpha1.Machine) func(*machinev1alpha1.MachineSet) bool {
	return func(set *machinev1alpha1.MachineSet) bool {
		return set.Spec.Selector != nil && labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(machine.Labels))
	}
}

// heldBy reports whether a roll or a deletion is held back for that reason.
func (c Change) heldBy(holder Holder) bool {
	return c.Held != "" && HeldBy(c.Desired) == holder
}

// Deletable returns the removed deployments that are not held back.
func (d Decision) Deletable() []*machinev1alpha1.MachineDeployment {
	var deletable []*machinev1alpha1.MachineDeployment
	for _, change := range d.Removed {
		if change.Held == "" {
			deletable = append(deletable, change.Current)
		}
	}
	return deletable
}

// ErrPaused is documented where it is exported, in package actuator.
var ErrPaused = errors.New(pausedText)

// PauseNote says which rolls and deletions the pause holds back, and how to resume
// them. It is "" if there are none.
func (g Goal) PauseNote(decision Decision) string {
	pools, deployments := sets.New[string](), []string{}
	for _, change := range kube.Filter(decision.All(), func(c Change) bool { return c.heldBy(ByPause) }) {
		pools.Insert(PoolOf(change.Desired))
		deployments = append(deployments, change.Desired.Name)
	}
	if len(deployments) == 0 {
		return ""
	}
	remedy := fmt.Sprintf("remove the %s's annotation %s", g.Controls.Source(PauseAnnotation), PauseAnnotation)
	switch onShoot := shootControls(g.Controls).Paused; {
	case g.Controls.Source(PauseAnnotation) == "Shoot":
		remedy += " and have the Shoot reconciled"
	case slices.ContainsFunc(sets.List(pools), onShoot.Has):
		remedy = fmt.Sprintf("set the Worker's annotation %s to an empty value, because the Shoot has it too", PauseAnnotation)
	}
	return fmt.Sprintf("pool %s keeps old machines in %s; to resume, %s", strings.Join(sets.List(pools), ", "), prose.List(deployments), remedy)
}

// shootControls returns the controls that would hold without the Worker's annotations.
func shootControls(c Controls) Controls {
	worker := *c.worker
	worker.Annotations = nil
	return ControlsOf(&worker, c.cluster, Options{})
}
