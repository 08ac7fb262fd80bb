// Package helper has the small functions that a hand-written delegate needs:
// sharing a pool out over zones, hashing it, and turning its settings into those
// of a [delegate.MachineDeployment].
//
// A changed name or hash replaces every node of a pool. [WorkerPoolHash] and the
// Distribute functions therefore give exactly Gardener's results, so that a
// provider can switch in a live landscape.
//
// Package helper/pools puts these functions together into a whole delegate.
package helper
