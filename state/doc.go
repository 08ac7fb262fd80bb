// Package state is the snapshot from which a Worker's machine objects can be
// rebuilt in another seed.
//
// [Capture] reads a [Snapshot] from a cluster. [Encode] turns it into the value
// of Worker.status.state, in the wrapped format that Gardener reads too.
// [Decode] reads that format and all that Gardener has ever written. It never
// takes what it cannot read for an empty state, because an empty state makes
// the destination's machine-controller-manager (MCM) delete every VM as an
// orphan.
//
// # Ownership
//
// Under a gardenlet, the gardenlet takes the snapshot, and the extension must
// write none. Without one, the extension does: its [Actuator] keeps
// status.state current, and package migrate stores the last snapshot with a
// seal. [Owner] tells the two set-ups apart.
package state
