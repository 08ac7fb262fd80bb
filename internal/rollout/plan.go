// Package rollout brings MachineDeployments to what a delegate wants, and says when
// MCM has followed. [Goal.Decide] is the planner. Only the functions that
// take a context do I/O.
package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// minReadySeconds is Gardener's value, kept so that a take-over writes nothing.
const minReadySeconds = 500

// Goal is what the deployments of a Worker should be.
type Goal struct {
	Worker      *extensionsv1alpha1.Worker
	Wanted      delegate.MachineDeployments
	Hibernating bool
	Controls    Controls
	// MayDrain lets a removed deployment of a staged pool lose its next machines.
	MayDrain bool
	// Kept are the roll guard's refusals. Their templates keep what would start a roll.
	Kept Refusals
	// Saved is set by a restore, by deployment name.
	Saved map[string]Saved
}

// Saved is what a restored deployment keeps from its former seed.
type Saved struct {
	Replicas                                 int32
	Paused                                   bool
	Labels, Annotations, TemplateAnnotations map[string]string
	// Grown says that Replicas counts VMs that the snapshot lacks.
	Grown bool
}

// Change takes one deployment to its goal.
type Change struct {
	// Current is nil if the deployment does not exist.
	Current, Desired *machinev1alpha1.MachineDeployment
	// Why is the rule that chose the replicas.
	Why string
	// Held says why its roll or its deletion is held back, and is "" if it is not.
	Held string
	// Controlled says that a pause or a staged roll decides on the deployment, or has until now.
	Controlled bool
	// Surplus counts the replicas that it keeps until other zones have taken over their share.
	Surplus int32
	// Resumes says that a roll goes on that was held back.
	Resumes bool
}

// Needed reports whether the change alters anything.
func (c Change) Needed() bool {
	return c.Matters() || !maps.Equal(c.Current.Annotations, c.Desired.Annotations)
}

// Matters is [Change.Needed] without the SDK's own annotations, which change no machine.
func (c Change) Matters() bool {
	return c.Current == nil || !equality.Semantic.DeepEqual(c.Current.Spec, c.Desired.Spec) ||
		!maps.Equal(c.Current.Labels, c.Desired.Labels) || !maps.Equal(WithoutOwnAnnotations(c.Current.Annotations), WithoutOwnAnnotations(c.Desired.Annotations))
}

// WithoutOwnAnnotations returns the annotations that are not the SDK's own.
func WithoutOwnAnnotations(annotations map[string]string) map[string]string {
	others := maps.Clone(annotations)
	maps.DeleteFunc(others, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	return others
}

// Rolls reports whether the change gives machines a new template.
func (c Change) Rolls() bool {
	return c.Current != nil && c.Current.Spec.Replicas > 0 && c.Desired.Spec.Replicas > 0 && RollCause(c.Current.Spec.Template, c.Desired.Spec.Template) != ""
}

// Plan returns one change for each wanted deployment, in their order.
func (g Goal) Plan(existing []*machinev1alpha1.MachineDeployment) []Change {
	current := kube.ByName(existing)
	asleep := !slices.ContainsFunc(existing, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas != 0 })
	autoscaled := slices.ContainsFunc(g.Worker.Spec.Pools, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.Maximum > pool.Minimum })

	changes := make([]Change, len(g.Wanted))
	for i, wanted := range g.Wanted {
		change := Change{Current: current[wanted.Name], Desired: g.render(wanted, current[wanted.Name])}
		change.Desired.Spec.Replicas, change.Why = g.replicas(wanted, change.Current, autoscaled, asleep)
		changes[i] = change
	}
	return changes
}

// Unwanted returns the existing deployments that are not wanted.
func (g Goal) Unwanted(existing []*machinev1alpha1.MachineDeployment) []*machinev1alpha1.MachineDeployment {
	names := sets.New[string]()
	for _, wanted := range g.Wanted {
		names.Insert(wanted.Name)
	}
	return kube.Filter(existing, func(d *machinev1alpha1.MachineDeployment) bool { return !names.Has(d.Name) })
}

func (g Goal) replicas(wanted delegate.MachineDeployment, current *machinev1alpha1.MachineDeployment, autoscaled, asleep bool) (int32, string) {
	saved, restored := g.Saved[wanted.Name]
	switch {
	case g.Hibernating:
		return 0, "the Shoot hibernates"
	case current == nil && restored:
		return saved.Replicas, "the saved count"
	case saved.Grown:
		return max(current.Spec.Replicas, saved.Replicas), "the cloud has that many VMs"
	case restored && current.Spec.Replicas == saved.Replicas:
		// As after a replay's first attempt, the Reconcile applies the bounds, once MCM can drain.
		return saved.Replicas, "the saved count"
	case !autoscaled:
		return wanted.Minimum, "the pool has a fixed size"
	case current == nil:
		return wanted.Minimum, "a new deployment starts at its minimum"
	case asleep:
		return wanted.Minimum, "the Shoot wakes up"
	case current.Spec.Replicas < wanted.Minimum:
		return wanted.Minimum, fmt.Sprintf("the minimum is %d", wanted.Minimum)
	case current.Spec.Replicas > wanted.Maximum:
		return wanted.Maximum, fmt.Sprintf("the maximum is %d", wanted.Maximum)
	default:
		return current.Spec.Replicas, "the autoscaler decides"
	}
}

// autoscalerKeys are ours to remove even if a delegate stops naming them.
var autoscalerKeys = slices.Collect(maps.Keys(helper.AutoscalerAnnotations(extensionsv1alpha1.WorkerPool{})))

// render sets the fields that the SDK owns on a copy of the current object.
func (g Goal) render(wanted delegate.MachineDeployment, current *machinev1alpha1.MachineDeployment) *machinev1alpha1.MachineDeployment {
	d := current.DeepCopy()
	if d == nil {
		saved := g.Saved[wanted.Name]
		d = &machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{
			Name: wanted.Name, Namespace: g.Worker.Namespace, Labels: maps.Clone(saved.Labels), Annotations: maps.Clone(saved.Annotations),
		}}
		d.Spec.Paused, d.Spec.Template.Annotations = saved.Paused, saved.TemplateAnnotations
	}
	metav1.SetMetaDataLabel(&d.ObjectMeta, v1beta1constants.LabelWorkerPool, wanted.PoolName)
	for _, key := range autoscalerKeys {
		delete(d.Annotations, key)
	}
	for key, value := range wanted.ClusterAutoscalerAnnotations {
		delete(d.Annotations, key)
		if value != "" {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value)
		}
	}
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{machines.NameLabel: wanted.Name}}
	d.Spec.Template = g.Template(wanted, d.Spec.Template.Annotations)
	g.Kept.keepTemplate(d)
	delete(d.Annotations, unwantedAnnotation)
	g.Controls.annotate(d)
	d.Spec.Strategy = wanted.Strategy
	d.Spec.MinReadySeconds = minReadySeconds
	d.Spec.RevisionHistoryLimit = new(int32)
	d.Spec.AutoPreserveFailedMachineMax = wanted.AutoPreserveFailedMachineMax
	// A client decodes its answer into this object, and so into whatever the
	// object shares with the delegate's output.
	return d.DeepCopy()
}

// Template returns that of a wanted deployment, with the annotations that others have written.
func (g Goal) Template(wanted delegate.MachineDeployment, annotations map[string]string) machinev1alpha1.MachineTemplateSpec {
	var template machinev1alpha1.MachineTemplateSpec
	template.Annotations = annotations
	template.Labels = map[string]string{machines.NameLabel: wanted.Name}
	if machines.InPlace(wanted.Strategy) {
		template.Labels[v1beta1constants.LabelWorkerName] = g.Worker.Name
	}
	template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: wanted.ClassName}
	node := &template.Spec.NodeTemplateSpec
	node.Labels, node.Annotations, node.Spec.Taints = wanted.Labels, wanted.Annotations, wanted.Taints
	// An empty configuration is read back as nil, and must not look changed.
	if config := wanted.MachineConfiguration; config != nil && *config != (machinev1alpha1.MachineConfiguration{}) {
		template.Spec.MachineConfiguration = config
	}
	return template
}

// RollCause says why MCM would take the machines of one template to another,
// and is "" if it would leave them alone.
func RollCause(from, to machinev1alpha1.MachineTemplateSpec) string {
	labels := maps.Clone(from.Labels)
	delete(labels, machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey)
	switch {
	case from.Spec.Class.Name != to.Spec.Class.Name:
		return fmt.Sprintf("class %s becomes %s", from.Spec.Class.Name, to.Spec.Class.Name)
	case !maps.Equal(labels, to.Labels):
		return "the template's labels change"
	case !maps.Equal(from.Annotations, to.Annotations):
		return "the template's annotations change"
	case from.Spec.Class.APIGroup != to.Spec.Class.APIGroup || from.Spec.ProviderID != to.Spec.ProviderID:
		return "the template's spec changes"
	default:
		return ""
	}
}
