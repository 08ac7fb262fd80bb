package actuatortest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/applyconfigurations"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// builtInSchemas are slow to parse, and most tests apply nothing.
var builtInSchemas = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(clientgoscheme.Scheme) })

// fieldManager returns the API server's own field manager, for unstructured objects.
func fieldManager(gvk schema.GroupVersionKind, subresource string) (*managedfields.FieldManager, error) {
	schemas := managedfields.NewDeducedTypeConverter()
	// Programs add their own kinds to client-go's scheme, so the scheme cannot tell.
	probe := &unstructured.Unstructured{}
	probe.SetGroupVersionKind(gvk)
	if _, err := builtInSchemas().ObjectToTyped(probe); err == nil {
		schemas = builtInSchemas()
	}
	return managedfields.NewDefaultCRDFieldManager(schemas, oneVersion{}, unstructuredscheme.NewUnstructuredDefaulter(),
		unstructuredscheme.NewUnstructuredCreator(), gvk, gvk.GroupVersion(), subresource, nil)
}

// oneVersion converts nothing, because the seed has each kind in one version. A
// field manager calls only ConvertToVersion.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(object runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return object, nil
}

// trackUpdate records who owns the changed fields. For speed, the record of an
// object starts with its first apply.
func (s *store) trackUpdate(before, after client.Object, manager string) error {
	if len(before.GetManagedFields()) == 0 {
		return nil
	}
	gvk, err := apiutil.GVKForObject(after, s.scheme)
	if err != nil {
		return err
	}
	fields, err := fieldManager(gvk, "")
	if err != nil {
		return err
	}
	from, err := toUnstructured(before, gvk)
	if err != nil {
		return err
	}
	to, err := toUnstructured(after, gvk)
	if err != nil {
		return err
	}
	after.SetManagedFields(fields.UpdateNoErrors(from, to, cmp.Or(manager, "unknown")).(client.Object).GetManagedFields())
	return nil
}

func (s *store) applyConfiguration(ctx context.Context, c client.Reader, subresource string, config runtime.ApplyConfiguration, options *metav1.PatchOptions) error {
	object := &unstructured.Unstructured{}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if err := object.UnmarshalJSON(data); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if err := s.applyPatch(ctx, c, subresource, object, data, options); err != nil {
		return err
	}
	if data, err = object.MarshalJSON(); err != nil {
		return err
	}
	return json.Unmarshal(data, config)
}

// applyPatch is server-side apply. It puts the result into object.
func (s *store) applyPatch(ctx context.Context, c client.Reader, subresource string, object client.Object, data []byte, options *metav1.PatchOptions) error {
	if subresource != "" && subresource != statusSubresource {
		return fmt.Errorf("the seed in memory has no server-side apply for the %s subresource: send a merge patch or an update", subresource)
	}
	if faults := metav1validation.ValidatePatchOptions(options, types.ApplyPatchType); len(faults) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "PatchOptions"}, "", faults)
	}
	gvk, err := apiutil.GVKForObject(object, s.scheme)
	if err != nil {
		return err
	}
	config := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(data, &config.Object); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	config.SetNamespace(object.GetNamespace())
	// The read also adds a kind that is unknown so far to the scheme.
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil && (subresource != "" || !apierrors.IsNotFound(err)) {
		return err
	}
	if err := s.checkPatchedIdentity(object, config); err != nil {
		return err
	}
	gvr, before := s.stored(object)
	if before != nil {
		live.SetManagedFields(before.GetManagedFields())
	} else if config.GetUID() != "" {
		return apierrors.NewConflict(gvr.GroupResource(), object.GetName(), fmt.Errorf("no object has the UID %s", config.GetUID()))
	}
	after, err := s.merge(live, config, subresource, options)
	if err != nil {
		return err
	}
	if len(options.DryRun) == 0 {
		if err := s.writeApplied(gvr, before, after); err != nil {
			return err
		}
	}
	after.GetObjectKind().SetGroupVersionKind(gvk)
	return convert(after, object)
}

// merge returns the live object with the configuration applied, in the type that is stored.
func (s *store) merge(live, config *unstructured.Unstructured, subresource string, options *metav1.PatchOptions) (client.Object, error) {
	gvk := live.GroupVersionKind()
	empty, err := s.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	if subresource == statusSubresource {
		maps.DeleteFunc(config.Object, func(key string, _ any) bool { return key != "apiVersion" && key != "kind" && key != "status" })
	} else if fieldOf(empty, "Status").IsValid() {
		delete(config.Object, "status")
	}
	fields, err := fieldManager(gvk, subresource)
	if err != nil {
		return nil, err
	}
	merged, err := fields.Apply(live, config, options.FieldManager, options.Force != nil && *options.Force)
	if err != nil {
		return nil, err
	}
	result := empty.(client.Object)
	if err := convert(merged, result); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	result.SetDeletionTimestamp(live.GetDeletionTimestamp())
	return result, nil
}

func (s *store) writeApplied(gvr schema.GroupVersionResource, before, after client.Object) error {
	if before == nil {
		return s.Create(gvr, after, after.GetNamespace())
	}
	if after.GetDeletionTimestamp() != nil && len(after.GetFinalizers()) == 0 {
		return s.Delete(gvr, after.GetNamespace(), after.GetName())
	}
	// Compared as JSON, because a raw extension may differ in the order of its keys.
	gvk := after.GetObjectKind().GroupVersionKind()
	from, err := toUnstructured(before, gvk)
	if err != nil {
		return err
	}
	to, err := toUnstructured(after, gvk)
	if err != nil || equality.Semantic.DeepEqual(from, to) {
		return err
	}
	return s.replace(gvr, before, after)
}

func toUnstructured(object client.Object, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	object = object.DeepCopyObject().(client.Object)
	object.GetObjectKind().SetGroupVersionKind(gvk)
	result := &unstructured.Unstructured{}
	return result, convert(object, result)
}

// convert replaces the content of one object with that of another, through JSON.
func convert(from, into runtime.Object) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return json.Unmarshal(data, into)
}
