package rollout

import (
	"fmt"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/wait"
)

// Ready reports whether MCM has finished applying each written deployment. The error
// is that of machines that have failed. For a deployment that is held back, held says what
// to wait for, which may be nothing.
func Ready(written []*machinev1alpha1.MachineDeployment, held map[string]string, seen *machines.Objects) (wait.Status, error) {
	groups, _ := seen.Groups()
	var (
		status  wait.Status
		pending []string
		failed  []*machinev1alpha1.MachineSummary
	)
	for _, want := range written {
		group := groups[want.Name]
		reason := unobserved(want, group)
		if reason == "" {
			var isHeld bool
			reason, isHeld = held[want.Name]
			if !isHeld {
				reason = unready(want, group)
				failed = append(failed, failures(group, reason == "")...)
			}
			now := group.Deployment
			status.Total += now.Spec.Replicas
			// A set counts a machine as updated from its creation on.
			usable := now.Status.AvailableReplicas - (now.Status.Replicas - now.Status.UpdatedReplicas)
			status.Updated += max(0, min(now.Spec.Replicas, now.Status.UpdatedReplicas, usable))
		} else {
			status.Total += want.Spec.Replicas
		}
		if reason != "" {
			pending = append(pending, fmt.Sprintf("%s (%s)", want.Name, reason))
		}
	}
	if len(pending) == 0 {
		return wait.Status{}, report(failed)
	}
	status.Pending = prose.List(pending)
	return status, report(failed)
}

// Pending is [Ready] for a reader that has no delegate: it takes the live deployments as the wanted ones.
func Pending(live *machines.Objects) (string, error) {
	groups, _ := live.Groups()
	held := map[string]string{}
	for _, d := range live.Deployments {
		old := len(groups[d.Name].Outdated(d.Spec.Template.Spec.Class.Name))
		switch holder := HeldBy(d); {
		case d.DeletionTimestamp != nil, holder == ByRemoval:
			held[d.Name] = "removed, with " + prose.Count(len(groups[d.Name].Machines), "machine") + " left"
		case holder == ByTurn:
			held[d.Name] = "staged: it waits for its turn"
		case holder == ByPause && old > 0:
			held[d.Name] = "paused, with " + prose.Count(old, "old machine")
		case holder == ByPause:
			held[d.Name] = ""
		}
	}
	status, err := Ready(live.Deployments, held, live)
	return status.Pending, err
}

// unobserved says why the group's status does not reflect what was written.
func unobserved(want *machinev1alpha1.MachineDeployment, group *machines.Group) string {
	if group == nil || group.Deployment.UID != want.UID || group.Deployment.Generation < want.Generation {
		return "the written deployment is not visible yet"
	}
	if group.Deployment.Status.ObservedGeneration < group.Deployment.Generation {
		return "machine-controller-manager has not seen the change"
	}
	return ""
}

func unready(want *machinev1alpha1.MachineDeployment, group *machines.Group) string {
	class, now := want.Spec.Template.Spec.Class.Name, group.Deployment
	if PausedByHand(now) {
		return pausedReason
	}
	if !group.HasSet(class) {
		return "no MachineSet has class " + class
	}
	outdated := group.Outdated(class)
	if machines.Manual(want.Spec.Strategy) {
		if updating := kube.Filter(outdated, beingUpdated); len(updating) > 0 {
			return prose.Count(len(updating), "machine") + " being updated in place"
		}
		if int(now.Status.Replicas-now.Status.UpdatedReplicas) > len(outdated) {
			return "machine-controller-manager has not counted an updated machine yet"
		}
	} else if old := max(len(outdated), int(now.Status.Replicas-now.Status.UpdatedReplicas)); old > 0 {
		return prose.Count(old, "old machine") + " left" + preservedNote(group, "may stall the roll") + setlessNote(group, outdated) + lastNodeNote(want, group)
	}
	if missing := max(now.Status.UnavailableReplicas, now.Spec.Replicas-now.Status.AvailableReplicas); missing > now.Status.PreservedFailedReplicas {
		return prose.Count(missing, "machine") + " not available"
	}
	return unhealthy(now.Status.Conditions)
}

// setlessNote names the old machines that no set will adopt, and so MCM never removes.
// A restore by a replica that has lost its lease can create one after its roll has ended.
func setlessNote(group *machines.Group, outdated []*machinev1alpha1.Machine) string {
	setless := kube.Filter(outdated, func(m *machinev1alpha1.Machine) bool {
		return machines.Owner(m, "MachineSet") == "" && m.DeletionTimestamp == nil && !group.HasSet(m.Spec.Class.Name)
	})
	if len(setless) == 0 {
		return ""
	}
	return "; MCM does not remove a Machine without a MachineSet: delete " + prose.List(kube.Names(setless))
}

// preservedNote names the failed machines that MCM keeps, and does not replace.
func preservedNote(group *machines.Group, effect string) string {
	failed := kube.Filter(group.Machines, machines.PreservedAsFailed)
	if len(failed) == 0 {
		return ""
	}
	return fmt.Sprintf("; %s failed and MCM preserves that, which %s: delete %s to have it replaced",
		prose.Count(len(failed), "machine"), effect, prose.List(kube.Names(failed)))
}

// Replaceable reports whether the unwanted deployments may be deleted, once [Ready]
// is satisfied. That counts a preserved failed machine as ready, but such a
// machine replaces none that works. A deployment that is newer than an unwanted
// one needs its minimum of working machines, and any other at least one.
func Replaceable(wanted delegate.MachineDeployments, unwanted []*machinev1alpha1.MachineDeployment, seen *machines.Objects) wait.Status {
	serving := kube.Filter(unwanted, func(d *machinev1alpha1.MachineDeployment) bool {
		return d.DeletionTimestamp == nil && d.Status.AvailableReplicas > 0
	})
	if len(serving) == 0 {
		return wait.Status{}
	}
	groups, _ := seen.Groups()
	var pending []string
	for _, want := range wanted {
		group := groups[want.Name]
		if group == nil {
			continue
		}
		status, needed := group.Deployment.Status, max(want.Minimum, 1)
		replaces := slices.ContainsFunc(serving, func(old *machinev1alpha1.MachineDeployment) bool {
			return !group.Deployment.CreationTimestamp.Before(&old.CreationTimestamp)
		})
		if !replaces {
			needed = 1
		}
		if status.PreservedFailedReplicas > 0 && status.AvailableReplicas < needed {
			pending = append(pending, fmt.Sprintf("%s (%d of %d machines work%s)", want.Name, status.AvailableReplicas, needed,
				preservedNote(group, "keeps "+prose.List(kube.Names(serving))+" from being deleted")))
		}
	}
	return wait.Status{Pending: prose.List(pending)}
}

func beingUpdated(machine *machinev1alpha1.Machine) bool {
	reason := machines.InPlaceReason(machine)
	return reason != "" && reason != machinev1alpha1.CandidateForUpdate
}

var healthy = map[machinev1alpha1.MachineDeploymentConditionType]machinev1alpha1.ConditionStatus{
	machinev1alpha1.MachineDeploymentAvailable:      machinev1alpha1.ConditionTrue,
	machinev1alpha1.MachineDeploymentProgressing:    machinev1alpha1.ConditionTrue,
	machinev1alpha1.MachineDeploymentReplicaFailure: machinev1alpha1.ConditionFalse,
	machinev1alpha1.MachineDeploymentFrozen:         machinev1alpha1.ConditionFalse,
}

// pauseReasons make Progressing Unknown. After a pause it stays so until every machine
// is available, which one that is preserved as failed never is.
var pauseReasons = []string{"DeploymentPaused", "DeploymentResumed"}

func unhealthy(conditions []machinev1alpha1.MachineDeploymentCondition) string {
	verdict := "no Available condition"
	for _, condition := range conditions {
		if want, judged := healthy[condition.Type]; judged && condition.Status != want && !slices.Contains(pauseReasons, condition.Reason) {
			return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", condition.Type, condition.Status, condition.Message), ": ")
		}
		if condition.Type == machinev1alpha1.MachineDeploymentAvailable {
			verdict = ""
		}
	}
	return verdict
}

// UnfinishedPools returns the pools that have a machine without its deployment's
// class. Unlike [Ready], it makes no exception for the manual strategy.
func UnfinishedPools(written []*machinev1alpha1.MachineDeployment, seen *machines.Objects, hibernating bool) sets.Set[string] {
	groups, _ := seen.Groups()
	unfinished := sets.New[string]()
	for _, want := range written {
		group, class := groups[want.Name], want.Spec.Template.Spec.Class.Name
		if hibernating && (group == nil || len(group.Machines) == 0) {
			continue
		}
		if unobserved(want, group) != "" || !group.HasSet(class) || len(group.Outdated(class)) > 0 ||
			group.Deployment.Status.UpdatedReplicas < group.Deployment.Status.Replicas {
			unfinished.Insert(PoolOf(want))
		}
	}
	return unfinished
}

// Hibernated reports whether the written deployments have no machines left. It does not
// wait for MCM to observe them: with the Shoot's API server stopped, MCM never will.
func Hibernated(written []*machinev1alpha1.MachineDeployment, seen *machines.Objects, controller mcm.State) (wait.Status, error) {
	groups, _ := seen.Groups()
	var (
		pending []string
		awake   []*machines.Group
	)
	for _, want := range written {
		group := groups[want.Name]
		if group == nil {
			continue
		}
		awake = append(awake, group)
		left := len(group.Machines)
		if controller != mcm.Stopped {
			left = max(left, int(group.Deployment.Status.Replicas))
		}
		if left > 0 {
			pending = append(pending, fmt.Sprintf("%s (%s not deleted yet)", want.Name, prose.Count(left, "machine")))
		}
	}
	return wait.Status{Pending: prose.List(pending)}, FailedDeletions(slices.Values(awake))
}

// Ignored returns the deployments that have MCM's finalizer, and whose new template
// it has neither observed nor made a set for. It makes none for a paused one.
func Ignored(seen *machines.Objects) []*machinev1alpha1.MachineDeployment {
	groups, _ := seen.Groups()
	return kube.Filter(seen.Deployments, func(d *machinev1alpha1.MachineDeployment) bool {
		return machines.Held(d) && d.DeletionTimestamp == nil && !d.Spec.Paused && d.Status.ObservedGeneration < d.Generation &&
			!groups[d.Name].HasSet(d.Spec.Template.Spec.Class.Name)
	})
}
