package main

import (
	"context"
	"fmt"
	"io"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/helper"
)

const indent = "   "

// tour creates, rolls, moves, recovers and deletes one Worker, on three seeds that share a cloud.
type tour struct {
	worker  *extensionsv1alpha1.Worker
	cloud   *actuatortest.Cloud
	a, b, c *seed
	// backup is the Worker as it was some time before seed B died.
	backup *extensionsv1alpha1.Worker
	out    io.Writer
	result result
}

// takeTour runs every step and describes each on out as it happens.
func takeTour(ctx context.Context, s *shoot, out io.Writer) (result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)

	t := &tour{worker: s.worker, cloud: actuatortest.NewCloud(), out: out}
	var err error
	if t.a, err = newSeed(ctx, s, t.cloud); err != nil {
		return result{}, fmt.Errorf("preparing seed A: %w", err)
	}
	if t.b, err = newSeed(ctx, s, t.cloud); err != nil {
		return result{}, fmt.Errorf("preparing seed B: %w", err)
	}
	if t.c, err = newSeed(ctx, s, t.cloud); err != nil {
		return result{}, fmt.Errorf("preparing seed C: %w", err)
	}

	t.a.start(ctx, group)
	t.b.start(ctx, group)
	t.c.start(ctx, group)
	group.Go(func() error {
		if err := t.walk(ctx); err != nil {
			return err
		}
		stop()
		return nil
	})
	err = group.Wait()
	return t.result, err
}

func (t *tour) walk(ctx context.Context) error {
	for i, step := range []struct {
		title string
		take  func(context.Context) error
	}{
		{fmt.Sprintf("Create Worker %s on seed A", client.ObjectKeyFromObject(t.worker)), t.create},
		{"Roll it to a new image", t.roll},
		{"Move it to seed B", t.move},
		{"Compare the VMs", t.compare},
		{"Lose seed B", t.loseSeed},
		{"Recover it on seed C", t.recover},
		{"Delete it", t.delete},
	} {
		fmt.Fprintf(t.out, "%d. %s\n", i+1, step.title)
		if err := step.take(ctx); err != nil {
			return fmt.Errorf("step %d (%s): %w", i+1, step.title, err)
		}
	}
	return nil
}

func (t *tour) create(ctx context.Context) error {
	worker := t.worker.DeepCopy()
	requestReconcile(worker)
	if err := t.a.Client.Create(ctx, worker); err != nil {
		return err
	}
	if err := t.a.worker(worker.Name).Wait(ctx); err != nil {
		return err
	}
	deployments, err := t.a.countDeployments(ctx)
	if err != nil {
		return err
	}
	machines, err := t.a.placement(ctx)
	if err != nil {
		return err
	}
	t.result.Deployments, t.result.Machines = deployments, len(machines)
	t.sayf("%s, %s", count(deployments, "MachineDeployment"), count(len(machines), "Machine"))
	t.sayLedger(t.cloud.Ledger())
	return nil
}

func (t *tour) roll(ctx context.Context) error {
	start := t.cloud.Ledger()
	worker := t.worker.DeepCopy()
	for i := range worker.Spec.Pools {
		pool := &worker.Spec.Pools[i]
		next := nextImage(pool.MachineImage)
		t.sayf("pool %s: %s %s to %s%s", pool.Name, next.Name, pool.MachineImage.Version, next.Version, updateManner(pool))
		pool.MachineImage = next
	}
	requestReconcile(worker)
	if err := t.a.Client.Patch(ctx, worker, client.MergeFrom(t.worker)); err != nil {
		return err
	}
	if err := t.a.worker(worker.Name).Wait(ctx); err != nil {
		return err
	}
	t.sayLedger(t.cloud.Ledger().Since(start))
	return nil
}

func (t *tour) move(ctx context.Context) error {
	start := t.cloud.Ledger()
	before, err := t.a.placement(ctx)
	if err != nil {
		return err
	}
	progress := component.WithProgress(func(step string) { t.sayf("%s", step) })
	if _, err := component.Move(ctx, t.worker.Name, t.a.Location, t.b.Location, progress, impatient); err != nil {
		return err
	}
	after, err := t.b.placement(ctx)
	if err != nil {
		return err
	}
	during := t.cloud.Ledger().Since(start)
	t.result.Move = moveResult{VMsCreated: len(during.Created), VMsDeleted: len(during.Deleted), before: before, after: after}
	t.sayLedger(during)
	return nil
}

func (t *tour) compare(context.Context) error {
	return t.result.Move.printTable(t.out)
}

func (t *tour) delete(ctx context.Context) error {
	start := t.cloud.Ledger()
	worker := t.c.worker(t.worker.Name)
	if err := worker.Destroy(ctx); err != nil {
		return err
	}
	if err := worker.WaitCleanup(ctx); err != nil {
		return err
	}
	t.result.VMsLeft = len(t.cloud.VMs())
	t.sayLedger(t.cloud.Ledger().Since(start))
	return nil
}

func (t *tour) sayf(format string, args ...any) {
	fmt.Fprintf(t.out, indent+format+"\n", args...)
}

func (t *tour) sayLedger(step actuatortest.Ledger) {
	t.sayf("cloud: %s created, %d deleted, %d running", count(len(step.Created), "VM"), len(step.Deleted), len(t.cloud.VMs()))
}

// requestReconcile asks for work as gardenlet does.
func requestReconcile(worker *extensionsv1alpha1.Worker) {
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationReconcile)
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerTimestamp, time.Now().UTC().Format(time.RFC3339Nano))
}

// updateManner explains a roll that replaces no VM.
func updateManner(pool *extensionsv1alpha1.WorkerPool) string {
	switch {
	case isManual(pool):
		return ", once an operator picks the machines; they move with the update pending"
	case helper.UpdatesInPlace(*pool):
		return ", in place"
	default:
		return ""
	}
}
