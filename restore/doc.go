// Package restore rebuilds a Worker's machine objects from its snapshot, so that
// the machine-controller-manager (MCM) of a new seed takes the VMs over.
//
// MCM deletes every VM for which it finds no Machine, and fills every MachineSet
// that is short. [Run] therefore keeps to these invariants, wherever it is cut
// off and however often it is repeated:
//
//  3. MCM's pods are gone during the replay. It starts only after the marker, an
//     annotation that says that every saved Machine was read back.
//  4. Machines are created first, then MachineSets, then classes and
//     MachineDeployments. An MCM that starts too early finds nothing to fill,
//     and no class through which to delete VMs as orphans.
//  5. The replay happens once. A retry that finds the marker skips it.
//  6. Missing state is not taken for empty state.
//  7. A snapshot that is older than one that the Worker has had is refused.
//  9. MCM is started by compare-and-swap, so a stale process cannot start it.
//  10. If the delegate lists its VMs, each has a Machine before a class is written,
//     unless an operator has given it up.
//
// Package migrate has the others.
package restore
