// Package mock holds go.uber.org/mock doubles for package delegate.
//
// [MockWorkerDelegate] has the three required methods, so the actuator calls no
// hook on it. [MockHookedDelegate] has eight hooks as well, and will gain no
// more, because a test would meet a call that it does not expect. [MockFactory]
// hands out either.
package mock

import "github.com/workerkit/workerkit/delegate"

//go:generate mockgen -package mock -write_package_comment=false -destination delegate.go github.com/workerkit/workerkit/delegate Factory,WorkerDelegate
//go:generate mockgen -package mock -write_package_comment=false -destination hooked.go -source doc.go -mock_names hookedDelegate=MockHookedDelegate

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

var _ hookedDelegate = (*MockHookedDelegate)(nil)
