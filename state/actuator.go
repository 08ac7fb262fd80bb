package state

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
)

// Actuator keeps Worker.status.state current, so that the machines can be
// restored even if their seed is lost. The generic actuator's SaveState runs one,
// so a provider that embeds that needs none of its own.
type Actuator struct {
	settings
	client client.Client
}

type settings struct {
	cached client.Reader
	owner  Owner
}

// Option configures an [Actuator].
type Option func(*settings)

// WithOwner pins who owns the machine state. The default is [OwnerAuto].
func WithOwner(owner Owner) Option {
	return func(s *settings) { s.owner = owner }
}

// WithCache has machine objects read from a cache. The Worker is still checked
// on the server before each write.
func WithCache(cached client.Reader) Option {
	return func(s *settings) { s.cached = cached }
}

// NewActuator returns an Actuator. c must be uncached.
func NewActuator(c client.Client, opts ...Option) *Actuator {
	a := &Actuator{client: c}
	for _, opt := range opts {
		opt(&a.settings)
	}
	if a.cached == nil {
		a.cached = c
	}
	return a
}

// Save stores a snapshot in the Worker's status, if it differs from the stored
// one. It writes nothing under a gardenlet, or while the Worker is being
// restored, migrated or deleted.
func (a *Actuator) Save(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	if worker == nil {
		return workers.ErrNil
	}
	if a.owner.Resolve(cluster) != OwnerExtension || !writable(worker) {
		return nil
	}
	if a.owner == OwnerAuto && workers.LostCluster(worker, cluster) {
		return nil // It may have named a gardenlet, whose next restore a snapshot here would break.
	}
	return client.IgnoreNotFound(kube.OnConflict(func() error { return a.save(ctx, worker) }))
}

// save reads the Worker before the machines. If a whole Migrate and Restore
// fall between the two, the write fails on its resourceVersion.
func (a *Actuator) save(ctx context.Context, worker *extensionsv1alpha1.Worker) error {
	seen, err := workers.Get(ctx, a.client, client.ObjectKeyFromObject(worker))
	if err != nil || !writable(seen) {
		return err
	}
	snapshot, err := Capture(ctx, a.cached, seen.Namespace)
	if err != nil {
		return err
	}
	encoded, err := Encode(snapshot)
	if err != nil {
		return err
	}
	if err := CheckSize(seen, encoded); err != nil {
		return err
	}
	return workers.PutState(ctx, a.client, worker, seen, encoded)
}

// writable holds invariant 2 for the periodic snapshots.
func writable(worker *extensionsv1alpha1.Worker) bool {
	request := workers.Request(worker)
	moving := request != "" && request != v1beta1constants.GardenerOperationReconcile ||
		workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore) ||
		workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeMigrate) || workers.Migrated(worker)
	// A sealed state under the marker is either replayed, and may go, or was just
	// stored by a Migrate that has yet to remove the marker. That Migrate sees
	// the loss of its seal when it reads the state back.
	return !moving && worker.DeletionTimestamp == nil && !seal.Sealed(worker)
}
