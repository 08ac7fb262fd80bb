package rollout

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// This file handles a zone that gives a part of its share to another, as when a zone is
// added. That replaces nodes, so a pause holds it back, and a staged pool takes it in steps.

// shrinksAnnotation, on a deployment, says that it has yet to give up machines to another zone.
const shrinksAnnotation = prefix + "shrinks"

// keepShares leaves those zones at their size, and returns them.
func (p *pool) keepShares() (shrinking []*zone) {
	anotherGrows := slices.ContainsFunc(p.wanted, func(z *zone) bool {
		return z.Current == nil || z.Desired.Spec.Replicas > z.Current.Spec.Replicas
	})
	for _, z := range kube.Filter(p.wanted, func(z *zone) bool { return z.Current != nil }) {
		surplus := z.Current.Spec.Replicas - z.Desired.Spec.Replicas
		if surplus <= 0 || !anotherGrows && z.Current.Annotations[shrinksAnnotation] == "" {
			delete(z.Desired.Annotations, shrinksAnnotation)
			continue
		}
		metav1.SetMetaDataAnnotation(&z.Desired.ObjectMeta, shrinksAnnotation, "true")
		z.Desired.Spec.Replicas, z.Surplus, z.Controlled = z.Current.Spec.Replicas, surplus, true
		z.Why = "it gives up machines once the other zones have theirs"
		shrinking = append(shrinking, z)
	}
	return shrinking
}

// shrink takes the next step, as far as other machines serve in the place of those that go.
func (p *pool) shrink(shrinking []*zone, mayStep bool) {
	var spare int32
	for _, z := range p.wanted {
		spare += z.Surplus - z.missing()
		mayStep = mayStep && z.Current != nil && z.terminating() == 0
	}
	step := min(spare, p.drainStep(nil))
	mayStep = mayStep && !slices.ContainsFunc(slices.Concat(shrinking, p.removed), (*zone).shrinking)
	for _, z := range shrinking {
		// A replica that has no VM, as in a zone without capacity, is given up at no cost.
		free := max(z.Desired.Spec.Replicas-int32(len(kube.Filter(z.Machines, machines.HasVM))), 0)
		if going := min(max(step, free), z.Surplus); mayStep && going > 0 {
			step -= going
			z.Desired.Spec.Replicas, z.Why = z.Desired.Spec.Replicas-going, "other zones have taken over its share"
		}
		if z.Held == "" {
			z.Held = fmt.Sprintf("staged: it has %s to give up to other zones", prose.Count(z.Surplus, "machine"))
		}
	}
}
