package actuator

import (
	"context"
	"maps"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
)

// publish tells gardenlet of the deployments, from which it configures the
// autoscaler. It comes before the wait, so that one failing pool does not hold
// the others' bounds back.
func (r *reconciliation) publish(ctx context.Context) error {
	change := func(status *extensionsv1alpha1.WorkerStatus) {
		status.MachineDeployments = published(r.goal.Wanted)
		status.MachineDeploymentsLastUpdateTime = laterTime(status.MachineDeploymentsLastUpdateTime, r.clock.Now())
	}
	if r.unconfirmed {
		return r.view.ConfirmAndPatchStatus(ctx, r.client, r.kind, change)
	}
	return workers.PatchStatus(ctx, r.client, r.worker, change)
}

func published(wanted delegate.MachineDeployments) []extensionsv1alpha1.MachineDeployment {
	var all []extensionsv1alpha1.MachineDeployment
	for _, d := range wanted {
		entry := extensionsv1alpha1.MachineDeployment{Name: d.Name, Minimum: d.Minimum, Maximum: d.Maximum}
		if d.Priority != nil {
			entry.Priority = new(*d.Priority)
		}
		if d.AutoPreserveFailedMachineMax > 0 {
			entry.AutoPreserveFailedMachineMax = new(d.AutoPreserveFailedMachineMax)
		}
		all = append(all, entry)
	}
	return all
}

// laterTime returns a time that is later than old even in whole seconds, which is
// how it is stored. Gardenlet waits for it to move.
func laterTime(old *metav1.Time, now time.Time) *metav1.Time {
	now = now.Truncate(time.Second)
	if old != nil && !now.After(old.Time) {
		now = old.Add(time.Second)
	}
	return &metav1.Time{Time: now}
}

// recordInPlaceUpdates writes the digest of each in-place pool whose machines are
// all updated. Any other such pool keeps the digest that it had.
func (r *reconciliation) recordInPlaceUpdates(ctx context.Context) error {
	inPlace := kube.Filter(r.goal.Worker.Spec.Pools, helper.UpdatesInPlace)
	recorded := ptr.Deref(r.worker.Status.InPlaceUpdates, extensionsv1alpha1.InPlaceUpdatesWorkerStatus{}).WorkerPoolToHashMap
	if len(inPlace) == 0 && len(recorded) == 0 {
		return nil
	}
	seen, err := r.readCached(ctx)
	if err != nil {
		return err
	}
	unfinished := rollout.UnfinishedPools(r.applied.Written(), seen, r.goal.Hibernating)
	digests := map[string]string{}
	for _, pool := range inPlace {
		if !unfinished.Has(pool.Name) {
			if digests[pool.Name], err = poolhash.InPlaceDigest(pool, r.cluster); err != nil {
				return err
			}
		} else if digest, ok := recorded[pool.Name]; ok {
			digests[pool.Name] = digest
		}
	}
	if maps.Equal(digests, recorded) {
		return nil
	}
	return workers.PatchStatus(ctx, r.client, r.worker, func(status *extensionsv1alpha1.WorkerStatus) {
		status.InPlaceUpdates = &extensionsv1alpha1.InPlaceUpdatesWorkerStatus{WorkerPoolToHashMap: digests}
	})
}
