package rollout

import (
	"cmp"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
)

// takeTurns lets one zone of a staged pool roll, and holds the others back.
func (p *pool) takeTurns() {
	var waiting, others []*zone
	for _, z := range p.wanted {
		metav1.SetMetaDataAnnotation(&z.Desired.ObjectMeta, unavailableAnnotation, p.spec.MaxUnavailable.String())
		z.Controlled = true
		if z.unfinished() && !machines.Manual(z.Desired.Spec.Strategy) {
			waiting = append(waiting, z)
		} else {
			z.release()
			others = append(others, z)
		}
	}
	if len(waiting) == 0 {
		return
	}
	// A zone that lacks machines goes early, because the roll may be what fixes it.
	turn := cmp.Or(first(waiting, (*zone).hasTurn), first(waiting, (*zone).halfway),
		first(waiting, func(z *zone) bool { return z.missing() > 0 }), first(waiting, func(z *zone) bool { return z.Surplus == 0 }), waiting[0])
	why := "staged: it is the turn of " + turn.Desired.Name
	if obstacle := p.obstacleTo(turn, others); obstacle != "" {
		turn, why = nil, "staged: "+obstacle
	}
	for _, z := range waiting {
		if z != turn {
			z.hold(ByTurn, why)
		}
	}
	if turn != nil {
		turn.release()
		p.applyPoolLimits(turn)
	}
}

func first(zones []*zone, matches func(*zone) bool) *zone {
	if i := slices.IndexFunc(zones, matches); i >= 0 {
		return zones[i]
	}
	return nil
}

// hasTurn reports whether MCM is already free to roll the zone, or is in the middle of an earlier roll.
func (z *zone) hasTurn() bool {
	if z.Current == nil || HeldBy(z.Current) != "" {
		return false
	}
	return RollCause(z.Current.Spec.Template, z.Desired.Spec.Template) == "" || Unfinished(&machines.Group{Deployment: z.Current, Sets: z.Sets, Machines: z.Machines})
}

// uncounted is the number of Machines that are being drained and have no set, as after a move.
// MCM would use their share of the surge again.
func (z *zone) uncounted() int32 {
	return int32(len(kube.Filter(z.Machines, func(m *machinev1alpha1.Machine) bool {
		return m.DeletionTimestamp != nil && machines.Owner(m, "MachineSet") == ""
	})))
}

// fullWhileHeld reports whether the zone has all its replicas, or MCM would add the missing ones
// to the new set of the paused deployment. It does so only if that set has replicas already.
func (z *zone) fullWhileHeld() bool {
	return replicasOf(z.Sets) >= z.Desired.Spec.Replicas ||
		z.Desired.Spec.Strategy.RollingUpdate != nil && slices.ContainsFunc(z.activeSets(), func(set *machinev1alpha1.MachineSet) bool { return !z.outdated(set) })
}

// obstacleTo says why a zone may not roll, or returns "". That stops a bad image at the
// first zone that gets it.
func (p *pool) obstacleTo(turn *zone, updated []*zone) string {
	if turn.uncounted() > 0 && turn.fullWhileHeld() {
		return fmt.Sprintf("%s has %s terminating", turn.Desired.Name, prose.Count(turn.uncounted(), "machine"))
	}
	if turn.hasTurn() {
		return ""
	}
	if turn.Surplus > 0 && turn.missing() == 0 && !turn.halfway() {
		return fmt.Sprintf("%s has %s to give up first", turn.Desired.Name, prose.Count(turn.Surplus, "machine"))
	}
	// After a move, MCM would take the Machines that it has not looked at yet for broken ones, and delete those first.
	if replicasOf(turn.Sets) >= turn.Desired.Spec.Replicas && slices.ContainsFunc(turn.Machines, func(m *machinev1alpha1.Machine) bool {
		return m.Spec.ProviderID != "" && m.Status.CurrentStatus.Phase == ""
	}) {
		return "machine-controller-manager has not seen all machines of " + turn.Desired.Name
	}
	if z := first(updated, func(z *zone) bool { return z.missing() > 0 }); z != nil {
		return fmt.Sprintf("%s has %s not available%s", z.Desired.Name, prose.Count(z.missing(), "machine"), preservedNote(z.Group, "stops the roll"))
	}
	if z := first(slices.Concat(p.wanted, p.removed), func(z *zone) bool { return z != turn && z.terminating() > 0 }); z != nil {
		return fmt.Sprintf("%s has %s terminating", z.Desired.Name, prose.Count(z.terminating(), "machine"))
	}
	return ""
}

// applyPoolLimits gives one zone the pool's surge and unavailability, less what other zones use of them.
func (p *pool) applyPoolLimits(turn *zone) {
	var replicas, extra, missing int32
	for _, z := range p.wanted {
		replicas += z.Desired.Spec.Replicas
	}
	for _, z := range kube.Filter(p.wanted, func(z *zone) bool { return z != turn }) {
		extra += max(replicasOf(z.Sets)-z.Desired.Spec.Replicas, 0)
		missing += z.missing()
	}
	surge, unavailable := scaled(p.spec.MaxSurge, replicas, true), scaled(p.spec.MaxUnavailable, replicas, false)
	// What others use never stops the roll: they may be waiting for this zone.
	surge = max(surge-extra, min(surge, 1))
	// A pool that allows no unavailability cannot roll without its surge.
	if unavailable > 0 && turn.Desired.Spec.Strategy.RollingUpdate != nil {
		surge = max(surge-turn.uncounted(), 0)
	}
	unavailable = max(unavailable-missing, 0)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	switch strategy := turn.Desired.Spec.Strategy; {
	case strategy.RollingUpdate != nil:
		strategy.RollingUpdate.MaxSurge, strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(surge)), new(intstr.FromInt32(unavailable))
	case strategy.InPlaceUpdate != nil:
		// Here each VM of surge replaces one, so a zone keeps its share unless it needs more to go on.
		share := scaled(*strategy.InPlaceUpdate.MaxSurge, turn.Desired.Spec.Replicas, true)
		if unavailable == 0 {
			share = max(share, 1)
		}
		strategy.InPlaceUpdate.MaxSurge, strategy.InPlaceUpdate.MaxUnavailable = new(intstr.FromInt32(min(share, surge))), new(intstr.FromInt32(unavailable))
	}
}

// scaled rounds as MCM does. A value that is no count or percentage counts as 0.
func scaled(step intstr.IntOrString, replicas int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&step, int(replicas), roundUp)
	return int32(min(max(n, 0), int(replicas)))
}
