package actuatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/intercept"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
)

func (s *suite) checkHibernation(ctx context.Context) error {
	t, err := s.running(ctx)
	if err != nil {
		return err
	}
	awake := len(t.cloud.VMs())
	t.cluster.Shoot = cmp.Or(t.cluster.Shoot, &gardencorev1beta1.Shoot{})
	for _, step := range []struct {
		name         string
		spec, status bool
		vms          int
	}{{"hibernating", true, false, 0}, {"while hibernated", true, true, 0}, {"waking up", false, true, awake}} {
		t.cluster.Shoot.Spec.Hibernation, t.cluster.Shoot.Status.IsHibernated = &gardencorev1beta1.Hibernation{Enabled: &step.spec}, step.status
		const remedy = "generate the same deployments whether or not the Shoot hibernates: the actuator scales them"
		if err := t.run(ctx, t.client, (*actuator.Actuator).Reconcile); err != nil {
			return finding(remedy, "%s, Reconcile failed: %w", step.name, err)
		}
		if vms := len(t.cloud.VMs()); vms != step.vms {
			return finding(remedy, "%s, there are %d VMs in place of %d", step.name, vms, step.vms)
		}
	}
	return nil
}

func (s *suite) checkPoolRemoval(ctx context.Context) error {
	t, err := s.running(ctx)
	if err != nil {
		return err
	}
	before, err := t.objects(ctx)
	if err != nil {
		return err
	}
	secrets, err := t.secretNames(ctx)
	if err != nil {
		return err
	}
	// The pool comes first, so that the others change their place in the list.
	own, extra := t.worker.Spec.Pools, *t.worker.Spec.Pools[0].DeepCopy()
	extra.Name = "extra"
	vms := t.cloud.VMs()
	for _, all := range [][]extensionsv1alpha1.WorkerPool{append([]extensionsv1alpha1.WorkerPool{extra}, own...), own} {
		t.worker.Spec.Pools = all
		if err := cmp.Or(t.store(ctx), t.reconcile(ctx)); err != nil {
			return fmt.Errorf("adding and removing a pool: %w", err)
		}
	}
	after, errObjects := t.objects(ctx)
	secretsAfter, err := t.secretNames(ctx)
	switch {
	case err != nil || errObjects != nil:
		return cmp.Or(err, errObjects)
	case !slices.Equal(vms, t.cloud.VMs()):
		return finding("name and hash each pool by itself, not by its place in the list", "adding and removing a pool replaced the VMs of another")
	case before.Summary() != after.Summary() || !slices.Equal(secrets, secretsAfter):
		return finding("create only the classes and secrets that the deployments name, and label the secrets gardener.cloud/purpose=machineclass",
			"a removed pool left objects behind: there are %s, and the secrets %s", after.Summary(), prose.List(secretsAfter))
	default:
		return nil
	}
}

func (t *trial) secretNames(ctx context.Context) ([]string, error) {
	var secrets corev1.SecretList
	err := t.client.List(ctx, &secrets, client.InNamespace(t.worker.Namespace))
	return kube.Names(kube.Pointers(secrets.Items)), err
}

func (s *suite) checkDelete(ctx context.Context) error {
	t, err := s.running(ctx)
	if err != nil {
		return err
	}
	const remedy = "let DeployMachineClasses work without an earlier GenerateMachineDeployments, and the delete hooks when they are repeated"
	for _, attempt := range []string{"Delete", "a repeated Delete"} {
		if err := t.run(ctx, t.client, (*actuator.Actuator).Delete); err != nil {
			return finding(remedy, "%s failed: %w", attempt, err)
		}
		left, err := t.objects(ctx)
		if err != nil {
			return err
		}
		if vms := t.cloud.VMs(); len(vms) > 0 || left.Summary() != "" {
			return finding("create no machine object in a delete hook", "%s left %d VMs and these objects: %s", attempt, len(vms), left.Summary())
		}
	}
	return nil
}

func (s *suite) checkMove(ctx context.Context) error {
	from, err := s.running(ctx)
	if err != nil {
		return err
	}
	before := from.cloud.Ledger()
	const remedy = "rebuild in PreRestoreHook whatever names and hashes take from providerStatus, which does not survive a move, and let every method be repeated"
	if err := from.runCut(ctx, (*actuator.Actuator).Migrate); err != nil {
		return finding("let the migrate hooks be repeated, and keep them away from the machine objects", "Migrate failed: %w", err)
	}
	to, err := s.place(ctx, from.worker, from.cloud)
	if err != nil {
		return err
	}
	if err := workers.UpdateStatus(ctx, to.client, to.worker, func(live *extensionsv1alpha1.Worker) error {
		live.Status.State = from.worker.Status.State
		return nil
	}); err != nil {
		return err
	}
	if err := to.runCut(ctx, (*actuator.Actuator).Restore); err != nil {
		return finding(remedy, "Restore failed: %w", err)
	}
	if since := from.cloud.Ledger().Since(before); len(since.Created)+len(since.Deleted) > 0 {
		return finding(remedy, "the move created %s and deleted %d", prose.Count(len(since.Created), "VM"), len(since.Deleted))
	}
	return nil
}

var errCut = errors.New("the conformance suite has cut the connection")

// runCut repeats an operation until it succeeds. Each attempt dies right after the
// first write that no earlier attempt has made, and never hears its answer.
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
			if made[call]++; call.Writes() && made[call] > survived[call] {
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
