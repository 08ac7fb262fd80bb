package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// This file has the writes of a move. Package lifecycle has decided on each.

// errGone means that a Worker was deleted after it had been observed.
var errGone = errors.New("the Worker is gone")

func (m *move) take(ctx context.Context, step lifecycle.Step) error {
	own, other := &m.source, &m.destination
	if step.On == lifecycle.Destination {
		own, other = other, own
	}
	record := func(worker *extensionsv1alpha1.Worker) { step.Record(worker, own.end, other.end) }
	switch step.Action {
	case lifecycle.Claim:
		err := own.write(ctx, record)
		m.claimed = err == nil
		return err
	case lifecycle.AskMigrate:
		return m.await(ctx, step, own, v1beta1constants.GardenerOperationMigrate, own.end.Migrating)
	case lifecycle.Create:
		return m.create(ctx, record)
	case lifecycle.Receive:
		return m.receive(ctx, own, other)
	case lifecycle.Grant:
		if step.On == lifecycle.Source {
			if err := m.updateLeftBehind(ctx); err != nil {
				return err
			}
		}
		return own.write(ctx, record)
	case lifecycle.Take:
		return own.write(ctx, record, func(worker *extensionsv1alpha1.Worker) { inherit(worker, other.worker) })
	case lifecycle.AskRestore:
		return m.restoreDestination(ctx, step)
	case lifecycle.Remove:
		return m.remove(ctx, own, record)
	default:
		return own.write(ctx, record)
	}
}

// write changes the Worker, unless somebody else has since it was observed.
func (s *side) write(ctx context.Context, changes ...func(*extensionsv1alpha1.Worker)) error {
	changed := s.worker.DeepCopy()
	for _, change := range changes {
		change(changed)
	}
	return s.stored(changed, s.client.Patch(ctx, changed, kube.LockedPatch(s.worker)))
}

func (s *side) stored(written *extensionsv1alpha1.Worker, err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return errGone
	case err != nil:
		return fmt.Errorf("writing %s in the %s: %w", kube.Describe(written), s.role, err)
	default:
		s.worker = written
		return nil
	}
}

func (m *move) restoreDestination(ctx context.Context, step lifecycle.Step) error {
	if m.result.Snapshot == nil {
		if err := m.readSnapshot(); err != nil {
			return err
		}
	}
	return m.await(ctx, step, &m.destination, v1beta1constants.GardenerOperationRestore, m.destination.end.Restoring)
}

// await asks for an operation, and returns when the route has another step or the
// request is gone. A request from an earlier call is made anew, which ends the
// extension's back-off.
func (m *move) await(ctx context.Context, step lifecycle.Step, s *side, operation string, pending bool) error {
	if s.requested != operation {
		m.progress(announcements[step])
	}
	if s.requested != operation || !pending {
		if err := s.write(ctx, func(worker *extensionsv1alpha1.Worker) { annotate(worker, operation) }); err != nil {
			return err
		}
		s.requested = operation
		s.remember(s.worker)
	}
	reports := s.follow(false)
	return reports.explain(wait.Until(ctx, m.timeout, nil, func(ctx context.Context) (wait.Status, error) {
		changed, err := s.changed(ctx)
		if changed {
			var next lifecycle.Step
			if next, err = m.route(ctx); err != nil || next != step || workers.Request(s.worker) != operation {
				return wait.Status{}, err
			}
		}
		return wait.For("the extension in the %s to %s Worker %s", s.role, operation, s.key()), cmp.Or(err, reports.read(s.worker))
	}))
}

var announcements = map[lifecycle.Step]string{
	{Action: lifecycle.AskMigrate, On: lifecycle.Source}:      "Migrating the source: stop MCM, save the final snapshot, remove the machine objects",
	{Action: lifecycle.AskMigrate, On: lifecycle.Destination}: "Migrating the Worker that an earlier move has left in the destination",
	{Action: lifecycle.AskRestore, On: lifecycle.Destination}: "Restoring the destination: create the machine objects, start MCM, wait for the machines",
}

func (m *move) create(ctx context.Context, record func(*extensionsv1alpha1.Worker)) error {
	worker := m.destination.object()
	inherit(worker, m.source.worker)
	annotate(worker, v1beta1constants.GardenerOperationWaitForState)
	record(worker)
	if err := m.destination.client.Create(ctx, worker); err != nil {
		return fmt.Errorf("creating %s in the destination: %w", kube.Describe(worker), err)
	}
	return nil
}

func inherit(worker, from *extensionsv1alpha1.Worker) {
	worker.Labels = labels.Merge(worker.Labels, from.Labels)
	worker.Annotations = labels.Merge(worker.Annotations, lifecycle.WithoutMarks(from.Annotations))
	for _, key := range workers.ReplayAnnotations {
		if from.Annotations[key] == "" {
			delete(worker.Annotations, key) // It has served its replay.
		}
	}
	for _, key := range rollout.ControlAnnotations {
		if _, set := from.Annotations[key]; !set {
			delete(worker.Annotations, key)
		}
	}
	worker.Spec = *from.Spec.DeepCopy()
	if worker.Spec.SecretRef.Namespace == from.Namespace {
		worker.Spec.SecretRef.Namespace = worker.Namespace
	}
}

// updateLeftBehind gives a Worker of an earlier move the current spec. At the take it may
// be terminating, and Gardener's webhook then refuses a new spec.
func (m *move) updateLeftBehind(ctx context.Context) error {
	update := func(worker *extensionsv1alpha1.Worker) { inherit(worker, m.source.worker) }
	updated := m.destination.worker.DeepCopy()
	update(updated)
	if equality.Semantic.DeepEqual(updated.Spec, m.destination.worker.Spec) {
		return nil
	}
	return m.destination.write(ctx, update)
}

// receive copies the snapshot, and what else of the status a move keeps.
func (m *move) receive(ctx context.Context, to, from *side) error {
	status := from.worker.Status.DeepCopy()
	snapshot, err := state.Decode(status.State.Raw)
	if err != nil {
		return fmt.Errorf("%s in the %s: %w", kube.Describe(from.worker), from.role, err)
	}
	m.result.Snapshot = snapshot
	m.progress(fmt.Sprintf("Handing over %s (%d bytes)", prose.Count(len(snapshot.Machines()), "machine"), len(status.State.Raw)))
	resources, err := from.readResources(ctx, status.Resources)
	if err != nil {
		return err
	}
	if err := cmp.Or(state.CheckSize(to.worker, status.State.Raw), to.putResources(ctx, status.Resources, resources)); err != nil {
		return err
	}
	changed := to.worker.DeepCopy()
	changed.Status.State, changed.Status.Resources = status.State, status.Resources
	// With providerStatus, an image that the CloudProfile has dropped still resolves.
	changed.Status.ProviderStatus = cmp.Or(status.ProviderStatus, changed.Status.ProviderStatus)
	return to.stored(changed, to.client.Status().Patch(ctx, changed, kube.LockedPatch(to.worker)))
}

// remove deletes the very version of a Worker that it found on standby. Nothing is left
// for its extension to do, so it does not wait for that.
func (m *move) remove(ctx context.Context, s *side, record func(*extensionsv1alpha1.Worker)) error {
	if s == &m.source {
		if err := m.verify(ctx); err != nil {
			return err
		}
		m.progress("Deleting the source Worker")
	}
	if err := s.write(ctx, record, confirmDeletion, func(worker *extensionsv1alpha1.Worker) { controllerutil.RemoveFinalizer(worker, workers.Finalizer) }); err != nil {
		return err
	}
	uid := s.worker.UID
	if err := s.client.Delete(ctx, s.worker, kube.SameVersion(s.worker)); err != nil {
		return client.IgnoreNotFound(err)
	}
	return wait.Until(ctx, m.timeout, nil, func(ctx context.Context) (wait.Status, error) {
		live, err := workers.Find(ctx, s.client, s.key())
		if live == nil || live.UID != uid {
			return wait.Status{}, err
		}
		return wait.For("the finalizers %v of Worker %s in the %s to be removed", live.Finalizers, s.key(), s.role), nil
	})
}
