package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
)

// Health is the health of one namespace.
type Health struct {
	// Problems is empty if the deployments are healthy.
	Problems []string
	// Unobserved says that the only problem is a change which MCM has not seen yet.
	Unobserved bool
	// Notes are worth knowing, and do not make a Worker unhealthy.
	Notes []string
}

// HealthOf agrees with Gardener's health check, and says more about the cause.
// controller is MCM's Deployment, or nil.
func HealthOf(deployments []*machinev1alpha1.MachineDeployment, controller *appsv1.Deployment) Health {
	var h Health
	unobserved := 0
	for _, d := range slices.SortedFunc(slices.Values(deployments), func(a, b *machinev1alpha1.MachineDeployment) int { return cmp.Compare(a.Name, b.Name) }) {
		problem := cmp.Or(failedMachines(d), badCondition(d))
		if problem == "" && d.Status.ObservedGeneration < d.Generation {
			problem = "has a change that machine-controller-manager has not seen"
			unobserved++
		}
		if problem != "" {
			h.Problems = append(h.Problems, fmt.Sprintf("MachineDeployment %s %s", d.Name, strings.TrimRight(problem, ". ")))
		}
		if preserved := d.Status.PreservedFailedReplicas; preserved > 0 {
			h.Notes = append(h.Notes, fmt.Sprintf("MachineDeployment %s has %s failed and preserved; delete such a Machine to have it replaced", d.Name, prose.Count(preserved, "machine")))
		}
	}
	h.Unobserved = unobserved > 0 && unobserved == len(h.Problems)
	if stopped := mcm.WhyStopped(controller); stopped != "" && len(deployments) > 0 {
		h.Notes = append(h.Notes, stopped)
	}
	return h
}

func failedMachines(d *machinev1alpha1.MachineDeployment) string {
	failed := d.Status.FailedMachines
	if len(failed) == 0 {
		return ""
	}
	// MCM's order varies, and each new message is a write.
	first := slices.MinFunc(failed, func(a, b *machinev1alpha1.MachineSummary) int { return cmp.Compare(a.Name, b.Name) })
	return fmt.Sprintf("has %s; %s: %s", prose.Count(len(failed), "failed machine"), first.Name, first.LastOperation.Description)
}

func badCondition(d *machinev1alpha1.MachineDeployment) string {
	found := map[machinev1alpha1.MachineDeploymentConditionType]machinev1alpha1.MachineDeploymentCondition{}
	for _, condition := range slices.Backward(d.Status.Conditions) {
		found[condition.Type] = condition
	}
	differs := func(kind machinev1alpha1.MachineDeploymentConditionType, want machinev1alpha1.ConditionStatus) bool {
		condition, present := found[kind]
		return present && condition.Status != want
	}
	_, reported := found[machinev1alpha1.MachineDeploymentAvailable]
	switch {
	case differs(machinev1alpha1.MachineDeploymentFrozen, machinev1alpha1.ConditionFalse):
		return "is frozen, so its machines are not scaled: " + found[machinev1alpha1.MachineDeploymentFrozen].Message
	case differs(machinev1alpha1.MachineDeploymentReplicaFailure, machinev1alpha1.ConditionFalse):
		return "cannot create or delete Machines: " + found[machinev1alpha1.MachineDeploymentReplicaFailure].Message
	case !reported:
		return "has no status from machine-controller-manager yet"
	case differs(machinev1alpha1.MachineDeploymentAvailable, machinev1alpha1.ConditionTrue):
		return fmt.Sprintf("has %d of %d machines available", d.Status.AvailableReplicas, d.Spec.Replicas)
	case !differs(machinev1alpha1.MachineDeploymentProgressing, machinev1alpha1.ConditionTrue):
		return ""
	case d.Spec.Paused:
		return "is paused " + whyPaused(d)
	default:
		return "makes no progress: " + found[machinev1alpha1.MachineDeploymentProgressing].Message
	}
}

func whyPaused(d *machinev1alpha1.MachineDeployment) string {
	switch {
	case PausedByHand(d):
		return "by hand; set its spec.paused to false to resume"
	case HeldBy(d) == ByPause:
		return "by the annotation " + PauseAnnotation + "; remove that to resume"
	case HeldBy(d) == ByRemoval:
		return "while it is drained in steps"
	default:
		return "until its turn in a staged roll"
	}
}
