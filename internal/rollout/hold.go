package rollout

import (
	"fmt"
	"slices"
	"strconv"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/machines"
)

// The SDK's annotations on a deployment that it holds back.
const (
	// heldByAnnotation has a [Holder].
	heldByAnnotation = prefix + "held-by"
	// pausedAnnotation says that spec.paused is the SDK's, and so the SDK's to remove.
	pausedAnnotation = prefix + "paused"
)

// Holder says why a deployment is held back.
type Holder string

// The holders.
const (
	// ByPause: its pool is paused.
	ByPause Holder = "pause"
	// ByTurn: its pool is staged, and it is another zone's turn.
	ByTurn Holder = "turn"
	// ByRemoval: it is no longer wanted, and is drained in steps.
	ByRemoval Holder = "removal"
)

// HeldBy returns "" for a deployment that the SDK does not hold back.
func HeldBy(d *machinev1alpha1.MachineDeployment) Holder {
	return HolderIn(d.Annotations)
}

// HolderIn is [HeldBy] for a deployment's annotations.
func HolderIn(annotations map[string]string) Holder {
	return Holder(annotations[heldByAnnotation])
}

// PausedByHand reports whether somebody else has set spec.paused.
func PausedByHand(d *machinev1alpha1.MachineDeployment) bool {
	return d.Spec.Paused && d.Annotations[pausedAnnotation] == ""
}

// MayEndHold reports whether a paused deployment has lost its last old machine, or a
// staged one has become ready, so that another may take its turn.
func MayEndHold(before, after *machinev1alpha1.MachineDeployment) bool {
	old := func(d *machinev1alpha1.MachineDeployment) int32 { return d.Status.Replicas - d.Status.UpdatedReplicas }
	if HeldBy(after) == ByPause {
		return old(before) > 0 && old(after) == 0
	}
	settled := func(d *machinev1alpha1.MachineDeployment) bool {
		return d.Status.Replicas == d.Spec.Replicas && d.Status.AvailableReplicas == d.Spec.Replicas && (old(d) == 0 || HeldBy(d) != "")
	}
	return (HeldBy(after) != "" || after.Annotations[unavailableAnnotation] != "") && !settled(before) && settled(after)
}

// release lets all rolls of a pool continue.
func (p *pool) release() {
	for _, z := range p.wanted {
		z.release()
		delete(z.Desired.Annotations, unavailableAnnotation)
		delete(z.Desired.Annotations, shrinksAnnotation)
	}
}

// pause holds a pool's rolls, and its removed deployments.
func (p *pool) pause() {
	why := fmt.Sprintf("pool %s is paused by %s", p.name, PauseAnnotation)
	if !slices.ContainsFunc(p.wanted, func(z *zone) bool { return machines.Manual(z.Desired.Spec.Strategy) }) {
		p.keepShares()
	}
	for _, z := range p.wanted {
		switch {
		case machines.Manual(z.Desired.Spec.Strategy):
			z.release()
		case z.unfinished(), z.Surplus > 0:
			z.hold(ByPause, why)
		case z.hasCurrentSet():
			// For rollout-workers, gardenlet changes the template itself.
			z.hold(ByPause, "")
		default:
			// No machine is at stake, and MCM makes no set for a paused deployment.
			z.release()
		}
	}
	for _, z := range p.removed {
		if z.hasMachinesToKeep() {
			z.hold(ByPause, why)
		}
	}
}

func (z *zone) release() {
	z.Controlled = z.Controlled || HeldBy(z.Desired) != ""
	z.Resumes = z.Current != nil && HeldBy(z.Desired) != "" && z.Desired.Spec.Replicas > 0 && z.unfinished()
	z.unpause()
	delete(z.Desired.Annotations, heldByAnnotation)
}

func (z *zone) unpause() {
	z.Desired.Spec.Paused = PausedByHand(z.Desired)
	delete(z.Desired.Annotations, pausedAnnotation)
}

// hold keeps MCM from replacing or updating another machine. why is "" if it has none to.
func (z *zone) hold(by Holder, why string) {
	z.Controlled, z.Held = true, why
	d := z.Desired
	if d.Spec.Strategy.RollingUpdate != nil && why != "" {
		d.Spec.Strategy.RollingUpdate.MaxSurge = z.surgeWhileHeld()
	}
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, heldByAnnotation, string(by))
	switch inPlace := d.Spec.Strategy.InPlaceUpdate; {
	case inPlace != nil && by != ByRemoval && z.halfway():
		// A paused MCM would leave the node that is being updated cordoned, and would
		// not replace a failed machine. Before an update begins this does not work,
		// because MCM adds the surge only to a set that it creates in automatic mode.
		inPlace.OrchestrationType = machinev1alpha1.OrchestrationTypeManual
		z.unpause()
	case !d.Spec.Paused:
		d.Spec.Paused = true
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, pausedAnnotation, "true")
	}
}

// surgeWhileHeld is the surge that is in use. MCM fills a paused roll up to its surge,
// and deletes the old machines once the new set is complete.
func (z *zone) surgeWhileHeld() *intstr.IntOrString {
	active := z.activeSets()
	if z.Current != nil && z.Current.Spec.Strategy.RollingUpdate != nil && (z.Current.Spec.Paused || len(active) < 2) {
		return new(ptr.Deref(z.Current.Spec.Strategy.RollingUpdate.MaxSurge, intstr.IntOrString{}))
	}
	// The sets may not have followed a change of the replicas yet.
	sizedFor := 0
	for _, set := range active {
		replicas, _ := strconv.Atoi(set.Annotations[machines.DesiredReplicasAnnotation])
		sizedFor = max(sizedFor, replicas)
	}
	if sizedFor == 0 {
		sizedFor = int(z.Desired.Spec.Replicas)
	}
	return new(intstr.FromInt(max(int(replicasOf(active))-sizedFor, 0)))
}
