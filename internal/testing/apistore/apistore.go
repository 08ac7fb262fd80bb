// Package apistore is an API server in memory for tests that make thousands of
// moves. The client of actuatortest.Seed does more, and is too slow for those.
package apistore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfield "k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// Store is a client whose objects are those of one namespace. It has finalizers,
// generations, the status subresource, preconditions and merge patches. It is not
// safe for concurrent writes.
type Store struct {
	client.Client // nil, so a call that is not served here panics
	// Admit, if set, sees each change before it is stored, and may add to it.
	// before is nil for a new object.
	Admit func(before, after client.Object)

	name string
	// objects has them by kind and name. A stored object is never changed.
	objects map[string]map[string]client.Object
	version int
}

// New returns an empty Store. Its UIDs start with name, and are the same on every run.
func New(name string) *Store {
	return &Store{name: name, objects: map[string]map[string]client.Object{}}
}

// Peek returns the stored object of type T, or nil. The caller must not change it.
func Peek[T client.Object](s *Store, name string) T {
	stored, _ := s.objects[reflect.TypeFor[T]().Elem().Name()][name].(T)
	return stored
}

// PeekAll is [Peek] for all objects of type T, ordered by name.
func PeekAll[T client.Object](s *Store) (all []T) {
	stored := s.objects[reflect.TypeFor[T]().Elem().Name()]
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		all = append(all, stored[name].(T))
	}
	return all
}

// Gone reports whether the change that led to o removes it.
func Gone(o client.Object) bool {
	return o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0
}

func resourceOf(o client.Object) schema.GroupResource {
	return schema.GroupResource{Resource: kube.Kind(o)}
}

func clone(o client.Object) client.Object { return o.DeepCopyObject().(client.Object) }

func field(o client.Object, name string) reflect.Value {
	return reflect.ValueOf(o).Elem().FieldByName(name)
}

// answer copies a stored object into the caller's.
func answer(into, stored client.Object) {
	if partial, ok := into.(*metav1.PartialObjectMetadata); ok {
		partial.ObjectMeta = field(clone(stored), "ObjectMeta").Interface().(metav1.ObjectMeta)
		return
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(clone(stored)).Elem())
}

func (s *Store) find(like client.Object, name string) (client.Object, error) {
	if stored := s.objects[kube.Kind(like)][name]; stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(resourceOf(like), name)
}

// Get implements [client.Reader].
func (s *Store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	stored, err := s.find(into, key.Name)
	if err == nil {
		answer(into, stored)
	}
	return err
}

// List implements [client.Reader].
func (s *Store) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	selector, shared := options.LabelSelector, ptr.Deref(options.UnsafeDisableDeepCopy, false)
	all := s.objects[strings.TrimSuffix(kube.Kind(list), "List")]
	var items []runtime.Object
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if selector != nil && !selector.Matches(labels.Set(all[name].GetLabels())) {
			continue
		}
		item := all[name]
		if _, partial := list.(*metav1.PartialObjectMetadataList); partial {
			item = &metav1.PartialObjectMetadata{}
			answer(item, all[name])
		} else if !shared {
			item = clone(item)
		}
		items = append(items, item)
	}
	return meta.SetList(list, items)
}

// Create implements [client.Writer].
func (s *Store) Create(_ context.Context, o client.Object, _ ...client.CreateOption) error {
	if _, err := s.find(o, o.GetName()); err == nil {
		return apierrors.NewAlreadyExists(resourceOf(o), o.GetName())
	}
	next := clone(o)
	next.SetUID(types.UID(s.name + "-" + strconv.Itoa(s.version+1)))
	next.SetDeletionTimestamp(nil)
	next.SetGeneration(1)
	next.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	if status := field(next, "Status"); status.IsValid() {
		status.SetZero()
	}
	s.store(next)
	answer(o, next)
	return nil
}

func (s *Store) store(o client.Object) {
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	kind := kube.Kind(o)
	if s.objects[kind] == nil {
		s.objects[kind] = map[string]client.Object{}
	}
	if s.Admit != nil {
		s.Admit(s.objects[kind][o.GetName()], o)
	}
	s.objects[kind][o.GetName()] = o
	if Gone(o) {
		delete(s.objects[kind], o.GetName())
	}
}

// check applies the preconditions that are not empty.
func check(stored client.Object, uid types.UID, version string) error {
	if uid != "" && uid != stored.GetUID() || version != "" && version != stored.GetResourceVersion() {
		return apierrors.NewConflict(resourceOf(stored), stored.GetName(), errors.New("the object has been modified"))
	}
	return nil
}

func checkFinalizers(stored, next client.Object) error {
	if stored.GetDeletionTimestamp() == nil || sets.New(stored.GetFinalizers()...).HasAll(next.GetFinalizers()...) {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Kind: kube.Kind(stored)}, stored.GetName(), utilfield.ErrorList{
		utilfield.Forbidden(utilfield.NewPath("metadata", "finalizers"), "no new finalizers can be added if the object is being deleted"),
	})
}

// write applies the patch, or o itself if there is none, to the status or to the rest.
func (s *Store) write(o client.Object, patch client.Patch, toStatus bool) error {
	stored, err := s.find(o, o.GetName())
	if err != nil {
		return err
	}
	sent := clone(o)
	if patch != nil {
		if sent, err = patched(stored, o, patch); err != nil {
			return err
		}
	}
	if err := check(stored, sent.GetUID(), sent.GetResourceVersion()); err != nil {
		return err
	}
	next, status := sent, field(stored, "Status")
	if toStatus {
		next, status = clone(stored), field(sent, "Status")
	}
	if status.IsValid() {
		field(next, "Status").Set(status)
	}
	if err := checkFinalizers(stored, next); err != nil {
		return err
	}
	next.SetUID(stored.GetUID())
	next.SetResourceVersion(stored.GetResourceVersion())
	next.SetDeletionTimestamp(stored.GetDeletionTimestamp())
	differs := func(name string) bool {
		return field(next, name).IsValid() && !equality.Semantic.DeepEqual(field(next, name).Addr().Interface(), field(stored, name).Addr().Interface())
	}
	if !toStatus && differs("Spec") {
		next.SetGeneration(stored.GetGeneration() + 1)
	}
	// A write that changes nothing keeps the version, so it fails nobody's precondition.
	if toStatus && differs("Status") || !toStatus && (differs("ObjectMeta") || !status.IsValid() && !equality.Semantic.DeepEqual(stored, next)) {
		s.store(next)
	}
	answer(o, next)
	return nil
}

// patched converts only the parts that the patch names, which is what makes it quick.
func patched(stored, o client.Object, patch client.Patch) (client.Object, error) {
	data, err := patch.Data(o)
	var changes map[string]any
	if err := errors.Join(err, json.Unmarshal(data, &changes)); err != nil || patch.Type() != types.MergePatchType {
		return nil, errors.Join(fmt.Errorf("cannot apply the %s %s", patch.Type(), data), err)
	}
	next := clone(stored)
	for key, change := range changes {
		part := field(next, map[string]string{"metadata": "ObjectMeta", "spec": "Spec", "status": "Status"}[key])
		if !part.IsValid() {
			return next, mergeInto(reflect.ValueOf(next).Elem(), changes)
		}
		if err := mergeInto(part, change); err != nil {
			return nil, err
		}
	}
	return next, nil
}

func mergeInto(part reflect.Value, change any) error {
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(part.Addr().Interface())
	after, _ := merge(before, change).(map[string]any)
	part.SetZero()
	return errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(after, part.Addr().Interface()))
}

// merge is RFC 7386.
func merge(target, patch any) any {
	changes, isObject := patch.(map[string]any)
	if !isObject {
		return patch
	}
	merged, isObject := target.(map[string]any)
	if !isObject {
		merged = map[string]any{}
	}
	for key, change := range changes {
		merged[key] = merge(merged[key], change)
		if change == nil {
			delete(merged, key)
		}
	}
	return merged
}

// Update implements [client.Writer].
func (s *Store) Update(_ context.Context, o client.Object, _ ...client.UpdateOption) error {
	return s.write(o, nil, false)
}

// Patch implements [client.Writer].
func (s *Store) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.PatchOption) error {
	return s.write(o, patch, false)
}

// Delete implements [client.Writer].
func (s *Store) Delete(_ context.Context, o client.Object, opts ...client.DeleteOption) error {
	stored, err := s.find(o, o.GetName())
	if only := new(client.DeleteOptions).ApplyOptions(opts).Preconditions; err == nil && only != nil {
		err = check(stored, ptr.Deref(only.UID, ""), ptr.Deref(only.ResourceVersion, ""))
	}
	if err != nil || stored.GetDeletionTimestamp() != nil {
		return err
	}
	next := clone(stored)
	next.SetDeletionTimestamp(new(metav1.Now().Rfc3339Copy()))
	next.SetGeneration(next.GetGeneration() + 1)
	s.store(next)
	return nil
}

// Status implements [client.StatusClient].
func (s *Store) Status() client.SubResourceWriter { return s.SubResource("status") }

// SubResource implements [client.SubResourceClientConstructor].
func (s *Store) SubResource(string) client.SubResourceClient { return statusOf{store: s} }

type statusOf struct {
	client.SubResourceClient
	store *Store
}

func (s statusOf) Update(_ context.Context, o client.Object, _ ...client.SubResourceUpdateOption) error {
	return s.store.write(o, nil, true)
}

func (s statusOf) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.store.write(o, patch, true)
}
