// Package controller connects an actuator to Gardener's Worker protocol.
//
// [Add] puts two controllers on a controller-runtime manager:
//
//   - "worker" runs the operation that a Worker's annotation or deletion asks
//     for, and reports it in the Worker's status;
//   - "worker-state" keeps status.state current where the extension owns the
//     machine state.
//
// An operation spends most of its time waiting for machines. It holds one of the
// few working slots only while it works, so a seed full of slow rolls does not
// delay the next Worker. A newer request cancels the operation that is running.
package controller
