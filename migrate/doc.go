// Package migrate takes a Worker's machine objects out of a seed while its VMs keep running.
//
// [Run] stops machine-controller-manager (MCM), stores a sealed snapshot in
// Worker.status.state, and then releases the objects: it deletes them without
// MCM's finalizers, so that nothing reaches the cloud. Package restore replays
// that snapshot in the next seed. [Check] is Run's dry run.
//
// Run may be cut off at any call, and run again. These invariants make that safe:
//
//  1. Before each release, the stored snapshot is read back, and must hold every
//     Machine that has a VM.
//  2. Once a Machine has been released, the snapshot is never overwritten.
//  3. MCM's pods are gone while objects are released.
//  8. Classes go first, so that MCM cannot delete a VM if somebody starts it. //
//
// Use this package only where the extension owns the machine state. A gardenlet
// does all this itself, and would find nothing left to save.
package migrate
