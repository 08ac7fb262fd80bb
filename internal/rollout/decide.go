package rollout

import (
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// Decision is what to write next. It follows from the live objects alone, so a restart
// or a move loses nothing.
type Decision struct {
	// Wanted has a change for each wanted deployment, in their order, and Removed for each other one.
	Wanted, Removed []Change
	// Sets are the changes to MachineSets that MCM would not make by itself.
	Sets []SetChange
}

// All returns the changes of all deployments.
func (d Decision) All() []Change { return slices.Concat(d.Wanted, d.Removed) }

// Due reports whether a roll's next step is to be written: a zone's turn, a drain, a pause.
func (d Decision) Due() bool {
	return len(d.Sets) > 0 || slices.ContainsFunc(d.All(), func(c Change) bool {
		if c.Current == nil || !c.Controlled {
			return false
		}
		from, to := c.Current, c.Desired
		return from.Spec.Paused != to.Spec.Paused || HeldBy(from) != HeldBy(to) || !equality.Semantic.DeepEqual(from.Spec.Strategy, to.Spec.Strategy) ||
			(HeldBy(to) == ByRemoval || c.Surplus > 0) && to.Spec.Replicas < from.Spec.Replicas
	})
}

// PoolOf returns the pool of a deployment, or "" if it has no such label.
func PoolOf(d *machinev1alpha1.MachineDeployment) string {
	return d.Labels[v1beta1constants.LabelWorkerPool]
}

// NeedsMachines reports whether [Goal.Decide] looks at more than these deployments.
func (g Goal) NeedsMachines(existing []*machinev1alpha1.MachineDeployment) bool {
	return len(g.Controls.Paused)+len(g.Controls.Staged) > 0 || slices.ContainsFunc(existing, func(d *machinev1alpha1.MachineDeployment) bool {
		return HeldBy(d) != "" || machines.InPlace(d.Spec.Strategy) && d.Status.UpdatedReplicas < d.Status.Replicas
	})
}

// Decide is [Goal.Plan] under the controls. It does not change the live objects.
func (g Goal) Decide(live *machines.Objects) Decision {
	decision := Decision{Wanted: g.Plan(live.Deployments)}
	for _, d := range g.Unwanted(live.Deployments) {
		change := Change{Current: d, Desired: d.DeepCopy()}
		if HeldBy(d) != "" {
			copyControls(g.Worker, change.Desired)
		}
		decision.Removed = append(decision.Removed, change)
	}
	for _, p := range g.pools(&decision, live) {
		switch {
		case g.Hibernating:
			p.release()
		case g.Controls.Paused.Has(p.name):
			p.pause()
		case g.stages(p):
			shrinking := p.keepShares()
			p.takeTurns()
			p.shrink(shrinking, g.MayDrain)
			p.drain(g.MayDrain && g.replacementsServe(decision, live))
		default:
			p.release()
		}
		if !g.Hibernating {
			decision.Sets = append(decision.Sets, p.fitInPlaceSets()...)
		}
	}
	return decision
}

// stages reports whether a pool is staged. One that was removed stays so while any pool
// is, because the annotation is renamed together with the pool.
func (g Goal) stages(p *pool) bool {
	return g.Controls.Staged.Has(p.name) || p.spec == nil && len(g.Controls.Staged) > 0 &&
		slices.ContainsFunc(p.removed, func(z *zone) bool { return z.Current.Annotations[unavailableAnnotation] != "" })
}

// pool has the deployments of one pool.
type pool struct {
	name string
	// spec is nil if the pool was removed.
	spec            *extensionsv1alpha1.WorkerPool
	wanted, removed []*zone
}

// zone is one deployment with its sets and Machines. Its Change is the Decision's.
type zone struct {
	*Change
	*machines.Group
}

func (g Goal) pools(decision *Decision, live *machines.Objects) []*pool {
	// In a restore, the sets and Machines are there before their deployments.
	planned := machines.Objects{Sets: live.Sets, Machines: live.Machines}
	for _, change := range decision.All() {
		planned.Deployments = append(planned.Deployments, change.Desired)
	}
	groups, _ := planned.Groups()

	var pools []*pool
	for _, spec := range kube.Pointers(g.Worker.Spec.Pools) {
		pools = append(pools, &pool{name: spec.Name, spec: spec})
	}
	poolOf := func(change *Change) *pool {
		name := PoolOf(change.Desired)
		if i := slices.IndexFunc(pools, func(p *pool) bool { return p.name == name }); i >= 0 {
			return pools[i]
		}
		pools = append(pools, &pool{name: name})
		return pools[len(pools)-1]
	}
	for _, change := range kube.Pointers(decision.Wanted) {
		p := poolOf(change)
		p.wanted = append(p.wanted, &zone{change, groups[change.Desired.Name]})
	}
	for _, change := range kube.Pointers(decision.Removed) {
		p := poolOf(change)
		p.removed = append(p.removed, &zone{change, groups[change.Desired.Name]})
	}
	return pools
}

// outdated reports whether a set has another template than its deployment is to have.
func (z *zone) outdated(set *machinev1alpha1.MachineSet) bool {
	return RollCause(set.Spec.Template, z.Desired.Spec.Template) != ""
}

func (z *zone) hasCurrentSet() bool {
	return slices.ContainsFunc(z.Sets, func(set *machinev1alpha1.MachineSet) bool { return !z.outdated(set) })
}

func (z *zone) activeSets() []*machinev1alpha1.MachineSet {
	return kube.Filter(z.Sets, func(set *machinev1alpha1.MachineSet) bool { return set.Spec.Replicas > 0 })
}

// oldMachines includes those that are being deleted.
func (z *zone) oldMachines() []*machinev1alpha1.Machine {
	sets := kube.ByName(z.Sets)
	return kube.Filter(z.Machines, func(machine *machinev1alpha1.Machine) bool {
		if set := sets[machines.Owner(machine, "MachineSet")]; set != nil {
			return z.outdated(set)
		}
		// After a move, MCM may empty a set before that has adopted its Machines.
		awaitsOldSet := slices.ContainsFunc(z.Sets, func(set *machinev1alpha1.MachineSet) bool {
			return z.outdated(set) && set.Spec.Selector != nil && labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(machine.Labels))
		})
		return awaitsOldSet || machine.DeletionTimestamp != nil && machine.Spec.Class.Name != z.Desired.Spec.Template.Spec.Class.Name
	})
}

// unfinished reports whether a roll has yet to replace or update a machine.
func (z *zone) unfinished() bool {
	return slices.ContainsFunc(z.activeSets(), z.outdated) || len(z.oldMachines()) > 0
}

// halfway reports whether MCM has begun a roll, and not finished it.
func (z *zone) halfway() bool {
	return z.unfinished() && (len(z.activeSets()) > 1 || z.hasCurrentSet())
}

func (z *zone) terminating() int32 {
	return int32(len(kube.Filter(z.Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp != nil })))
}

// missing counts the replicas that have no machine that serves.
func (z *zone) missing() int32 {
	return max(z.Desired.Spec.Replicas-int32(len(kube.Filter(z.Machines, machines.Serves))), 0)
}

func replicasOf(sets []*machinev1alpha1.MachineSet) (sum int32) {
	for _, set := range sets {
		sum += set.Spec.Replicas
	}
	return sum
}

// Unfinished reports whether a live deployment has a machine, or replicas, of an earlier template.
func Unfinished(group *machines.Group) bool {
	return (&zone{&Change{Current: group.Deployment, Desired: group.Deployment}, group}).unfinished()
}
