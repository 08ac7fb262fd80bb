// Package delegate is the contract between a cloud provider and workerkit.
//
// The provider says what a machine looks like in its cloud, and the SDK does
// everything else. It does so through three types:
//
//   - a [Factory], which the actuator calls at the start of every operation;
//   - the [WorkerDelegate] that the factory returns for one Worker;
//   - the [MachineDeployments] that the delegate wants to exist.
//
// Most providers need not implement these by hand: package helper/pools builds
// a delegate from one function.
//
// # Hooks
//
// A delegate may also implement any of the one-method hook interfaces, such as
// [PreReconcileHook]. The actuator finds them by type assertion, so a misspelt
// method is never called. Let the compiler catch that:
//
//	var _ delegate.PreReconcileHook = (*myDelegate)(nil)
//
// [VMLister] is found in the same way. It lets a Shoot survive the loss of its seed.
//
// A failed operation is retried, unless its Shoot has failed too, so each method
// and hook must be safe to call again.
//
// # Errors
//
// An error from any method ends the operation and reaches the Worker's status.
// [WithCodes] attaches Gardener's error codes to it, and [RetryAfter] says when
// to try again. Both survive wrapping.
package delegate
