package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// ErrUnaskedRoll is documented where it is exported, in package actuator.
var ErrUnaskedRoll = errors.New("nobody has asked for this roll")

// Unasked is a deployment whose nodes would be replaced although its pool is unchanged.
type Unasked struct {
	Deployment *machinev1alpha1.MachineDeployment
	// Renamed says that it is no longer generated.
	Renamed bool
	// Cause is "" for a deployment without machines, which is kept with the others of its pool.
	Cause string
}

// Refusals are the roll guard's findings.
type Refusals []Unasked

// Guard returns the rolls that nobody has asked for. specChanged says that the
// Worker's spec is not the one that was last applied.
func (g Goal) Guard(live *machines.Objects, specChanged bool) (refusals Refusals) {
	if !g.Controls.Guard || g.Hibernating {
		return nil
	}
	unasked := func(d *machinev1alpha1.MachineDeployment, pool string) bool {
		spec := g.Controls.pool(pool)
		return spec != nil && d.DeletionTimestamp == nil && !g.Controls.Allowed.Has(pool) && !g.Controls.changedSince(*spec, d, specChanged)
	}
	var empty Refusals
	changes := g.Plan(live.Deployments)
	goingBack := sets.New[string]()
	for _, change := range kube.Filter(changes, func(c Change) bool { return c.Rolls() && goesBack(c.Desired, live.Sets) }) {
		goingBack.Insert(PoolOf(change.Desired))
	}
	for i, change := range changes {
		if change.Current == nil || !unasked(change.Current, g.Wanted[i].PoolName) {
			continue
		}
		switch cause := RollCause(change.Current.Spec.Template, change.Desired.Spec.Template); {
		case cause == "", goingBack.Has(PoolOf(change.Desired)):
		case change.Rolls():
			refusals = append(refusals, Unasked{Deployment: change.Current, Cause: cause})
		default:
			empty = append(empty, Unasked{Deployment: change.Current})
		}
	}
	for _, d := range g.Unwanted(live.Deployments) {
		switch {
		case HeldBy(d) == ByRemoval, !unasked(d, PoolOf(d)):
		case d.Spec.Replicas > 0:
			refusals = append(refusals, Unasked{Deployment: d, Renamed: true, Cause: renameCause(d, changes)})
		default:
			empty = append(empty, Unasked{Deployment: d, Renamed: true})
		}
	}
	refused := refusals.Pools()
	return append(refusals, kube.Filter(empty, func(u Unasked) bool { return slices.Contains(refused, PoolOf(u.Deployment)) })...)
}

// goesBack reports whether some machines have the wanted template already, as when a
// faulty release is taken back before its roll has ended.
func goesBack(wanted *machinev1alpha1.MachineDeployment, all []*machinev1alpha1.MachineSet) bool {
	return slices.ContainsFunc(all, func(set *machinev1alpha1.MachineSet) bool {
		return set.Spec.Replicas > 0 && RollCause(set.Spec.Template, wanted.Spec.Template) == ""
	})
}

func renameCause(old *machinev1alpha1.MachineDeployment, changes []Change) string {
	var classes []string
	for _, change := range changes {
		if change.Current == nil && PoolOf(change.Desired) == PoolOf(old) {
			classes = append(classes, change.Desired.Spec.Template.Spec.Class.Name)
		}
	}
	cause := fmt.Sprintf("deployment %s with class %s is no longer generated", old.Name, old.Spec.Template.Spec.Class.Name)
	if len(classes) > 0 {
		cause += ", and new deployments have class " + prose.List(classes)
	}
	return cause
}

// Pools names the pools of the refused deployments.
func (r Refusals) Pools() []string {
	pools := sets.New[string]()
	for _, unasked := range r {
		pools.Insert(PoolOf(unasked.Deployment))
	}
	return sets.List(pools)
}

// Err returns nil if nothing is refused.
func (r Refusals) Err(worker *extensionsv1alpha1.Worker) error {
	if len(r) == 0 {
		return nil
	}
	var causes []string
	for _, unasked := range kube.Filter(r, func(u Unasked) bool { return u.Cause != "" }) {
		causes = append(causes, unasked.Cause)
	}
	return fmt.Errorf("%w: the provider would replace the nodes of pool %s of %s, although neither the Shoot's owner nor gardenlet has changed it (%s); "+
		"go back to the provider's release that created them, or let them roll by annotating the Worker or the Shoot with %s=%s",
		ErrUnaskedRoll, strings.Join(r.Pools(), ", "), kube.Describe(worker), strings.Join(causes, "; "), AllowAnnotation, strings.Join(r.Pools(), ","))
}

// Without returns the wanted deployments with the refused ones as they are now.
func (g Goal) Without(refusals Refusals, existing []*machinev1alpha1.MachineDeployment) delegate.MachineDeployments {
	wanted, current := slices.Clone(g.Wanted), kube.ByName(existing)
	for _, unasked := range refusals {
		d := unasked.Deployment
		if unasked.Renamed {
			wanted = slices.DeleteFunc(wanted, func(w delegate.MachineDeployment) bool { return w.PoolName == PoolOf(d) && current[w.Name] == nil })
			wanted = append(wanted, g.asItIs(d))
			continue
		}
		kept := &wanted[slices.IndexFunc(wanted, func(w delegate.MachineDeployment) bool { return w.Name == d.Name })]
		kept.ClassName = d.Spec.Template.Spec.Class.Name
		if machines.InPlace(kept.Strategy) != machines.InPlace(d.Spec.Strategy) {
			kept.Strategy = d.Spec.Strategy
		}
	}
	return wanted
}

// keepTemplate gives a refused deployment back what [RollCause] compares, and a delegate cannot name.
func (r Refusals) keepTemplate(d *machinev1alpha1.MachineDeployment) {
	i := slices.IndexFunc(r, func(u Unasked) bool { return u.Deployment.Name == d.Name })
	if i < 0 {
		return
	}
	kept, template := r[i].Deployment.Spec.Template, &d.Spec.Template
	template.Labels, template.Spec.Class, template.Spec.ProviderID = maps.Clone(kept.Labels), kept.Spec.Class, kept.Spec.ProviderID
	delete(template.Labels, machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey)
}

func (g Goal) asItIs(d *machinev1alpha1.MachineDeployment) delegate.MachineDeployment {
	template := d.Spec.Template.Spec
	kept := delegate.MachineDeployment{
		Name: d.Name, PoolName: PoolOf(d), ClassName: template.Class.Name, Minimum: d.Spec.Replicas, Maximum: d.Spec.Replicas, Strategy: d.Spec.Strategy,
		Labels: template.NodeTemplateSpec.Labels, Annotations: template.NodeTemplateSpec.Annotations, Taints: template.NodeTemplateSpec.Spec.Taints,
		MachineConfiguration: template.MachineConfiguration, AutoPreserveFailedMachineMax: d.Spec.AutoPreserveFailedMachineMax,
		ClusterAutoscalerAnnotations: map[string]string{},
	}
	for _, key := range autoscalerKeys {
		kept.ClusterAutoscalerAnnotations[key] = d.Annotations[key]
	}
	for _, published := range g.Worker.Status.MachineDeployments {
		if published.Name == d.Name {
			kept.Minimum, kept.Maximum, kept.Priority = published.Minimum, published.Maximum, published.Priority
		}
	}
	return kept
}

// HasWork reports whether a deployment is to change, or has a roll to finish.
func (g Goal) HasWork(live *machines.Objects) bool {
	decision := g.Decide(live)
	groups, _ := live.Groups()
	return len(decision.Removed) > 0 || decision.Due() || slices.ContainsFunc(kube.Pointers(decision.Wanted), func(c *Change) bool {
		return c.Matters() || (&zone{c, groups[c.Desired.Name]}).unfinished()
	})
}
