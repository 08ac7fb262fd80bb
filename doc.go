// Package workerkit is an SDK for the Worker controller of a Gardener provider
// extension. The provider says what a machine looks like in its cloud. The SDK
// keeps the objects of machine-controller-manager (MCM) in step with the Worker,
// and carries them from one seed cluster to another without touching a VM.
//
// This package has no code. A provider starts with the first four of these:
//
//	helper/pools           a whole delegate from one function
//	actuator               the generic actuator, which the provider embeds
//	actuator/controller    connects it to a controller-runtime manager
//	actuator/actuatortest  the conformance suite, and a seed, MCM and cloud in memory
//
//	actuator/cli           a whole main, and the commands for operators
//	actuator/health        the Worker's health condition, and the heartbeat
//	actuator/sidecar       the webhook that adds the provider's driver to MCM
//
//	delegate               the contract, for a delegate written by hand
//	delegate/mock          mocks of that contract
//	helper                 zones, hashes, strategies, images and user data
//
//	state                  the snapshot of a Worker's machines
//	migrate                saves the final snapshot, and removes the objects from the seed
//	restore                rebuilds the objects from a snapshot
//	actuator/component     the caller's side: deploy, wait, Move and Recover
//
//	actuator/seedset       keeps a ManagedSeedSet at its size
//
// Imports point one way:
//
//	actuator/* → actuator → restore, migrate → state → helper → delegate
package workerkit
