package actuator

import (
	"fmt"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
)

// describe puts into words what Reconcile's own planner has decided.
func describe(goal rollout.Goal, live *machines.Objects, before []extensionsv1alpha1.MachineDeployment, now time.Time) []Change {
	groups, _ := live.Groups()
	after := published(goal.Wanted)
	var plan []Change
	decision := goal.Decide(live)
	for i, change := range decision.Wanted {
		c := Change{Deployment: change.Desired.Name, Pool: goal.Wanted[i].PoolName, To: change.Desired.Spec.Replicas, Held: change.Held}
		switch {
		case change.Current == nil:
			c.Action, c.Cause = ActionCreate, change.Why
		case change.Current.DeletionTimestamp != nil:
			c.From, c.Action, c.Cause = change.Current.Spec.Replicas, ActionCreate, "it is being deleted with its machines, and is then created again"
			c.Removed = kube.Names(groups[c.Deployment].Machines)
		default:
			c.From = change.Current.Spec.Replicas
			c.Action, c.Cause = classify(change, groups[c.Deployment], boundsChange(before, after[i]))
			if c.To < c.From {
				c.Removed = surplus(groups[c.Deployment], c.To, now)
			}
		}
		plan = append(plan, c)
	}
	for _, change := range decision.Removed {
		d := change.Current
		plan = append(plan, Change{
			Deployment: d.Name, Pool: rollout.PoolOf(d), Action: ActionDelete, Held: change.Held,
			Cause: "it is no longer generated", From: d.Spec.Replicas, Removed: surplus(groups[d.Name], 0, now),
		})
	}
	return plan
}

func classify(change rollout.Change, group *machines.Group, bounds string) (Action, string) {
	from, to := change.Current.Spec, change.Desired.Spec
	roll := rollout.RollCause(from.Template, to.Template)
	if outdated := group.Outdated(to.Template.Spec.Class.Name); roll == "" && len(outdated) > 0 {
		roll = fmt.Sprintf("an earlier change has yet to reach %s", prose.Count(len(outdated), "machine"))
	}
	switch {
	case roll != "" && from.Replicas > 0 && to.Replicas > 0 && machines.InPlace(to.Strategy):
		return ActionUpdateInPlace, roll
	case roll != "" && from.Replicas > 0 && to.Replicas > 0:
		return ActionRoll, roll
	case from.Replicas != to.Replicas:
		return ActionScale, change.Why
	case change.Matters() || bounds != "":
		return ActionUpdate, strings.Join(kube.Filter(append(settingsChanges(change), roll, bounds), func(s string) bool { return s != "" }), ", ")
	default:
		return ActionUnchanged, ""
	}
}

func settingsChanges(change rollout.Change) []string {
	from, to := change.Current.Spec, change.Desired.Spec
	fromNode, toNode := from.Template.Spec.NodeTemplateSpec, to.Template.Spec.NodeTemplateSpec
	var changed []string
	note := func(what string, same bool) {
		if !same {
			changed = append(changed, what)
		}
	}
	equal := equality.Semantic.DeepEqual
	note("node labels", equal(fromNode.Labels, toNode.Labels))
	note("node annotations", equal(fromNode.Annotations, toNode.Annotations))
	note("taints", equal(fromNode.Spec.Taints, toNode.Spec.Taints))
	note("strategy", equal(from.Strategy, to.Strategy))
	note("MCM settings", equal(from.Template.Spec.MachineConfiguration, to.Template.Spec.MachineConfiguration) &&
		from.AutoPreserveFailedMachineMax == to.AutoPreserveFailedMachineMax)
	note("autoscaler options", equal(rollout.WithoutOwnAnnotations(change.Current.Annotations), rollout.WithoutOwnAnnotations(change.Desired.Annotations)))
	note("pause", from.Paused == to.Paused)
	note("fields that the SDK owns", len(changed) > 0 || !change.Matters() || rollout.RollCause(from.Template, to.Template) != "")
	return changed
}

// boundsChange covers what is only in the Worker's status, for the autoscaler.
func boundsChange(before []extensionsv1alpha1.MachineDeployment, after extensionsv1alpha1.MachineDeployment) string {
	for _, old := range before {
		switch {
		case old.Name != after.Name:
		case old.Minimum != after.Minimum || old.Maximum != after.Maximum:
			return fmt.Sprintf("bounds %d..%d become %d..%d", old.Minimum, old.Maximum, after.Minimum, after.Maximum)
		case !ptr.Equal(old.Priority, after.Priority):
			return "priority"
		}
	}
	return ""
}

// surplus names the Machines that a scale-down to that many replicas deletes.
func surplus(group *machines.Group, replicas int32, now time.Time) []string {
	active := kube.Filter(group.Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp == nil })
	return kube.Names(machines.DeletionOrder(active, now)[:max(len(active)-int(replicas), 0)])
}
