package migrate

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// Check is the dry run of [Run]: the snapshot that it would hand over now, or the
// error that would stop it. It writes nothing.
func Check(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (*Result, error) {
	if worker == nil {
		return &Result{}, workers.ErrNil
	}
	seen, err := observe(ctx, r, worker.DeepCopy())
	if err != nil {
		return &Result{}, err
	}
	next, err := decide(seen)
	if next.snapshot == nil {
		return &Result{}, err
	}
	return &Result{Snapshot: next.snapshot, LeftOut: leftOut(next.snapshot, seen.maybeUnsaved), Resumed: next.encoded == nil}, err
}

// observation is a Worker, and what its namespace held just after it was read.
type observation struct {
	*lifecycle.View
	// captured is nil if the stored snapshot has to stay.
	captured *state.Snapshot
	// maybeUnsaved are the Machines that the snapshot may lack.
	maybeUnsaved []*machinev1alpha1.Machine
}

func observe(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) (seen observation, err error) {
	if seen.View, err = lifecycle.Observe(ctx, r, worker, lifecycle.Given{}); err != nil {
		return seen, err
	}
	if err := lifecycle.RefuseSuccessor(worker, seen.Worker()); err != nil {
		return seen, err
	}
	verdict, err := seen.Permit(lifecycle.Migrate)
	if err != nil {
		return seen, err
	}
	if verdict == lifecycle.GoOn {
		seen.captured, seen.maybeUnsaved, err = capture(ctx, r, worker.Namespace)
		return seen, err
	}
	// Invariant 2: what is left in the seed may be a part only.
	live, err := machines.Read(ctx, r, worker.Namespace, machines.Machines)
	seen.maybeUnsaved = live.Machines
	return seen, err
}

// capture returns a snapshot, and the Machines that it leaves out.
func capture(ctx context.Context, r client.Reader, namespace string) (*state.Snapshot, []*machinev1alpha1.Machine, error) {
	snapshot, err := state.Capture(ctx, r, namespace)
	if err != nil || len(snapshot.LeftOut) == 0 {
		return snapshot, nil, err
	}
	// MCM may be running, and give a Machine its VM just after a capture. So the
	// Machines are checked as they were before a second capture.
	before, err := machines.Read(ctx, r, namespace, machines.Machines)
	if err != nil {
		return nil, nil, err
	}
	if snapshot, err = state.Capture(ctx, r, namespace); err != nil {
		return nil, nil, err
	}
	byName := kube.ByName(before.Machines)
	var omitted []*machinev1alpha1.Machine
	for _, omission := range snapshot.LeftOut {
		if machine := byName[omission.Machine]; machine != nil {
			omitted = append(omitted, machine)
		}
	}
	return snapshot, omitted, nil
}
