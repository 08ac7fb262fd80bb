package seedset

import (
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
)

// action is what a step writes.
type action int

const (
	nothing action = iota
	createShoot
	retryShoot
	deleteShoot
	createManagedSeed
	deleteManagedSeed
)

// step is one pass's work on one replica. The zero step is none.
type step struct {
	action action
	// reason goes to status.pendingReplica, and event with text to the event.
	reason      seedmanagementv1alpha1.PendingReplicaReason
	event, text string
}

const (
	reconciling     = seedmanagementv1alpha1.ShootReconcilingReason
	reconcileFailed = seedmanagementv1alpha1.ShootReconcileFailedReason
	deleting        = seedmanagementv1alpha1.ShootDeletingReason
	deleteFailed    = seedmanagementv1alpha1.ShootDeleteFailedReason
	preparing       = seedmanagementv1alpha1.ManagedSeedPreparingReason
	deregistering   = seedmanagementv1alpha1.ManagedSeedDeletingReason
	seedNotReady    = seedmanagementv1alpha1.SeedNotReadyReason
	shootNotHealthy = seedmanagementv1alpha1.ShootNotHealthyReason
)

var (
	none = step{}

	addShoot          = step{createShoot, reconciling, "CreatingShoot", "creating its Shoot"}
	retryReconcile    = step{retryShoot, reconciling, "RetryingShootReconciliation", "retrying the failed reconciliation of its Shoot"}
	giveUpReconcile   = step{nothing, reconcileFailed, "NotRetryingShootReconciliation", "its Shoot keeps failing; fix the cause, and retry it by hand"}
	awaitReconciled   = step{nothing, reconciling, "WaitingForShootReconciled", "its Shoot is being reconciled"}
	addManagedSeed    = step{createManagedSeed, preparing, "CreatingManagedSeed", "creating its ManagedSeed"}
	awaitRegistered   = step{nothing, preparing, "WaitingForManagedSeedRegistered", "its ManagedSeed is not registered yet"}
	awaitSeed         = step{nothing, seedNotReady, "WaitingForSeedReady", "its Seed is not ready"}
	awaitHealth       = step{nothing, shootNotHealthy, "WaitingForShootHealthy", "its Shoot is not healthy"}
	removeManagedSeed = step{deleteManagedSeed, deregistering, "DeletingManagedSeed", "deleting its ManagedSeed"}
	awaitDeregistered = step{nothing, deregistering, "WaitingForManagedSeedDeleted", "its ManagedSeed is being deleted"}
	removeShoot       = step{deleteShoot, deleting, "DeletingShoot", "deleting its Shoot"}
	retryDelete       = step{retryShoot, deleting, "RetryingShootDeletion", "retrying the failed deletion of its Shoot"}
	giveUpDelete      = step{nothing, deleteFailed, "NotRetryingShootDeletion", "the deletion of its Shoot keeps failing; fix the cause, and retry it by hand"}
	awaitDeleted      = step{nothing, deleting, "WaitingForShootDeleted", "its Shoot is being deleted"}
)

// stages says what a replica needs next. Where it says none while scaling in, the
// replica does not hold the scale-in up.
var stages = map[stage]struct{ normally, scalingIn, outOfRetries step }{
	shootReconcileFailed:  {retryReconcile, none, giveUpReconcile},
	shootDeleteFailed:     {retryDelete, retryDelete, giveUpDelete},
	shootReconciling:      {awaitReconciled, none, none},
	shootDeleting:         {awaitDeleted, awaitDeleted, none},
	shootReconciled:       {addManagedSeed, removeShoot, none},
	managedSeedPreparing:  {awaitRegistered, none, none},
	managedSeedDeleting:   {awaitDeregistered, awaitDeregistered, none},
	managedSeedRegistered: {awaitSeed, none, none}, // then awaitHealth, then none
}

// operationOf says whose retries a pending reason counts.
var operationOf = map[seedmanagementv1alpha1.PendingReplicaReason]gardencorev1beta1.LastOperationType{
	reconciling: gardencorev1beta1.LastOperationTypeReconcile, reconcileFailed: gardencorev1beta1.LastOperationTypeReconcile,
	deleting: gardencorev1beta1.LastOperationTypeDelete, deleteFailed: gardencorev1beta1.LastOperationTypeDelete,
}
