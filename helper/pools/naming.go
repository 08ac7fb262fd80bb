package pools

import (
	"fmt"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// Naming is a scheme for the names of deployments and classes. A class secret is
// named like its class. A pool without zones is named as by [OnePerPool], except
// under [AlwaysZoneIndex].
type Naming int

// The schemes that Gardener's providers use. ID is the Shoot's technical ID.
const (
	// ZoneIndex gives ID-pool-z1 and ID-pool-z1-hash, as on AWS, GCP and OpenStack.
	// A zone keeps its number if the pool's zones are reordered, or one is removed.
	ZoneIndex Naming = iota
	// ZoneName gives ID-pool-zone and ID-pool-zone-hash, as on Alicloud and Hetzner.
	ZoneName
	// ZoneLast gives ID-pool-zZONE and ID-pool-hash-zZONE, as on Azure with zones.
	ZoneLast
	// OnePerPool gives ID-pool and ID-pool-hash, whatever zones the pool has, as
	// on Azure without zones and on metal-stack.
	OnePerPool
	// AlwaysZoneIndex is [ZoneIndex], and also gives ID-pool-z1 to a pool without
	// zones, as Gardener's provider-local does.
	AlwaysZoneIndex
)

// numbersZones reports whether a name holds a zone's slot.
func (n Naming) numbersZones() bool {
	return n == ZoneIndex || n == AlwaysZoneIndex
}

// zones returns the zones that get a deployment. "" stands for the whole pool.
func (n Naming) zones(pool extensionsv1alpha1.WorkerPool) []string {
	if n == OnePerPool || len(pool.Zones) == 0 {
		return []string{""}
	}
	return pool.Zones
}

func (n Naming) names(pool, zone string, slot int32, hash string) (deployment, class string) {
	switch {
	case zone == "" && n != AlwaysZoneIndex:
		deployment = pool
	case n == ZoneLast:
		return pool + "-z" + zone, pool + "-" + hash + "-z" + zone
	case n == ZoneName:
		deployment = pool + "-" + zone
	default:
		deployment = fmt.Sprintf("%s-z%d", pool, slot+1)
	}
	return deployment, deployment + "-" + hash
}

// hasZone reports whether a class is named after a zone, under a scheme that does that.
func (n Naming) hasZone(class, pool, zone string) bool {
	_, pattern := n.names(pool, zone, 0, "*")
	before, after, _ := strings.Cut(pattern, "*")
	rest, hasPrefix := strings.CutPrefix(class, before)
	hash, hasSuffix := strings.CutSuffix(rest, after)
	return hasPrefix && hasSuffix && !strings.Contains(hash, "-")
}
