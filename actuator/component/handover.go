package component

import (
	"context"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// handOver gives the destination its Worker and the snapshot.
func (m *move) handOver(ctx context.Context) error {
	saved, err := m.sealedState(ctx)
	if err != nil {
		return err
	}
	// Once the destination has the higher hop, a state there is the newest.
	if m.stage != departing && workers.HasState(m.destination.worker) {
		return nil
	}
	m.progress(fmt.Sprintf("Handing over %s (%d bytes)", prose.Count(len(m.result.Snapshot.Machines()), "machine"), len(saved)))
	references := m.source.worker.Status.Resources
	resources, err := m.source.readResources(ctx, references)
	if err != nil {
		return err
	}
	if err := m.destination.putResources(ctx, references, resources); err != nil {
		return err
	}
	// With providerStatus, an image that the CloudProfile has dropped still resolves.
	put := func() error {
		return m.destination.putState(ctx, saved, references, m.source.worker.Status.ProviderStatus)
	}
	if m.stage != departing {
		return put()
	}
	if m.destination.worker != nil {
		// The Worker that was left behind here gets the newer state before the
		// higher hop. In between, its stale state would pass for the newest.
		if err := m.destination.finishMigration(ctx); err != nil {
			return err
		}
		if err := put(); err != nil {
			return err
		}
	}
	if err := m.destination.deploy(ctx, v1beta1constants.GardenerOperationWaitForState, m.fillFromSource); err != nil {
		return err
	}
	return put()
}

func (s *side) finishMigration(ctx context.Context) error {
	if left(s.worker) {
		return nil
	}
	if err := s.Migrate(ctx); err != nil {
		return err
	}
	return s.awaitMigrated(ctx)
}

// sealedState returns the snapshot to hand over, once it is sure that the source
// has let go.
func (m *move) sealedState(ctx context.Context) ([]byte, error) {
	source := m.source.worker
	live, err := machines.Read(ctx, m.source.client, source.Namespace, machines.Machines|machines.Classes)
	if err != nil {
		return nil, err
	}
	saved := workers.State(source)
	if m.neverArrived() {
		saved = workers.State(m.destination.worker)
	} else if !seal.Sealed(source) {
		return nil, fmt.Errorf("%s was migrated without a sealed snapshot, so its extension leaves the machine state to a gardenlet", kube.Describe(source))
	}
	if live.Summary() != "" {
		return nil, fmt.Errorf("the source still has %s, so migrate it again", live.Summary())
	}
	if jsonx.Blank(saved) {
		return nil, fmt.Errorf("%w from %s", restore.ErrMissingState, kube.Describe(source))
	}
	m.result.Snapshot, err = state.Decode(saved)
	return saved, err
}

// neverArrived reports whether this is the way back from a source that got its
// Worker, but not its state.
func (m *move) neverArrived() bool {
	return !workers.HasState(m.source.worker) && m.destination.worker != nil && recordOf(m.source.worker).From == m.destination.id
}

func (m *move) fillFromSource(worker *extensionsv1alpha1.Worker) error {
	source := m.source.worker.DeepCopy()
	for _, key := range []string{
		v1beta1constants.GardenerOperation, v1beta1constants.GardenerTimestamp, v1beta1constants.ConfirmationDeletion,
		seal.Annotation, corev1.LastAppliedConfigAnnotation,
	} {
		delete(source.Annotations, key)
	}
	worker.Labels, worker.Annotations = labels.Merge(worker.Labels, source.Labels), labels.Merge(worker.Annotations, source.Annotations)
	record{Hop: recordOf(source).Hop + 1, From: m.source.id}.put(worker)
	worker.Spec = m.destinationSpec()
	return nil
}

func (m *move) destinationSpec() extensionsv1alpha1.WorkerSpec {
	spec := *m.source.worker.Spec.DeepCopy()
	if spec.SecretRef.Namespace == m.source.values.Namespace {
		spec.SecretRef.Namespace = m.destination.values.Namespace
	}
	return spec
}
