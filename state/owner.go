package state

import (
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

// Owner says who snapshots and releases a Worker's machine objects.
type Owner int

const (
	// OwnerAuto decides for each Worker, from its Cluster.
	OwnerAuto Owner = iota
	// OwnerGardenlet leaves both to gardenlet, which also starts MCM. Nothing
	// writes status.state, and Migrate runs the hooks and annotates the machine objects.
	OwnerGardenlet
	// OwnerExtension does both in the extension, which also starts MCM when it
	// needs it.
	OwnerExtension
)

// Resolve turns OwnerAuto into OwnerGardenlet if the Cluster's Seed or Shoot
// reports a Gardener version, and into OwnerExtension otherwise.
func (o Owner) Resolve(cluster *delegate.Cluster) Owner {
	switch {
	case o != OwnerAuto:
		return o
	case shoot.GardenerVersion(cluster) != "":
		return OwnerGardenlet
	default:
		return OwnerExtension
	}
}
