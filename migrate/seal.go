package migrate

import (
	"context"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
)

// seal stores the last snapshot, and then removes the replay marker. In the
// other order, the snapshot that was once replayed here would count as sealed.
func (m *migration) seal(ctx context.Context) error {
	if err := kube.OnConflict(func() error { return m.storeSnapshot(ctx) }); err != nil {
		return err
	}
	if m.result.Resumed && !seal.OnState(m.worker) {
		// Somebody else's state cannot take the seal without being overwritten.
		return seal.Mark(ctx, m.client, m.worker, seal.Pending)
	}
	return seal.Mark(ctx, m.client, m.worker, "")
}

func (m *migration) storeSnapshot(ctx context.Context) error {
	seen, err := observe(ctx, m.client, client.ObjectKeyFromObject(m.worker))
	if err != nil {
		return err
	}
	next, err := decide(seen)
	if err != nil {
		return err
	}
	if err := workers.PutState(ctx, m.client, m.worker, seen.worker, next.encoded); err != nil {
		return err
	}
	m.result.Resumed = next.encoded == nil
	logr.FromContextOrDiscard(ctx).Info("Machine state is sealed", "machines", len(next.snapshot.Machines()), "resumed", m.result.Resumed)
	return nil
}
