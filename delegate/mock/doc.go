// Package mock holds go.uber.org/mock doubles for package delegate.
//
// [MockWorkerDelegate] has the three required methods, so the actuator calls no
// hook on it. [MockHookedDelegate] has eight hooks as well, and will gain no
// more, because a test would meet a call that it does not expect.
// [MockListingDelegate] has the three methods and ListVMs. [MockFactory] hands out any of them.
package mock

import "github.com/workerkit/workerkit/delegate"

//go:generate mockgen -package mock -write_package_comment=false -destination delegate.go github.com/workerkit/workerkit/delegate Factory,WorkerDelegate
//go:generate mockgen -package mock -write_package_comment=false -destination hooked.go -source doc.go -mock_names hookedDelegate=MockHookedDelegate,listingDelegate=MockListingDelegate

type hookedDelegate interface {
	delegate.WorkerDelegate
	delegate.PreReconcileHook
	delegate.PostReconcileHook
	delegate.PreDeleteHook
	delegate.PostDeleteHook
	delegate.PreRestoreHook
	delegate.PreMigrateHook
	delegate.PostMigrateHook
	delegate.ForceDeleteHook
}

type listingDelegate interface {
	delegate.WorkerDelegate
	delegate.VMLister
}

var (
	_ hookedDelegate  = (*MockHookedDelegate)(nil)
	_ listingDelegate = (*MockListingDelegate)(nil)
)
