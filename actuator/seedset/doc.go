// Package seedset keeps a ManagedSeedSet at its size, one replica at a time.
//
// Replica N of a set is a Shoot, a ManagedSeed and a Seed, all named <set>-N. The
// set creates the Shoot, then the ManagedSeed that registers it as a Seed, and
// waits until all three are healthy before it turns to the next. It scales in by
// the same steps backwards, and never touches a replica that is protected or has
// Shoots on it.
//
// Each [Actuator.Reconcile] takes one step. [Add] puts a controller on a manager
// for the garden cluster, which takes the next as soon as a replica has moved.
//
// A changed template applies to new replicas only.
package seedset
