package migrate

import (
	"cmp"
	"context"
	"errors"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// ErrUnsaved means that a Machine with a VM is not in the snapshot. The next
// seed's MCM would delete that VM, so nothing more is released.
var ErrUnsaved = errors.New("machines are not saved")

// Result says what a migration did. After an error it says how far it got.
type Result struct {
	// Snapshot is what is handed over, as it was read back from the Worker.
	Snapshot *state.Snapshot
	// LeftOut lists the Machines that are released unsaved, because they have no VM.
	LeftOut []state.Omission
	// Resumed says that the snapshot was sealed before this call.
	Resumed bool
	// Released lists the objects that this call removed from the seed.
	Released []state.Object
}

// Option configures [Run] and [ReleaseUnsaved].
type Option func(*migration)

// WithTimeout bounds each wait. The default is five minutes.
func WithTimeout(timeout time.Duration) Option {
	return func(m *migration) { m.timeout = cmp.Or(timeout, m.timeout) }
}

type migration struct {
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	timeout time.Duration
	result  Result
}

func newMigration(c client.Client, worker *extensionsv1alpha1.Worker, opts []Option) *migration {
	m := &migration{client: c, worker: worker, timeout: wait.DefaultTimeout}
	for _, opt := range opts {
		opt(m)
	}
	return m
}

// Run migrates the Worker's machine objects out of the seed, and leaves MCM's
// Deployment at 0 replicas. c must be uncached. Run updates the given Worker's
// metadata and status as it writes them.
//
// If [Check] fails, Run returns that error before it stops MCM.
func Run(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, opts ...Option) (*Result, error) {
	m := newMigration(c, worker, opts)
	return &m.result, steps.Run(ctx, m.check, m.stopMCM, m.seal, m.release(m.verify))
}

// ReleaseUnsaved releases the Worker's machine objects without saving them, and
// leaves the VMs running. It serves a forced deletion, and a caller who has the
// snapshot elsewhere.
func ReleaseUnsaved(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, opts ...Option) (*Result, error) {
	m := newMigration(c, worker, opts)
	if worker == nil {
		return &m.result, workers.ErrNil
	}
	anyway := func(context.Context, []*machinev1alpha1.Machine) error { return nil }
	return &m.result, steps.Run(ctx, m.stopMCM, m.release(anyway))
}

func (m *migration) check(ctx context.Context) error {
	_, err := Check(ctx, m.client, m.worker)
	return err
}

// stopMCM holds invariant 3.
func (m *migration) stopMCM(ctx context.Context) error {
	return mcm.Stop(ctx, m.client, m.worker.Namespace, m.timeout)
}
