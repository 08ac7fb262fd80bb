package actuatortest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/workerkit/workerkit/internal/kube"
)

const (
	statusSubresource = "status"
	scaleSubresource  = "scale"
)

// interceptors take over the requests that the fake client serves slowly, or not
// as an API server does.
func (s *store) interceptors() interceptor.Funcs {
	return interceptor.Funcs{
		Get: s.get, List: s.list, Update: s.update, Patch: s.patch, Delete: s.delete,
		Apply: func(ctx context.Context, c client.WithWatch, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			return s.applyConfiguration(ctx, c, "", config, new(client.ApplyOptions).ApplyOptions(opts).AsPatchOptions())
		},
		SubResourceGet: s.getSubresource, SubResourceUpdate: s.updateSubresource,
		SubResourcePatch: s.patchSubresource, SubResourceApply: s.applySubresource,
	}
}

func (s *store) update(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.UpdateOption) error {
	if err := s.checkPreconditions(object, object.GetUID(), ""); err != nil {
		return err
	}
	return c.Update(ctx, object, opts...)
}

func (s *store) delete(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.DeleteOption) error {
	if want := new(client.DeleteOptions).ApplyOptions(opts).Preconditions; want != nil {
		if err := s.checkPreconditions(object, ptr.Deref(want.UID, ""), ptr.Deref(want.ResourceVersion, "")); err != nil {
			return err
		}
	}
	return c.Delete(ctx, object, opts...)
}

func (s *store) patch(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	if patch.Type() == types.ApplyPatchType {
		return s.applyPatch(ctx, c, "", object, data, new(client.PatchOptions).ApplyOptions(opts).AsPatchOptions())
	}
	var sent metav1.PartialObjectMetadata
	// A JSON patch is a list and does not decode. Its test operation needs no help.
	if bytes.Contains(data, []byte(`"uid"`)) && json.Unmarshal(data, &sent) == nil {
		if err := s.checkPatchedIdentity(object, &sent); err != nil {
			return err
		}
	}
	return c.Patch(ctx, object, client.RawPatch(patch.Type(), data), opts...)
}

// checkPreconditions returns a conflict if the stored object has another UID or
// resourceVersion. An empty one is not compared.
func (s *store) checkPreconditions(object client.Object, uid types.UID, resourceVersion string) error {
	switch gvr, live := s.stored(object); {
	case live == nil:
		return nil
	case uid != "" && uid != live.GetUID():
		return apierrors.NewConflict(gvr.GroupResource(), live.GetName(), fmt.Errorf("precondition failed: the UID is %s, not %s", live.GetUID(), uid))
	case resourceVersion != "" && resourceVersion != live.GetResourceVersion():
		return apierrors.NewConflict(gvr.GroupResource(), live.GetName(),
			fmt.Errorf("precondition failed: the resourceVersion is %s, not %s", live.GetResourceVersion(), resourceVersion))
	default:
		return nil
	}
}

// checkPatchedIdentity is checkPreconditions for a patch. There, an API server takes
// another UID for a change of an immutable field, and answers Invalid.
func (s *store) checkPatchedIdentity(object client.Object, sent metav1.Object) error {
	if err := s.checkPreconditions(object, "", sent.GetResourceVersion()); err != nil {
		return err
	}
	gvr, live := s.stored(object)
	if live == nil || sent.GetUID() == "" || sent.GetUID() == live.GetUID() {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: gvr.Group, Kind: kube.Kind(object)}, live.GetName(),
		validation.ValidateImmutableField(sent.GetUID(), live.GetUID(), field.NewPath("metadata", "uid")))
}

func (s *store) getSubresource(ctx context.Context, c client.Client, name string, object, into client.Object, opts ...client.SubResourceGetOption) error {
	if name != scaleSubresource {
		return c.SubResource(name).Get(ctx, object, into, opts...)
	}
	scale, err := s.scaleOf(object)
	if err != nil {
		return err
	}
	return convert(scale, into)
}

func (s *store) updateSubresource(ctx context.Context, c client.Client, name string, object client.Object, opts ...client.SubResourceUpdateOption) error {
	if name == scaleSubresource {
		return s.updateScale(object, new(client.SubResourceUpdateOptions).ApplyOptions(opts))
	}
	if err := s.checkPreconditions(object, object.GetUID(), ""); err != nil {
		return err
	}
	return c.SubResource(name).Update(ctx, object, opts...)
}

func (s *store) patchSubresource(ctx context.Context, c client.Client, name string, object client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	options := new(client.SubResourcePatchOptions).ApplyOptions(opts)
	if name == scaleSubresource {
		return s.patchScale(object, patch, options)
	}
	if patch.Type() != types.ApplyPatchType {
		return c.SubResource(name).Patch(ctx, object, patch, opts...)
	}
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	return s.applyPatch(ctx, c, name, object, data, options.AsPatchOptions())
}

func (s *store) applySubresource(ctx context.Context, c client.Client, name string, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return s.applyConfiguration(ctx, c, name, config, new(client.SubResourceApplyOptions).ApplyOpts(opts).AsPatchOptions())
}
