package main

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/actuator/component"
)

// lateVMs is how many VMs the autoscaler adds after the backup, if the pools have room.
const lateVMs = 2

func (t *tour) loseSeed(ctx context.Context) error {
	saved, err := t.b.placement(ctx)
	if err != nil {
		return err
	}
	if t.backup, err = t.b.backUp(ctx, t.worker.Name); err != nil {
		return err
	}
	t.sayf("Backed up the Worker, with %s", count(len(saved), "machine"))

	start := t.cloud.Ledger()
	if err := t.autoscale(ctx, t.backup.Status.MachineDeployments); err != nil {
		return err
	}
	since := t.cloud.Ledger().Since(start)
	if len(since.Created) == 0 {
		t.sayf("The autoscaler adds no VM. Give a pool a higher maximum to see some adopted.")
	} else {
		t.sayf("The autoscaler adds %s that the backup lacks", count(len(since.Created), "VM"))
	}

	t.b.stop()
	t.sayf("Seed B stops for good, with its extension and its MCM")
	t.sayLedger(since)
	return nil
}

// autoscale gives one more machine to the first deployments that are below their maximum.
func (t *tour) autoscale(ctx context.Context, deployments []extensionsv1alpha1.MachineDeployment) error {
	added := 0
	for _, deployment := range deployments {
		grown, err := t.b.scaleUp(ctx, deployment)
		if err != nil {
			return err
		}
		if grown {
			added++
		}
		if added == lateVMs {
			break
		}
	}
	return nil
}

func (t *tour) recover(ctx context.Context) error {
	start := t.cloud.Ledger()
	progress := component.WithProgress(func(step string) { t.sayf("%s", step) })
	// Seed B cannot come back. A real seed might, so revoke its cloud credentials first.
	recovered, err := component.Recover(ctx, component.Backup{Worker: t.backup}, t.c.Location, component.WithFencedSource(), progress, impatient)
	if err != nil {
		return err
	}
	after, err := t.c.placement(ctx)
	if err != nil {
		return err
	}
	during := t.cloud.Ledger().Since(start)
	t.result.recovery = recoveryResult{vmsCreated: len(during.Created), vmsDeleted: len(during.Deleted)}
	if err := printRecovered(t.out, recovered, after); err != nil {
		return fmt.Errorf("printing the recovered machines: %w", err)
	}
	t.sayLedger(during)
	return nil
}
