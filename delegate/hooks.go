package delegate

import "context"

// PreReconcileHook prepares what machines depend on, such as a placement group.
type PreReconcileHook interface {
	// PreReconcileHook is the first step of Reconcile, also of the one that ends
	// a Restore. If the delegate has no [PreRestoreHook], it stands in for that
	// too. It may change cloud resources and status.providerStatus. If it fails,
	// the operation ends before it touches another machine object.
	PreReconcileHook(context.Context) error
}

// PostReconcileHook removes what machines no longer depend on.
type PostReconcileHook interface {
	// PostReconcileHook is the last step of a Reconcile that has succeeded so
	// far. It may change cloud resources and status.providerStatus. If it
	// fails, the machines stay as reconciled and Reconcile is retried.
	PostReconcileHook(context.Context) error
}

// PreDeleteHook prepares the deletion of all machines.
type PreDeleteHook interface {
	// PreDeleteHook is the first step of Delete. It may change cloud resources
	// and status.providerStatus. If it fails, nothing is deleted. Neither
	// delete hook runs for a Worker whose VMs keep running in another seed.
	PreDeleteHook(context.Context) error
}

// PostDeleteHook removes what the provider created for the machines.
type PostDeleteHook interface {
	// PostDeleteHook is the last step of Delete, when every VM is gone. It may
	// delete cloud resources. If it fails, the Worker stays and Delete is
	// retried.
	PostDeleteHook(context.Context) error
}

// PreRestoreHook rebuilds status.providerStatus, which a gardenlet's move loses.
type PreRestoreHook interface {
	// PreRestoreHook runs in Restore before the deployments are generated. It
	// must recover every input of their names and hashes, or the nodes roll on
	// arrival. A retry skips it once the replay is done. It may change
	// status.providerStatus. If it fails, no machine object is written.
	PreRestoreHook(context.Context) error
}

// PreMigrateHook prepares a Worker's move out of its seed.
type PreMigrateHook interface {
	// PreMigrateHook is the first step of Migrate. It must leave the VMs,
	// the machine objects and status.state alone. If it fails, nothing is
	// stopped or released. A retry skips it once the snapshot is sealed.
	PreMigrateHook(context.Context) error
}

// PostMigrateHook removes what the provider keeps in the seed that is left.
type PostMigrateHook interface {
	// PostMigrateHook is the last step of Migrate. It may delete the provider's
	// own objects in the seed. It must leave the cloud, status.state, the machine
	// objects, their classes and those classes' secrets alone: a gardenlet has yet
	// to save them. If it fails, what Migrate did stays, and Migrate is retried.
	PostMigrateHook(context.Context) error
}

// ForceDeleteHook removes what the provider keeps in the seed.
type ForceDeleteHook interface {
	// ForceDeleteHook is the first step of ForceDelete. It may delete the
	// provider's own objects in the seed. The cloud may be out of reach, and the
	// VMs may have moved on, so it must leave the cloud alone, and the machine
	// objects too: MCM may still be running. If it fails, nothing is released and
	// the Worker stays.
	ForceDeleteHook(context.Context) error
}

// PreviewHook lets Plan foresee what [PreReconcileHook] changes. Plan cannot run
// that hook, so without a preview it does not know whether the hook's result
// would change a name or a hash, and reports no deployment as unchanged.
type PreviewHook interface {
	// PreviewHook takes PreReconcileHook's place in Plan. It may read the cloud
	// and the seed, and must write to neither. It leaves in the delegate, or in
	// its copy of the Worker, what GenerateMachineDeployments would find after
	// the real hook. If the deployments do not depend on that hook, it only
	// returns nil. If it cannot tell, it returns [errors.ErrUnsupported]. Any
	// other error ends Plan.
	PreviewHook(context.Context) error
}
