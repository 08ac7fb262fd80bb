package restore

import (
	"context"
	"maps"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// This file has the steps of a replay that keep a roll from starting on arrival.

// restoreControls gives the Worker the annotations that paused or staged its rolls, because
// gardenlet creates it without them. A Move has copied them already.
func (r *replay) restoreControls(ctx context.Context) error {
	saved := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.snapshot.MachineDeployments)) {
		if carried := carry.Read(r.snapshot.MachineDeployments[name].MachineSets); carried != nil && !carried.Deleting {
			maps.Copy(saved, rollout.CopiedControls(carried.Annotations))
		}
	}
	if len(saved) == 0 || r.view.HasMoveRecord() {
		return nil
	}
	return workers.Update(ctx, r.client, r.worker, func(live *extensionsv1alpha1.Worker) error {
		live.Annotations = labels.Merge(saved, live.Annotations)
		return nil
	})
}

func (r *replay) goal() rollout.Goal {
	return rollout.Goal{
		Worker: r.worker, Wanted: r.wanted, Kept: r.kept, Hibernating: shoot.WantsHibernation(r.cluster), Controls: rollout.ControlsOf(r.worker, r.cluster, r.rolls),
	}
}

// guardRolls keeps the saved class where nobody has asked for another. The machines are
// restored as they were, and the Reconcile that follows reports the refusal.
func (r *replay) guardRolls(context.Context) error {
	if !r.rolls.Guard {
		return nil
	}
	r.wanted, r.kept = r.generated, nil
	goal, saved := r.goal(), savedDeployments(r.snapshot)
	earlier := &machines.Objects{Deployments: saved}
	for _, d := range r.snapshot.MachineDeployments {
		earlier.Sets = append(earlier.Sets, kube.Pointers(d.MachineSets)...)
	}
	// A renamed deployment is refused by the plan.
	refusals := kube.Filter(goal.Guard(earlier, rollout.SpecChanged(r.worker)), func(u rollout.Unasked) bool { return !u.Renamed })
	r.wanted, r.kept = goal.Without(refusals, saved), refusals
	return nil
}

// savedDeployments returns the deployments as they were, as far as the snapshot tells.
func savedDeployments(snapshot *state.Snapshot) (all []*machinev1alpha1.MachineDeployment) {
	for _, name := range slices.Sorted(maps.Keys(snapshot.MachineDeployments)) {
		saved := snapshot.MachineDeployments[name]
		d := &machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if carried := carry.Read(saved.MachineSets); carried != nil {
			d.Labels, d.Annotations, d.Spec = carried.Labels, carried.Annotations, carried.Spec
		} else if len(saved.MachineSets) > 0 {
			d.Spec.Template = slices.MaxFunc(saved.MachineSets, byRevision).Spec.Template
			d.Spec.Strategy.Type = machinev1alpha1.RollingUpdateMachineDeploymentStrategyType
			if d.Spec.Template.Labels[v1beta1constants.LabelWorkerName] != "" {
				d.Spec.Strategy.Type = machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType
			}
		}
		d.Spec.Replicas = saved.Replicas
		if d.Spec.Template.Spec.Class.Name != "" {
			all = append(all, d)
		}
	}
	return all
}

// savedClasses returns each deployment's last class. Of one that is not carried, only the zone is known.
func savedClasses(snapshot *state.Snapshot) (classes []*machinev1alpha1.MachineClass) {
	for _, d := range savedDeployments(snapshot) {
		template := d.Spec.Template.Spec
		class := &machinev1alpha1.MachineClass{ObjectMeta: metav1.ObjectMeta{Name: template.Class.Name}}
		if carried := carry.Read(snapshot.MachineDeployments[d.Name].MachineSets).Class(class.Name); carried != nil {
			class.Labels, class.ProviderSpec, class.NodeTemplate = carried.Labels, carried.ProviderSpec, carried.NodeTemplate
		} else if zone := machines.ZoneIn(template.NodeTemplateSpec.Labels); zone != "" {
			class.NodeTemplate = &machinev1alpha1.NodeTemplate{Zone: zone}
		}
		classes = append(classes, class)
	}
	return classes
}
