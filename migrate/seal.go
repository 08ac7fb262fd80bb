package migrate

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// Check is the dry run of [Run]: the snapshot that it would hand over now, or the
// error that would stop it. It writes nothing.
func Check(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (*Result, error) {
	if worker == nil {
		return &Result{}, workers.ErrNil
	}
	live, err := workers.Get(ctx, r, client.ObjectKeyFromObject(worker))
	if err != nil {
		return &Result{}, err
	}
	next, err := decide(ctx, r, live)
	if next.snapshot == nil {
		return &Result{}, err
	}
	return &Result{Snapshot: next.snapshot, LeftOut: next.snapshot.LeftOut, Resumed: next.encoded == nil}, err
}

// decision is the snapshot to hand over.
type decision struct {
	snapshot *state.Snapshot
	// encoded is nil if the snapshot is the stored one, which stays as it is.
	encoded []byte
}

func decide(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (decision, error) {
	live, err := machines.Read(ctx, r, worker.Namespace, machines.Deployments)
	if err != nil {
		return decision{}, err
	}
	// Invariant 2: what is left in the seed may be a part only.
	if seal.Sealed(worker) || workers.Migrated(worker) || onlyCopy(worker, live) {
		stored, err := storedSnapshot(worker)
		if err != nil {
			return decision{}, err
		}
		left, err := machines.Read(ctx, r, worker.Namespace, machines.Machines)
		if err != nil {
			return decision{}, err
		}
		return decision{snapshot: stored}, requireSaved(worker, stored, left.Machines)
	}
	snapshot, err := capture(ctx, r, worker)
	if err != nil {
		return decision{}, err
	}
	snapshot.Sealed = true
	encoded, err := state.Encode(snapshot)
	if err != nil {
		return decision{}, fmt.Errorf("%s: %w", kube.Describe(worker), err)
	}
	return decision{snapshot, encoded}, state.CheckSize(worker, encoded)
}

// capture takes a snapshot that leaves out no Machine with a VM.
func capture(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (*state.Snapshot, error) {
	snapshot, err := state.Capture(ctx, r, worker.Namespace)
	if err != nil || len(snapshot.LeftOut) == 0 {
		return snapshot, err
	}
	// MCM may be running, and give a Machine its VM just after a capture. So the
	// Machines are judged as they were before one.
	before, err := machines.Read(ctx, r, worker.Namespace, machines.Machines)
	if err != nil {
		return nil, err
	}
	if snapshot, err = state.Capture(ctx, r, worker.Namespace); err != nil {
		return nil, err
	}
	byName := kube.ByName(before.Machines)
	var omitted []*machinev1alpha1.Machine
	for _, omission := range snapshot.LeftOut {
		if machine := byName[omission.Machine]; machine != nil {
			omitted = append(omitted, machine)
		}
	}
	return snapshot, requireSaved(worker, snapshot, omitted)
}

// onlyCopy reports whether the Worker's state is all that the seed knows of its
// machines. That is so when a migrate request has replaced wait-for-state, and
// with it the only sign that a restore was pending.
func onlyCopy(worker *extensionsv1alpha1.Worker, live *machines.Objects) bool {
	if len(worker.Spec.Pools) == 0 || len(live.Deployments) > 0 {
		return false
	}
	stored, err := state.Decode(workers.State(worker))
	return err != nil || len(stored.Machines()) > 0
}

// seal stores the last snapshot, and then removes the replay marker. In the
// other order, the snapshot that was once replayed here would count as sealed.
func (m *migration) seal(ctx context.Context) error {
	var next decision
	if err := workers.UpdateStatus(ctx, m.client, m.worker, func(live *extensionsv1alpha1.Worker) (err error) {
		if next, err = decide(ctx, m.client, live); next.encoded != nil {
			live.Status.State = &runtime.RawExtension{Raw: next.encoded}
		}
		return err
	}); err != nil {
		return err
	}
	m.result.Resumed = next.encoded == nil
	logr.FromContextOrDiscard(ctx).Info("Machine state is sealed", "machines", len(next.snapshot.Machines()), "resumed", m.result.Resumed)
	if m.result.Resumed && !seal.OnState(m.worker) {
		// Somebody else's state cannot take the seal without being overwritten.
		return seal.Mark(ctx, m.client, m.worker, seal.Pending)
	}
	return seal.Mark(ctx, m.client, m.worker, "")
}

func storedSnapshot(worker *extensionsv1alpha1.Worker) (*state.Snapshot, error) {
	stored, err := state.Decode(workers.State(worker))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kube.Describe(worker), err)
	}
	return stored, nil
}
