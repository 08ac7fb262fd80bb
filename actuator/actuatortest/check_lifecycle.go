package actuatortest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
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
		return finding(rollsNodes("name and hash each pool by itself, not by its place in the list"), "adding and removing a pool replaced the VMs of another")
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
