package state

import (
	"bytes"
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/workers"
)

// Actuator keeps Worker.status.state current, so that the machines can be
// restored even if their seed is lost. The generic actuator's SaveState runs one,
// so a provider that embeds that needs none of its own.
type Actuator struct {
	settings
	client client.Client
	// readers has the cache, if there is one, and then the client.
	readers []client.Reader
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

// WithCache has a cache tell whether the stored snapshot is current. One that is
// written is always taken from the API server.
func WithCache(cached client.Reader) Option {
	return func(s *settings) { s.cached = cached }
}

// NewActuator returns an Actuator. c must be uncached.
func NewActuator(c client.Client, opts ...Option) *Actuator {
	a := &Actuator{client: c}
	for _, opt := range opts {
		opt(&a.settings)
	}
	if a.cached != nil {
		a.readers = append(a.readers, a.cached)
	}
	a.readers = append(a.readers, c)
	return a
}

// Save stores a snapshot in the Worker's status, if it differs from the stored
// one. It writes nothing under a gardenlet, and nothing unless the Worker's
// machine objects are complete in this seed and are to stay.
func (a *Actuator) Save(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	if worker == nil {
		return workers.ErrNil
	}
	// A Cluster that is lost may have named a gardenlet, whose next restore a snapshot here would break.
	if a.owner.Resolve(cluster) != OwnerExtension || a.owner == OwnerAuto && workers.LostCluster(worker, cluster) {
		return nil
	}
	return client.IgnoreNotFound(kube.OnConflict(func() error { return a.save(ctx, worker) }))
}

// save reads the Worker before the machines. If a whole Migrate and Restore
// fall between the two, the write fails on its resourceVersion.
func (a *Actuator) save(ctx context.Context, worker *extensionsv1alpha1.Worker) error {
	view, err := lifecycle.Observe(ctx, a.client, worker, lifecycle.Given{})
	if err != nil || view.Phase().Verdict(lifecycle.Save) != lifecycle.GoOn {
		return err
	}
	// The cache only tells whether there is something to write. It may not yet have
	// the Machines that a replay has just created.
	var encoded []byte
	for _, reader := range a.readers {
		if encoded, err = a.encode(ctx, view, reader); err != nil || bytes.Equal(encoded, view.State()) {
			return err
		}
	}
	if err := CheckSize(view.Worker(), encoded); err != nil {
		return err
	}
	return view.PutSnapshot(ctx, a.client, encoded)
}

func (a *Actuator) encode(ctx context.Context, view *lifecycle.View, tree client.Reader) ([]byte, error) {
	snapshot, err := capture(ctx, tree, a.client, view.Worker().Namespace)
	if err != nil {
		return nil, err
	}
	encoded, err := Encode(snapshot)
	if err != nil {
		return nil, err
	}
	return view.Stamp(encoded)
}
