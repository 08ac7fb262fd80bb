package migrate

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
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
	seen, err := observe(ctx, r, client.ObjectKeyFromObject(worker))
	if err != nil {
		return &Result{}, err
	}
	next, err := decide(seen)
	if next.snapshot == nil {
		return &Result{}, err
	}
	return &Result{Snapshot: next.snapshot, LeftOut: leftOut(next.snapshot, seen.doubtful), Resumed: next.encoded == nil}, err
}

// observation is a Worker, and what its namespace held just after it was read.
type observation struct {
	worker *extensionsv1alpha1.Worker
	// captured is nil if the stored snapshot has to stay.
	captured *state.Snapshot
	// doubtful are the Machines that the snapshot may lack.
	doubtful []*machinev1alpha1.Machine
}

func observe(ctx context.Context, r client.Reader, key client.ObjectKey) (seen observation, err error) {
	if seen.worker, err = workers.Get(ctx, r, key); err != nil {
		return seen, err
	}
	live, err := machines.Read(ctx, r, key.Namespace, machines.Deployments)
	if err != nil {
		return seen, err
	}
	if !mustKeepStored(seen.worker, live.Deployments) {
		seen.captured, seen.doubtful, err = capture(ctx, r, key.Namespace)
		return seen, err
	}
	live, err = machines.Read(ctx, r, key.Namespace, machines.Machines)
	seen.doubtful = live.Machines
	return seen, err
}

// mustKeepStored holds invariant 2: what is left in the seed may be a part only.
func mustKeepStored(worker *extensionsv1alpha1.Worker, deployments []*machinev1alpha1.MachineDeployment) bool {
	return seal.Sealed(worker) || workers.Migrated(worker) || len(deployments) == 0 && expectsMachines(worker)
}

// expectsMachines tells an empty seed from one whose restore has yet to come. A
// migrate request replaces wait-for-state, and with it the only other sign.
func expectsMachines(worker *extensionsv1alpha1.Worker) bool {
	if len(worker.Spec.Pools) == 0 {
		return false
	}
	stored, err := state.Decode(workers.State(worker))
	return err != nil || len(stored.Machines()) > 0
}

// capture returns a snapshot, and the Machines that it leaves out.
func capture(ctx context.Context, r client.Reader, namespace string) (*state.Snapshot, []*machinev1alpha1.Machine, error) {
	snapshot, err := state.Capture(ctx, r, namespace)
	if err != nil || len(snapshot.LeftOut) == 0 {
		return snapshot, nil, err
	}
	// MCM may be running, and give a Machine its VM just after a capture. So the
	// Machines are judged as they were before one.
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

// decision is the snapshot to hand over.
type decision struct {
	snapshot *state.Snapshot
	// encoded is nil if the snapshot is the stored one, which stays as it is.
	encoded []byte
}

func decide(seen observation) (decision, error) {
	if seen.captured == nil {
		stored, err := storedSnapshot(seen.worker)
		if err != nil {
			return decision{}, err
		}
		return decision{snapshot: stored}, requireSaved(seen.worker, stored, seen.doubtful)
	}
	sealed := *seen.captured
	sealed.Sealed, sealed.LeftOut = true, nil // as it will be read back
	if err := requireSaved(seen.worker, &sealed, seen.doubtful); err != nil {
		return decision{}, err
	}
	encoded, err := state.Encode(&sealed)
	if err != nil {
		return decision{}, fmt.Errorf("%s: %w", kube.Describe(seen.worker), err)
	}
	return decision{&sealed, encoded}, state.CheckSize(seen.worker, encoded)
}

func storedSnapshot(worker *extensionsv1alpha1.Worker) (*state.Snapshot, error) {
	stored, err := state.Decode(workers.State(worker))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kube.Describe(worker), err)
	}
	return stored, nil
}
