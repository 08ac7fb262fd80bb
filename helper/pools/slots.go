package pools

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// A zone's slot is its place in the pool when it was added. The slot numbers its
// deployment, and orders the shares of the pool's sizes. The classes remember it.

// slotLabel is on a class whose name has no slot.
const slotLabel = "workerkit.github.io/slot"

// assignSlots gives each zone of one pool its slot. The zones are in the pool's order.
func (d *poolsDelegate) assignSlots(zones []*group, classes []*machinev1alpha1.MachineClass) {
	if zones[0].zone == "" {
		return
	}
	recorded := d.recordedSlots(zones, classes)
	unplaced, taken := slices.Clone(zones), map[int32]bool{}
	place := func(g *group, slot int32) {
		g.slot, taken[slot] = slot, true
		unplaced = slices.DeleteFunc(unplaced, func(other *group) bool { return other == g })
	}
	for _, matches := range d.zoneMatchers() {
		for _, slot := range slices.Sorted(maps.Keys(recorded)) {
			if found := kube.Filter(unplaced, func(g *group) bool { return matches(g, recorded[slot]) }); len(found) == 1 && !taken[slot] {
				place(found[0], slot)
			}
		}
	}
	// A removed zone keeps its slot for as long as it has a class.
	namesAgree := len(unplaced) < len(zones)
	for slot, class := range recorded {
		taken[slot] = taken[slot] || !d.naming.numbersZones() || d.isInOtherZone(class, namesAgree)
	}
	for position, g := range zones {
		if slices.Contains(unplaced, g) && !taken[int32(position)] {
			place(g, int32(position))
		}
	}
	for slot := int32(0); len(unplaced) > 0; slot++ {
		if !taken[slot] {
			place(unplaced[0], slot)
		}
	}
}

// zoneMatchers tell that a class is of a zone. The most reliable one comes first.
func (d *poolsDelegate) zoneMatchers() []func(*group, *machinev1alpha1.MachineClass) bool {
	if !d.naming.numbersZones() {
		return []func(*group, *machinev1alpha1.MachineClass) bool{func(g *group, class *machinev1alpha1.MachineClass) bool {
			return d.naming.hasZone(class.Name, d.poolPrefix(g.pool), g.zone)
		}}
	}
	return []func(*group, *machinev1alpha1.MachineClass) bool{
		func(g *group, class *machinev1alpha1.MachineClass) bool {
			zone := machines.ZoneOf(class.NodeTemplate)
			return zone != "" && (zone == g.zone || zone == g.class.NodeTemplate.Zone)
		},
		func(g *group, class *machinev1alpha1.MachineClass) bool {
			return machines.IsZone(machines.ZoneOf(class.NodeTemplate), g.zone)
		},
		func(g *group, class *machinev1alpha1.MachineClass) bool {
			return machines.ZoneOf(class.NodeTemplate) == "" && jsonx.Equal(class.ProviderSpec.Raw, g.class.ProviderSpec.Raw)
		},
	}
}

// isInOtherZone reports whether a class that matches none of its pool's zones is of a removed
// one. Otherwise an earlier delegate may only have had another name for the same zone.
func (d *poolsDelegate) isInOtherZone(class *machinev1alpha1.MachineClass, namesAgree bool) bool {
	zone := machines.ZoneOf(class.NodeTemplate)
	if zone == "" {
		return false
	}
	return namesAgree || slices.ContainsFunc(d.offeredZones(), func(z gardencorev1beta1.AvailabilityZone) bool { return machines.IsZone(zone, z.Name) }) ||
		strings.Contains(string(class.ProviderSpec.Raw), strconv.Quote(zone))
}

func (d *poolsDelegate) offeredZones() []gardencorev1beta1.AvailabilityZone {
	if d.cluster == nil || d.cluster.CloudProfile == nil {
		return nil
	}
	for _, region := range d.cluster.CloudProfile.Spec.Regions {
		if region.Name == d.worker.Spec.Region {
			return region.Zones
		}
	}
	return nil
}

// recordedSlots returns the newest class of each slot. Under a scheme that names zones, a
// removed zone's slot is free at once.
func (d *poolsDelegate) recordedSlots(zones []*group, classes []*machinev1alpha1.MachineClass) map[int32]*machinev1alpha1.MachineClass {
	prefix := d.poolPrefix(zones[0].pool)
	recorded := map[int32]*machinev1alpha1.MachineClass{}
	for _, class := range slices.SortedFunc(slices.Values(classes), oldestFirst) {
		if slot, numbered := slotInName(class.Name, prefix); numbered && d.naming.numbersZones() {
			recorded[slot] = class
		}
		slot, err := strconv.ParseUint(class.Labels[slotLabel], 10, 16)
		if err == nil && !d.naming.numbersZones() && slices.ContainsFunc(zones, func(g *group) bool { return d.naming.hasZone(class.Name, prefix, g.zone) }) {
			recorded[int32(slot)] = class
		}
	}
	return recorded
}

func oldestFirst(a, b *machinev1alpha1.MachineClass) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

var (
	numberedClass = regexp.MustCompile(`^-z([1-9]\d{0,3})-(.+)$`)
	// numberedAgain finds the class of a pool such as "a-z1", beside pool "a".
	numberedAgain = regexp.MustCompile(`(^|-)z\d+-`)
)

func slotInName(class, pool string) (slot int32, numbered bool) {
	rest, ofPool := strings.CutPrefix(class, pool)
	match := numberedClass.FindStringSubmatch(rest)
	if !ofPool || match == nil || numberedAgain.MatchString(match[2]) {
		return 0, false
	}
	number, _ := strconv.Atoi(match[1])
	return int32(number - 1), true
}
