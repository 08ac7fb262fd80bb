package actuatortest

import (
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/prose"
	model "github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/state"
)

// backup returns the machine state that is left when a trial's seed dies.
type backup func(*trial, context.Context) (*runtime.RawExtension, error)

func (s *suite) recoveryCases() []checkCase {
	all := s.listerCases()
	for _, b := range []struct {
		name string
		take backup
	}{
		{"current snapshot", (*trial).snapshot},
		{"old snapshot", (*trial).snapshotThenGrow},
		{"no snapshot", func(t *trial, ctx context.Context) (*runtime.RawExtension, error) { return nil, t.grow(ctx) }},
	} {
		all = append(all,
			checkCase{b.name + ", extension-owned", func(ctx context.Context) error { return s.checkRecovery(ctx, state.OwnerExtension, b.take) }},
			checkCase{b.name + ", gardenlet-owned", func(ctx context.Context) error { return s.checkRecovery(ctx, state.OwnerGardenlet, b.take) }},
		)
	}
	return all
}

func (s *suite) checkRecovery(ctx context.Context, owner state.Owner, take backup) error {
	dead, err := s.runningUnder(ctx, owner)
	if err != nil {
		return err
	}
	saved, err := take(dead, ctx)
	if err != nil {
		return err
	}
	// A simulated MCM works only during a call to its seed, and this seed gets no more.
	before := dead.cloud.Ledger()
	to, err := s.place(ctx, dead.worker, dead.cloud)
	if err != nil {
		return err
	}
	to.setOwner(owner)
	const remedy = "make ListVMs return what the driver lists, and derive names and hashes from nothing that only the lost seed had, such as providerStatus"
	if err := to.arrive(ctx, saved); err != nil {
		return finding(remedy, "Restore failed: %w", err)
	}
	if err := to.reconcile(ctx); err != nil {
		return fmt.Errorf("after the recovery: %w", err)
	}
	if since := to.cloud.Ledger().Since(before); len(since.Created)+len(since.Deleted) > 0 {
		return finding(remedy, "the recovery created %s and deleted %d", prose.Count(len(since.Created), "VM"), len(since.Deleted))
	}
	return nil
}

// snapshot saves the machines as their owner does.
func (t *trial) snapshot(ctx context.Context) (*runtime.RawExtension, error) {
	if t.owner == state.OwnerGardenlet {
		return model.Snapshot(ctx, t.client, t.worker.Namespace)
	}
	err := t.run(ctx, t.client, (*actuator.Actuator).SaveState)
	return t.worker.Status.State.DeepCopy(), err
}

func (t *trial) snapshotThenGrow(ctx context.Context) (*runtime.RawExtension, error) {
	saved, err := t.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return saved, t.grow(ctx)
}

// grow adds a VM to each deployment that is below its maximum, as the autoscaler does.
func (t *trial) grow(ctx context.Context) error {
	for _, bounds := range t.worker.Status.MachineDeployments {
		var live machinev1alpha1.MachineDeployment
		if err := t.client.Get(ctx, client.ObjectKey{Namespace: t.worker.Namespace, Name: bounds.Name}, &live); err != nil {
			return err
		}
		if live.Spec.Replicas >= bounds.Maximum {
			continue
		}
		live.Spec.Replicas++
		if err := t.client.Update(ctx, &live); err != nil {
			return fmt.Errorf("scaling up MachineDeployment %s: %w", live.Name, err)
		}
	}
	return nil
}
