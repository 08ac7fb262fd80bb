package pools

import (
	"fmt"
	"math"
	"sort"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
)

// share gives each zone of one pool its sizes and its pace. The zones are in the order of their slots.
func (s settings) share(zones []*group) error {
	pool := zones[0].pool
	for i, g := range zones {
		index, count := s.shareOf(i, len(zones))
		g.deployment.Minimum = helper.DistributeOverZones(index, pool.Minimum, count)
		g.deployment.Maximum = helper.DistributeOverZones(index, pool.Maximum, count)
		if own := pool.MachineControllerManagerSettings; own != nil {
			g.deployment.AutoPreserveFailedMachineMax = helper.DistributeOverZones(index, ptr.Deref(own.AutoPreserveFailedMachineMax, 0), count)
		}
	}
	if err := s.applyOwnSizes(zones); err != nil {
		return err
	}
	for i, g := range zones {
		index, count := s.shareOf(i, len(zones))
		g.deployment.Strategy = s.strategy(pool, index, count, g.deployment.Minimum)
	}
	return nil
}

func (s settings) shareOf(i, zones int) (index, count int32) {
	if s.unsplit {
		return 0, 1
	}
	return int32(i), int32(zones)
}

// applyOwnSizes handles a pool in which the provider has set a zone's minimum or maximum.
func (s settings) applyOwnSizes(zones []*group) error {
	hasOwn := false
	for _, g := range zones {
		hasOwn = hasOwn || g.minimum != nil || g.maximum != nil
		if least := ptr.Deref(g.minimum, 0); least < 0 || ptr.Deref(g.maximum, least) < least {
			return fmt.Errorf("zone %q has the minimum %d and the maximum %d: neither may be negative, nor the minimum above the maximum",
				g.zone, least, ptr.Deref(g.maximum, g.deployment.Maximum))
		}
	}
	switch {
	case !hasOwn:
		return nil
	case !s.unsplit:
		return fitSizes(zones)
	}
	for i := range zones { // Each zone counts as a whole pool.
		if err := fitSizes(zones[i : i+1]); err != nil {
			return err
		}
	}
	return nil
}

// fitSizes shares what the zones' own sizes leave of the pool's among the other zones.
func fitSizes(zones []*group) error {
	pool, limits := zones[0].pool, make([]limit, len(zones))
	for i, g := range zones {
		limits[i] = limit{ptr.Deref(g.maximum, ptr.Deref(g.minimum, 0)), ptr.Deref(g.maximum, math.MaxInt32)}
	}
	maxima, sum := spread(pool.Maximum, limits)
	if sum > int64(pool.Maximum) {
		return fmt.Errorf("the zones' own sizes allow %d machines, and the pool's maximum is %d: lower them, or raise that", sum, pool.Maximum)
	}
	for i, g := range zones {
		limits[i] = limit{ptr.Deref(g.minimum, 0), ptr.Deref(g.minimum, maxima[i])}
	}
	minima, sum := spread(pool.Minimum, limits)
	if sum < int64(pool.Minimum) {
		return fmt.Errorf("the zones' own sizes ensure %d machines, and the pool's minimum is %d: raise them, or lower that", sum, pool.Minimum)
	}
	for i, g := range zones {
		g.deployment.Minimum, g.deployment.Maximum = minima[i], maxima[i]
	}
	return nil
}

type limit struct{ least, most int32 }

// spread shares total as evenly as the limits allow. The first zones get the larger shares.
// The sum differs from total only if the limits rule that out.
func spread(total int32, limits []limit) (shares []int32, sum int64) {
	shares = make([]int32, len(limits))
	fill := func(level int) (sum int64) {
		for i, l := range limits {
			shares[i] = min(max(int32(level), l.least), l.most)
			sum += int64(shares[i])
		}
		return sum
	}
	level := sort.Search(int(total), func(level int) bool { return fill(level+1) > int64(total) })
	sum = fill(level)
	for i, l := range limits {
		if sum < int64(total) && int(shares[i]) == level && shares[i] < l.most {
			shares[i]++
			sum++
		}
	}
	return shares, sum
}

func (s settings) strategy(pool extensionsv1alpha1.WorkerPool, index, count, minimum int32) machinev1alpha1.MachineDeploymentStrategy {
	if s.unsplitSurge {
		index, count = 0, 1
	}
	strategy := helper.Strategy(pool, index, count)
	if s.exactSurge || helper.UpdatesInPlace(pool) {
		return strategy // in an update in place, a surge replaces a VM
	}
	// MCM rounds the unavailability down, and reads 0 and 0 as "drain first". That
	// is not what a pool with a surge has asked for.
	pace := machines.Pace(strategy)
	if !none(&pool.MaxSurge, 100) && none(pace.MaxSurge, 100) && none(pace.MaxUnavailable, minimum) {
		*pace.MaxSurge = intstr.FromInt32(1)
	}
	return strategy
}

func none(v *intstr.IntOrString, of int32) bool {
	n, err := intstr.GetScaledValueFromIntOrPercent(v, int(of), false)
	return err == nil && n == 0
}
