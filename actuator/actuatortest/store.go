package actuatortest

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/workerkit/workerkit/internal/workers"
)

// etcdLimit is the size above which etcd refuses an object by default.
const etcdLimit = 1536 << 10

// withStatus returns an object of each kind that has a status.
func withStatus(scheme *runtime.Scheme) (all []client.Object) {
	for _, kind := range scheme.AllKnownTypes() {
		if object, ok := reflect.New(kind).Interface().(client.Object); ok && fieldOf(object, "Status").IsValid() {
			all = append(all, object)
		}
	}
	return all
}

// store lies under the fake client, and adds what an API server does and the
// fake does not: UIDs, generations, a size limit, and watches that never overflow.
type store struct {
	clienttesting.ObjectTracker
	scheme *runtime.Scheme
	// shelves hold each object once more, by resource and namespace and in the
	// order of their names. A shelved object is replaced, and never changed.
	shelves map[shelf][]client.Object
	// revision is the last resourceVersion. All objects share the counter, as in etcd.
	revision uint64
	// changed is told of every write.
	changed func(schema.GroupVersionResource, watch.Event)
}

type shelf struct {
	resource  schema.GroupVersionResource
	namespace string
}

func newStore(scheme *runtime.Scheme, changed func(schema.GroupVersionResource, watch.Event)) *store {
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	return &store{ObjectTracker: tracker, scheme: scheme, shelves: map[shelf][]client.Object{}, changed: changed}
}

func (s *store) Create(gvr schema.GroupVersionResource, object runtime.Object, namespace string, opts ...metav1.CreateOptions) error {
	if _, err := s.Get(gvr, namespace, object.(client.Object).GetName()); err == nil {
		return apierrors.NewAlreadyExists(gvr.GroupResource(), object.(client.Object).GetName())
	}
	created := object.(client.Object)
	created.SetUID(uuid.NewUUID())
	created.SetResourceVersion(s.nextRevision())
	created.SetGeneration(1)
	created.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	if status := fieldOf(object, "Status"); status.IsValid() {
		status.SetZero()
	}
	return s.publish(gvr, watch.Added, object, s.ObjectTracker.Create(gvr, object, namespace, opts...))
}

func (s *store) Update(gvr schema.GroupVersionResource, object runtime.Object, namespace string, opts ...metav1.UpdateOptions) error {
	old, err := s.Get(gvr, namespace, object.(client.Object).GetName())
	if err != nil {
		return err
	}
	before, after := old.(client.Object), object.(client.Object)
	var manager string
	for _, options := range opts {
		manager = options.FieldManager
	}
	if err := s.trackUpdate(before, after, manager); err != nil {
		return err
	}
	return s.replace(gvr, before, after)
}

func (s *store) replace(gvr schema.GroupVersionResource, before, after client.Object) error {
	if worker, ok := after.(*extensionsv1alpha1.Worker); ok && len(workers.State(worker)) > etcdLimit {
		return apierrors.NewRequestEntityTooLargeError("etcdserver: request is too large")
	}
	after.SetUID(before.GetUID())
	after.SetResourceVersion(s.nextRevision())
	after.SetCreationTimestamp(before.GetCreationTimestamp())
	after.SetGeneration(before.GetGeneration())
	if spec := fieldOf(after, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), fieldOf(before, "Spec").Interface()) ||
		before.GetDeletionTimestamp() == nil && after.GetDeletionTimestamp() != nil {
		after.SetGeneration(before.GetGeneration() + 1)
	}
	return s.publish(gvr, watch.Modified, after, s.ObjectTracker.Update(gvr, after, before.GetNamespace()))
}

func (s *store) Patch(gvr schema.GroupVersionResource, object runtime.Object, namespace string, opts ...metav1.PatchOptions) error {
	var update metav1.UpdateOptions
	for _, options := range opts {
		update.FieldManager = options.FieldManager
	}
	return s.Update(gvr, object, namespace, update)
}

func (s *store) Delete(gvr schema.GroupVersionResource, namespace, name string, opts ...metav1.DeleteOptions) error {
	old, err := s.Get(gvr, namespace, name)
	if err != nil {
		return err
	}
	return s.publish(gvr, watch.Deleted, old, s.ObjectTracker.Delete(gvr, namespace, name, opts...))
}

func (s *store) publish(gvr schema.GroupVersionResource, kind watch.EventType, object runtime.Object, err error) error {
	if err != nil {
		return err
	}
	kept := object.DeepCopyObject().(client.Object)
	kept.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	at := shelf{gvr, kept.GetNamespace()}
	switch i, _ := s.position(at, kept.GetName()); kind {
	case watch.Added:
		s.shelves[at] = slices.Insert(s.shelves[at], i, kept)
	case watch.Deleted:
		s.shelves[at] = slices.Delete(s.shelves[at], i, i+1)
	default:
		s.shelves[at][i] = kept
	}
	s.changed(gvr, watch.Event{Type: kind, Object: kept})
	return nil
}

func (s *store) position(at shelf, name string) (int, bool) {
	return slices.BinarySearchFunc(s.shelves[at], name, func(o client.Object, name string) int { return cmp.Compare(o.GetName(), name) })
}

// stored returns the stored object of the same kind and name, or nil. It is no copy.
func (s *store) stored(like client.Object) (schema.GroupVersionResource, client.Object) {
	// The fake client reports an unknown kind.
	gvk, _ := apiutil.GVKForObject(like, s.scheme)
	gvr, _ := meta.UnsafeGuessKindToResource(gvk)
	at := shelf{gvr, like.GetNamespace()}
	if i, found := s.position(at, like.GetName()); found {
		return gvr, s.shelves[at][i]
	}
	return gvr, nil
}

func (s *store) nextRevision() string {
	s.revision++
	return strconv.FormatUint(s.revision, 10)
}

func fieldOf(object runtime.Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// resourceOf returns where a typed object or list is stored.
func (s *store) resourceOf(object runtime.Object) (schema.GroupVersionResource, schema.GroupVersionKind, bool) {
	switch object.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return schema.GroupVersionResource{}, schema.GroupVersionKind{}, false
	}
	gvk, err := apiutil.GVKForObject(object, s.scheme)
	if meta.IsListType(object) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	gvr, _ := meta.UnsafeGuessKindToResource(gvk)
	return gvr, gvk, err == nil
}

// get spares a typed read the fake client's round trip through JSON, which would
// take most of a test's time.
func (s *store) get(ctx context.Context, c client.WithWatch, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	gvr, _, typed := s.resourceOf(into)
	if !typed {
		return c.Get(ctx, key, into, opts...)
	}
	object, err := s.Get(gvr, key.Namespace, key.Name)
	if err != nil {
		return err
	}
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object).Elem())
	return nil
}

// list does the same for a list in one namespace.
func (s *store) list(ctx context.Context, c client.WithWatch, into client.ObjectList, opts ...client.ListOption) error {
	gvr, _, typed := s.resourceOf(into)
	options := new(client.ListOptions).ApplyOptions(opts)
	if !typed || options.FieldSelector != nil || options.Namespace == "" {
		return c.List(ctx, into, opts...)
	}
	var items []runtime.Object
	for _, item := range s.shelves[shelf{gvr, options.Namespace}] {
		switch {
		case options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(item.GetLabels())):
		case ptr.Deref(options.UnsafeDisableDeepCopy, false):
			items = append(items, item)
		default:
			items = append(items, item.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}
