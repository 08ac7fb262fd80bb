// Package component is the caller's side of the Worker protocol: the part that
// gardenlet plays in a Gardener landscape.
//
// A [Worker] turns a Shoot's pools into a Worker object, asks the extension for
// an operation, and waits for the answer. Each request has its wait:
//
//	Deploy, Restore    Wait, or WaitMachineDeployments
//	Migrate            WaitMigrate
//	Destroy            WaitCleanup
//
// Where there is no gardenlet, [Move] uses them to take a Worker from one seed to
// another, and can be run again until it is done. [Recover] does that from a backup,
// if the Worker's seed has died.
package component
