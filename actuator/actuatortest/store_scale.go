package actuatortest

import (
	"cmp"
	"encoding/json"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// replicaFields returns the wanted and the actual replicas of an object, and nil
// for a kind whose scale the seed does not serve.
func replicaFields(object client.Object) (wanted *int32, actual int32) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, new(int32(1)))
		return o.Spec.Replicas, o.Status.Replicas
	case *appsv1.StatefulSet:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, new(int32(1)))
		return o.Spec.Replicas, o.Status.Replicas
	case *machinev1alpha1.MachineDeployment:
		return &o.Spec.Replicas, o.Status.Replicas
	case *machinev1alpha1.MachineSet:
		return &o.Spec.Replicas, o.Status.Replicas
	default:
		return nil, 0
	}
}

func (s *store) scaleOf(object client.Object) (*autoscalingv1.Scale, error) {
	gvr, live := s.stored(object)
	if live == nil {
		return nil, apierrors.NewNotFound(gvr.GroupResource(), object.GetName())
	}
	wanted, actual := replicaFields(live.DeepCopyObject().(client.Object))
	if wanted == nil {
		return nil, fmt.Errorf("the seed in memory has no scale subresource for %s: patch spec.replicas", gvr.Resource)
	}
	return &autoscalingv1.Scale{
		TypeMeta: metav1.TypeMeta{APIVersion: autoscalingv1.SchemeGroupVersion.String(), Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: live.GetNamespace(), Name: live.GetName(), UID: live.GetUID(),
			ResourceVersion: live.GetResourceVersion(), CreationTimestamp: live.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: *wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: actual},
	}, nil
}

func (s *store) updateScale(object client.Object, options *client.SubResourceUpdateOptions) error {
	if options.SubResourceBody == nil {
		return apierrors.NewBadRequest("an update of the scale subresource needs a Scale: pass client.WithSubResourceBody")
	}
	var scale autoscalingv1.Scale
	if err := convert(options.SubResourceBody, &scale); err != nil {
		return err
	}
	return s.writeScale(object, &scale, options.SubResourceBody, options.AsUpdateOptions())
}

func (s *store) patchScale(object client.Object, patch client.Patch, options *client.SubResourcePatchOptions) error {
	if patch.Type() != types.MergePatchType && patch.Type() != types.StrategicMergePatchType {
		return fmt.Errorf("the seed in memory takes no %s for the scale subresource: send a merge patch or an update", patch.Type())
	}
	scale, err := s.scaleOf(object)
	if err != nil {
		return err
	}
	data, err := patch.Data(cmp.Or(options.SubResourceBody, object))
	if err != nil {
		return err
	}
	before, err := json.Marshal(scale)
	if err != nil {
		return err
	}
	// The spec of a Scale has no list, so the two kinds of merge patch do the same.
	after, err := strategicpatch.StrategicMergePatch(before, data, scale)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	var patched autoscalingv1.Scale
	if err := json.Unmarshal(after, &patched); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	sent := options.AsPatchOptions()
	return s.writeScale(object, &patched, options.SubResourceBody, &metav1.UpdateOptions{DryRun: sent.DryRun, FieldManager: sent.FieldManager})
}

// writeScale changes the replicas of the stored object, and nothing else. It puts
// the new Scale into answer, unless that is nil.
func (s *store) writeScale(object client.Object, scale *autoscalingv1.Scale, answer client.Object, options *metav1.UpdateOptions) error {
	result, err := s.scaleOf(object)
	if err != nil {
		return err
	}
	if err := s.checkPreconditions(object, scale.UID, scale.ResourceVersion); err != nil {
		return err
	}
	if faults := validation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas")); len(faults) > 0 {
		return apierrors.NewInvalid(result.GroupVersionKind().GroupKind(), result.Name, faults)
	}
	if scale.Spec != result.Spec && len(options.DryRun) == 0 {
		gvr, live := s.stored(object)
		scaled := live.DeepCopyObject().(client.Object)
		wanted, _ := replicaFields(scaled)
		*wanted = scale.Spec.Replicas
		if err := s.Update(gvr, scaled, scaled.GetNamespace(), *options); err != nil {
			return err
		}
		result.ResourceVersion = scaled.GetResourceVersion()
	}
	if answer == nil {
		return nil
	}
	result.Spec = scale.Spec
	return convert(result, answer)
}
