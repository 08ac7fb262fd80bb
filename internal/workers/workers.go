// Package workers reads and writes Worker objects.
//
// Its writes leave the caller's spec alone. An operation works to the spec that
// it started with, even if the server answers with a newer one.
package workers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// Finalizer is the Worker controller's.
const Finalizer = "extensions.gardener.cloud/worker"

// ErrNil answers a call that was given no Worker.
var ErrNil = errors.New("the Worker is nil: pass the one to act on")

// Request returns the operation that the Worker's annotation asks for, or "".
func Request(worker *extensionsv1alpha1.Worker) string {
	return worker.Annotations[v1beta1constants.GardenerOperation]
}

// Finished reports whether the last operation was of the type and succeeded.
func Finished(worker *extensionsv1alpha1.Worker, operation gardencorev1beta1.LastOperationType) bool {
	last := worker.Status.LastOperation
	return last != nil && last.Type == operation && last.State == gardencorev1beta1.LastOperationStateSucceeded
}

// Unfinished reports whether the last operation is of the type and has not
// succeeded yet.
func Unfinished(worker *extensionsv1alpha1.Worker, operation gardencorev1beta1.LastOperationType) bool {
	last := worker.Status.LastOperation
	return last != nil && last.Type == operation && last.State != gardencorev1beta1.LastOperationStateSucceeded
}

// Migrated reports whether the Worker's machines have left this seed.
func Migrated(worker *extensionsv1alpha1.Worker) bool {
	return Finished(worker, gardencorev1beta1.LastOperationTypeMigrate)
}

// Get reads a Worker.
func Get(ctx context.Context, r client.Reader, key client.ObjectKey) (*extensionsv1alpha1.Worker, error) {
	worker := &extensionsv1alpha1.Worker{}
	if err := r.Get(ctx, key, worker); err != nil {
		return nil, fmt.Errorf("reading Worker %s: %w", key, err)
	}
	return worker, nil
}

// Find is [Get] that returns nil for a Worker that does not exist.
func Find(ctx context.Context, r client.Reader, key client.ObjectKey) (*extensionsv1alpha1.Worker, error) {
	worker, err := Get(ctx, r, key)
	return worker, client.IgnoreNotFound(err)
}

// Refresh brings the Worker's annotations, finalizers and status up to date.
func Refresh(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker) error {
	live, err := Get(ctx, r, client.ObjectKeyFromObject(worker))
	if err == nil {
		adopt(worker, live)
	}
	return err
}

// PatchStatus writes what change does to the status, whatever else has happened
// to the Worker.
func PatchStatus(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, change func(*extensionsv1alpha1.WorkerStatus)) error {
	changed := worker.DeepCopy()
	change(&changed.Status)
	if equality.Semantic.DeepEqual(changed.Status, worker.Status) {
		return nil
	}
	if err := c.Status().Patch(ctx, changed, client.MergeFrom(worker)); err != nil {
		return fmt.Errorf("writing the status of %s: %w", kube.Describe(worker), err)
	}
	adopt(worker, changed)
	return nil
}

// PutStatus writes what change does to the status, and fails with a conflict unless the stored
// Worker is still as seen. It returns the Worker as it is stored then.
func PutStatus(ctx context.Context, c client.Client, worker, seen *extensionsv1alpha1.Worker, change func(*extensionsv1alpha1.WorkerStatus)) (*extensionsv1alpha1.Worker, error) {
	changed := seen.DeepCopy()
	change(&changed.Status)
	err := write(worker, seen, changed, toStatus(ctx, c))
	return changed.DeepCopy(), err
}

// MergeStatus sends the given status fields as a JSON merge patch, in which nil
// removes a field.
func MergeStatus(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, fields map[string]any) error {
	patch, err := json.Marshal(map[string]any{"status": fields})
	if err != nil {
		return err
	}
	live := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: worker.Namespace, Name: worker.Name}}
	if err := c.Status().Patch(ctx, live, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("writing the status of %s: %w", kube.Describe(worker), err)
	}
	adopt(worker, live)
	return nil
}

// Decision changes a Worker that was just read from the server. It may leave it
// as it is, and it runs again if somebody else writes first.
type Decision func(live *extensionsv1alpha1.Worker) error

// Update writes a decision on the metadata or spec, under the resourceVersion
// that the decision saw.
func Update(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, decide Decision) error {
	return update(ctx, c, worker, decide, toObject(ctx, c))
}

// UpdateFresh is [Update] for a Worker that was just read or written. It reads that again only after a conflict.
func UpdateFresh(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, decide Decision) error {
	changed := worker.DeepCopy()
	err := decide(changed)
	if err == nil {
		err = write(worker, worker.DeepCopy(), changed, toObject(ctx, c))
	}
	if apierrors.IsConflict(err) {
		return Update(ctx, c, worker, decide)
	}
	return err
}

// UpdateStatus is [Update] for the status.
func UpdateStatus(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, decide Decision) error {
	return update(ctx, c, worker, decide, toStatus(ctx, c))
}

// sender sends a patch to a Worker or to its status.
type sender func(client.Object, client.Patch) error

func toObject(ctx context.Context, c client.Client) sender {
	return func(live client.Object, patch client.Patch) error { return c.Patch(ctx, live, patch) }
}

func toStatus(ctx context.Context, c client.Client) sender {
	return func(live client.Object, patch client.Patch) error { return c.Status().Patch(ctx, live, patch) }
}

func update(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker, decide Decision, send sender) error {
	return kube.OnConflict(func() error {
		seen, err := Get(ctx, r, client.ObjectKeyFromObject(worker))
		if err != nil {
			return err
		}
		changed := seen.DeepCopy()
		if err := decide(changed); err != nil {
			return err
		}
		return write(worker, seen, changed, send)
	})
}

func write(worker, seen, changed *extensionsv1alpha1.Worker, send sender) error {
	if !equality.Semantic.DeepEqual(seen, changed) {
		if err := send(changed, kube.LockedPatch(seen)); err != nil {
			return fmt.Errorf("writing %s: %w", kube.Describe(worker), err)
		}
	}
	adopt(worker, changed)
	return nil
}

func adopt(worker, live *extensionsv1alpha1.Worker) {
	worker.Labels, worker.Annotations, worker.Finalizers, worker.Status = live.Labels, live.Annotations, live.Finalizers, live.Status
	if live.DeletionTimestamp != nil {
		worker.DeletionTimestamp = live.DeletionTimestamp
	}
	// With a newer version and the older spec, an Update by the caller would
	// undo somebody's change.
	if worker.Generation == live.Generation {
		worker.ResourceVersion = live.ResourceVersion
	}
}
