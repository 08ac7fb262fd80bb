package rollout

import (
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// unavailableAnnotation, on a staged deployment, keeps its pool's maxUnavailable for when the pool is removed.
const unavailableAnnotation = prefix + "pool-max-unavailable"

// drain scales the removed deployments of a staged pool down, a step at a time.
func (p *pool) drain(mayStep bool) {
	leaving := kube.Filter(p.removed, func(z *zone) bool {
		return z.hasMachinesToKeep() || z.Current.DeletionTimestamp == nil && HeldBy(z.Current) != "" && len(z.Machines) > 0
	})
	if len(leaving) == 0 {
		return
	}
	step := p.drainStep(leaving)
	for _, z := range leaving {
		z.hold(ByRemoval, fmt.Sprintf("staged: it has %s left, and its pool drains %d at a time", prose.Count(len(z.Machines), "machine"), step))
	}
	if !mayStep || slices.ContainsFunc(p.removed, (*zone).shrinking) {
		return
	}
	for _, z := range leaving {
		// The sets of an unfinished roll may have more than the replicas, or fewer.
		size := replicasOf(z.Sets)
		going := min(step, size)
		if going == 0 {
			continue
		}
		step -= going
		z.Desired.Spec.Replicas, z.Why = size-going, "the pool is drained in steps"
		if rolling := z.Desired.Spec.Strategy.RollingUpdate; rolling != nil {
			rolling.MaxSurge = new(intstr.FromInt32(0))
		}
	}
}

// hasMachinesToKeep reports whether the deletion of a removed deployment would begin a drain.
func (z *zone) hasMachinesToKeep() bool {
	return z.Current.DeletionTimestamp == nil && (replicasOf(z.Sets) > 0 || len(z.Machines) > int(z.terminating()) && z.Current.Spec.Replicas > 0)
}

// shrinking reports whether a drain is under way, or about to begin.
func (z *zone) shrinking() bool {
	if z.Current.DeletionTimestamp != nil {
		return len(z.Machines) > 0
	}
	surge := int32(0)
	if rolling := z.Current.Spec.Strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil && len(z.activeSets()) > 1 {
		surge = scaled(*rolling.MaxSurge, z.Current.Spec.Replicas, true)
	}
	inSets := kube.Filter(z.Machines, func(m *machinev1alpha1.Machine) bool { return machines.Owner(m, "MachineSet") != "" })
	return z.terminating() > 0 || z.Current.Status.ObservedGeneration < z.Current.Generation ||
		int32(len(inSets)) > replicasOf(z.Sets) || replicasOf(z.Sets) > z.Current.Spec.Replicas+surge
}

// drainStep is the pool's maxUnavailable, and at least 1.
func (p *pool) drainStep(leaving []*zone) int32 {
	var replicas int32
	for _, z := range slices.Concat(p.wanted, leaving) {
		replicas += z.Desired.Spec.Replicas
	}
	if p.spec != nil {
		return max(scaled(p.spec.MaxUnavailable, replicas, false), 1)
	}
	step := int32(1)
	for _, z := range leaving {
		if recorded := z.Current.Annotations[unavailableAnnotation]; recorded != "" {
			step = max(step, scaled(intstr.Parse(recorded), replicas, false))
		} else if share := machines.Pace(z.Current.Spec.Strategy).MaxUnavailable; share != nil {
			// The pool was not staged while it ran. A zone's share is within its bound.
			step = max(step, scaled(*share, z.Current.Spec.Replicas, false))
		}
	}
	return step
}

// replacementsServe reports whether the wanted deployments are as they should be, with
// all machines that they are to have. The autoscaler may add some after each drain.
func (g Goal) replacementsServe(decision Decision, live *machines.Objects) bool {
	var written []*machinev1alpha1.MachineDeployment
	for _, change := range decision.Wanted {
		if change.Current == nil || change.Rolls() || change.Current.Spec.Replicas != change.Desired.Spec.Replicas {
			return false
		}
		written = append(written, change.Current)
	}
	status, err := g.wantedProgress(decision, written, live)
	return err == nil && status.Pending == ""
}
