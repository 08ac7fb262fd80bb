package actuatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

func (s *suite) moveCases() []checkCase {
	return []checkCase{
		{"extension-owned", func(ctx context.Context) error { return s.checkMove(ctx, state.OwnerExtension) }},
		{"gardenlet-owned", func(ctx context.Context) error { return s.checkMove(ctx, state.OwnerGardenlet) }},
	}
}

func (s *suite) checkMove(ctx context.Context, owner state.Owner) error {
	from, err := s.runningUnder(ctx, owner)
	if err != nil {
		return err
	}
	before := from.cloud.Ledger()
	saved, err := from.leave(ctx)
	if err != nil {
		return err
	}
	to, err := s.place(ctx, from.worker, from.cloud)
	if err != nil {
		return err
	}
	to.setOwner(owner)
	const remedy = "rebuild in PreRestoreHook whatever names and hashes take from providerStatus, which does not survive a move, and let every method be repeated"
	if err := to.arrive(ctx, saved); err != nil {
		return finding(remedy, "Restore failed: %w", err)
	}
	if err := to.reconcile(ctx); err != nil {
		return fmt.Errorf("after the move: %w", err)
	}
	if since := from.cloud.Ledger().Since(before); len(since.Created)+len(since.Deleted) > 0 {
		return finding(remedy, "the move created %s and deleted %d", prose.Count(len(since.Created), "VM"), len(since.Deleted))
	}
	if len(s.cloudChecks) == 0 {
		return nil
	}
	// What only the lost providerStatus knew of would now stay in the cloud.
	if err := to.delete(ctx); err != nil {
		return fmt.Errorf("after the move: %w", err)
	}
	return nil
}

// leave takes the Worker out of its seed, and returns the machine state.
func (t *trial) leave(ctx context.Context) (*runtime.RawExtension, error) {
	const remedy = "let the migrate hooks be repeated, and keep them away from the machine objects"
	migrate := func(ctx context.Context) error {
		if err := t.runCut(ctx, (*actuator.Actuator).Migrate); err != nil {
			return finding(remedy, "Migrate failed: %w", err)
		}
		return nil
	}
	if t.owner == state.OwnerExtension {
		err := migrate(ctx)
		return t.worker.Status.State, err
	}
	return gardenlet{t.client, t.worker}.leave(ctx, func(ctx context.Context) error {
		return t.requireObjectsKept(ctx, "Migrate", remedy, migrate)
	})
}

func (t *trial) arrive(ctx context.Context, saved *runtime.RawExtension) error {
	restore := func(ctx context.Context) error { return t.runCut(ctx, (*actuator.Actuator).Restore) }
	if t.owner == state.OwnerGardenlet {
		return gardenlet{t.client, t.worker}.arrive(ctx, saved, restore)
	}
	if err := workers.PatchStatus(ctx, t.client, t.worker, func(status *extensionsv1alpha1.WorkerStatus) { status.State = saved }); err != nil {
		return err
	}
	return restore(ctx)
}

// requireObjectsKept fails if an operation deletes a machine object that is
// gardenlet's to save or release.
func (t *trial) requireObjectsKept(ctx context.Context, name, remedy string, run func(context.Context) error) error {
	before, err := t.objects(ctx)
	if err != nil {
		return err
	}
	if err := run(ctx); err != nil {
		return err
	}
	after, err := t.objects(ctx)
	if err != nil {
		return err
	}
	for i, stage := range before.Stages() {
		kept := kube.ByName(after.Stages()[i])
		for _, object := range stage {
			if live := kept[object.GetName()]; live == nil || deleted(live) {
				return finding(remedy, "under a gardenlet, %s deleted %s", name, kube.Describe(object))
			}
		}
	}
	return nil
}

var errCut = errors.New("the conformance suite has cut the connection")

// runCut repeats an operation until it succeeds. Each attempt dies right after the
// first write that no earlier attempt has made, and never gets its answer.
func (t *trial) runCut(ctx context.Context, op operation) error {
	const maxAttempts = 2000
	survived := map[intercept.Call]int{}
	for range maxAttempts {
		var (
			mu   sync.Mutex
			made = map[intercept.Call]int{}
			dead bool
		)
		c := intercept.Client(t.client, func(_ context.Context, call intercept.Call, do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			if dead {
				return errCut
			}
			err := do()
			made[call]++
			if call.Writes() && made[call] > survived[call] {
				survived[call], dead = made[call], true
				return errCut
			}
			return err
		})
		err := cmp.Or(workers.Refresh(ctx, t.client, t.worker), t.run(ctx, c, op))
		if !dead {
			return err
		}
	}
	return fmt.Errorf("after %d attempts, each still writes something new", maxAttempts)
}
