package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/release"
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
	view    *lifecycle.View
	release release.Release
	// stoppedAt is the generation of MCM's Deployment when it was last found stopped.
	stoppedAt int64
}

func newMigration(c client.Client, worker *extensionsv1alpha1.Worker, opts []Option) *migration {
	m := &migration{client: c, worker: worker, timeout: wait.DefaultTimeout}
	for _, opt := range opts {
		opt(m)
	}
	m.release = release.Release{Client: c, Worker: worker, Timeout: m.timeout, StopMCM: m.stopMCM, Permit: m.verify}
	return m
}

// Run migrates the Worker's machine objects out of the seed, and leaves MCM's
// Deployment at 0 replicas, with an annotation that keeps others from starting it. c must be uncached. Run updates the given Worker's
// metadata and status as it writes them.
//
// If [Check] fails, Run returns that error before it stops MCM.
func Run(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, opts ...Option) (*Result, error) {
	m := newMigration(c, worker, opts)
	if worker == nil {
		return &m.result, workers.ErrNil
	}
	return m.finish(steps.Run(ctx, m.check, m.sealIfComplete, m.markReleasing, m.release.All))
}

// ReleaseUnsaved releases the Worker's machine objects without saving them, and
// leaves the VMs running. It is for a forced deletion, and for a caller who has the
// snapshot elsewhere. It refuses if the Worker was deleted and created again.
func ReleaseUnsaved(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, opts ...Option) (*Result, error) {
	m := newMigration(c, worker, opts)
	if worker == nil {
		return &m.result, workers.ErrNil
	}
	refuseSuccessor := func(ctx context.Context) error {
		live, err := workers.Find(ctx, c, client.ObjectKeyFromObject(worker))
		return cmp.Or(err, lifecycle.RefuseSuccessor(worker, live))
	}
	m.release.Permit = func(ctx context.Context, _ *machines.Objects) error { return refuseSuccessor(ctx) }
	m.release.StopMCM = func(ctx context.Context) error {
		_, err := mcm.Fence(ctx, c, worker.Namespace, "released-"+worker.ResourceVersion, m.timeout, refuseSuccessor)
		return err
	}
	return m.finish(m.release.All(ctx))
}

func (m *migration) finish(err error) (*Result, error) {
	for _, object := range m.release.Released {
		m.result.Released = append(m.result.Released, state.Object{Kind: kube.Kind(object), Name: object.GetName()})
	}
	return &m.result, err
}

func (m *migration) check(ctx context.Context) error {
	seen, err := observe(ctx, m.client, m.worker)
	if err != nil {
		return err
	}
	m.view, m.result.Resumed = seen.View, seen.captured == nil
	_, err = decide(seen)
	return err
}

// sealIfComplete takes the last snapshot, and releases the classes. From then on no MCM
// can create or delete a VM. If one was started before that, it seals again.
func (m *migration) sealIfComplete(ctx context.Context) error {
	if m.result.Resumed {
		return nil
	}
	if err := steps.Run(ctx, m.markRunning, m.stopMCM, m.seal, m.removeMarker); err != nil {
		return err
	}
	sealedAt := m.stoppedAt
	if err := steps.Run(ctx, m.release.Classes, m.stopMCM); err != nil || m.stoppedAt == sealedAt {
		return err
	}
	return m.seal(ctx)
}

func (m *migration) markRunning(ctx context.Context) error {
	return m.view.MarkRunning(ctx, m.client, lifecycle.Migrate)
}

func (m *migration) removeMarker(ctx context.Context) error {
	return m.view.RemoveMarker(ctx, m.client, lifecycle.Migrate)
}

func (m *migration) markReleasing(ctx context.Context) error {
	return m.view.MarkReleasing(ctx, m.client)
}

// stopMCM holds invariant 3.
func (m *migration) stopMCM(ctx context.Context) (err error) {
	m.stoppedAt, err = mcm.Fence(ctx, m.client, m.worker.Namespace, m.view.Fence(), m.timeout, m.view.Guard(lifecycle.Migrate))
	return err
}

func (m *migration) seal(ctx context.Context) error {
	return kube.OnConflict(func() error {
		seen, err := observe(ctx, m.client, m.worker)
		if err != nil {
			return err
		}
		// In another stage, MCM may have been started since it was stopped.
		if seen.captured == nil || seen.Fence() != m.view.Fence() {
			return fmt.Errorf("%w: %s changed to phase %s while it was being migrated; migrate again", lifecycle.ErrOvertaken, kube.Describe(m.worker), seen.Phase())
		}
		next, err := decide(seen)
		if err != nil {
			return err
		}
		if err := seen.PutSnapshot(ctx, m.client, next.encoded); err != nil {
			return err
		}
		m.view = seen.View
		logr.FromContextOrDiscard(ctx).Info("Saved the final snapshot", "machines", len(next.snapshot.Machines()))
		return nil
	})
}

// verify holds invariant 1. It runs before each round of releases.
func (m *migration) verify(ctx context.Context, found *machines.Objects) error {
	if m.result.Snapshot != nil && found.Summary() == "" {
		return nil
	}
	live, err := workers.Get(ctx, m.client, client.ObjectKeyFromObject(m.worker))
	if err != nil {
		return err
	}
	stored, err := storedSnapshot(live)
	if err != nil {
		return err
	}
	if !m.result.Resumed && !stored.Sealed {
		return fmt.Errorf("%w: the state of %s was overwritten before its machine objects were removed from the seed; stop whatever else writes status.state, and migrate again",
			ErrUnsaved, kube.Describe(m.worker))
	}
	if err := cmp.Or(m.view.Holds(live, lifecycle.Migrate), requireSaved(live, stored, needingSnapshot(lifecycle.Glance(live), found.Machines), restoreFirst)); err != nil {
		return err
	}
	if m.result.Snapshot == nil || len(found.Machines) > 0 {
		m.result.Snapshot, m.result.LeftOut = stored, leftOut(stored, found.Machines)
	}
	return nil
}
