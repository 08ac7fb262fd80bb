package component

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// Restore deploys the Worker with the state and the referenced resources that
// shootState holds for it, and asks for a Restore.
//
// State that the Worker has already stays, unless the Worker was migrated: the machines have run
// in another seed since that state was saved. If both states have a counter,
// the newer one wins. With a nil shootState it
// stays in any case, which undoes a migration that went no further.
func (w *Worker) Restore(ctx context.Context, shootState *gardencorev1beta1.ShootState) error {
	saved := state.FromShootState(shootState, w.values.Name)
	if _, err := state.Decode(saved); err != nil {
		return fmt.Errorf("the ShootState's entry for Worker %s: %w", w.key(), err)
	}
	if err := w.deploy(ctx, v1beta1constants.GardenerOperationWaitForState, w.fillSpec); err != nil {
		return err
	}
	if shootState != nil {
		entry := cmp.Or(workers.Entry(shootState, w.values.Name), &gardencorev1beta1.ExtensionResourceState{})
		if err := w.putResources(ctx, entry.Resources, shootState.Spec.Resources); err != nil {
			return err
		}
		if err := w.putState(ctx, saved, entry.Resources); err != nil {
			return err
		}
	}
	return w.request(ctx, v1beta1constants.GardenerOperationRestore)
}

func (w *Worker) putState(ctx context.Context, saved []byte, resources []gardencorev1beta1.NamedResourceReference) error {
	return workers.UpdateStatus(ctx, w.client, w.object(), func(live *extensionsv1alpha1.Worker) error {
		view := lifecycle.Glance(live)
		if !view.Accepts(saved) {
			return nil
		}
		if jsonx.Blank(saved) && view.HasSealedSnapshot() {
			return fmt.Errorf("%w from the ShootState, and the snapshot in %s may be the only one: pass a nil ShootState to restore it, or remove it",
				restore.ErrMissingState, kube.Describe(live))
		}
		live.Status.State, live.Status.Resources = rawState(saved), resources
		return state.CheckSize(live, saved)
	})
}

// putResources applies the objects that the Worker's status refers to.
func (w *Worker) putResources(ctx context.Context, wanted []gardencorev1beta1.NamedResourceReference, saved []gardencorev1beta1.ResourceData) error {
	for _, resource := range saved {
		if !slices.ContainsFunc(wanted, func(r gardencorev1beta1.NamedResourceReference) bool {
			return r.ResourceRef == resource.CrossVersionObjectReference
		}) {
			continue
		}
		if err := w.putResource(ctx, resource); err != nil {
			return fmt.Errorf("restoring %s %s/%s for Worker %s: %w", resource.Kind, w.values.Namespace, resource.Name, w.values.Name, err)
		}
	}
	return nil
}

func (w *Worker) putResource(ctx context.Context, saved gardencorev1beta1.ResourceData) error {
	var stored unstructured.Unstructured
	if err := json.Unmarshal(saved.Data.Raw, &stored.Object); err != nil {
		return err
	}
	// Of the metadata, only labels and annotations hold in another cluster.
	object := &unstructured.Unstructured{Object: maps.Clone(stored.Object)}
	delete(object.Object, "metadata")
	object.SetAPIVersion(saved.APIVersion)
	object.SetKind(saved.Kind)
	object.SetNamespace(w.values.Namespace)
	object.SetName(saved.Name)
	object.SetLabels(stored.GetLabels())
	object.SetAnnotations(stored.GetAnnotations())
	if err := w.client.Create(ctx, object.DeepCopy()); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return w.client.Patch(ctx, object, client.Merge)
}

// readResources reads what putResources applies.
func (w *Worker) readResources(ctx context.Context, references []gardencorev1beta1.NamedResourceReference) ([]gardencorev1beta1.ResourceData, error) {
	var all []gardencorev1beta1.ResourceData
	for _, reference := range references {
		ref := reference.ResourceRef
		object := &unstructured.Unstructured{}
		object.SetAPIVersion(ref.APIVersion)
		object.SetKind(ref.Kind)
		if err := w.client.Get(ctx, client.ObjectKey{Namespace: w.values.Namespace, Name: ref.Name}, object); err != nil {
			return nil, fmt.Errorf("reading %s %s, to which the status of Worker %s refers: %w", ref.Kind, ref.Name, w.key(), err)
		}
		data, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		all = append(all, gardencorev1beta1.ResourceData{CrossVersionObjectReference: ref, Data: runtime.RawExtension{Raw: data}})
	}
	return all, nil
}

// rawState returns nil for no state.
func rawState(saved []byte) *runtime.RawExtension {
	if len(saved) == 0 {
		return nil
	}
	return &runtime.RawExtension{Raw: bytes.Clone(saved)}
}
