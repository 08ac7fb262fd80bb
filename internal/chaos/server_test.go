package chaos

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
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// server stores the objects of one namespace. It stands in for the client of
// [actuatortest.Seed], whose writes are too slow for thousands of moves. The
// uncut moves run on that client, and every cut one must make the same calls.
type server struct {
	client.Client // nil, so a call that is not served here panics
	// objects has them by kind and name. A stored object is never changed.
	objects map[string]map[string]client.Object
	version int
}

func newServer() client.Client { return &server{objects: map[string]map[string]client.Object{}} }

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

func (s *server) find(like client.Object, name string) (client.Object, error) {
	if stored := s.objects[kube.Kind(like)][name]; stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(resourceOf(like), name)
}

func (s *server) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	stored, err := s.find(into, key.Name)
	if err == nil {
		answer(into, stored)
	}
	return err
}

func (s *server) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	selector := new(client.ListOptions).ApplyOptions(opts).LabelSelector
	all := s.objects[strings.TrimSuffix(kube.Kind(list), "List")]
	var items []runtime.Object
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if selector != nil && !selector.Matches(labels.Set(all[name].GetLabels())) {
			continue
		}
		item := clone(all[name])
		if _, partial := list.(*metav1.PartialObjectMetadataList); partial {
			item = &metav1.PartialObjectMetadata{}
			answer(item, all[name])
		}
		items = append(items, item)
	}
	return meta.SetList(list, items)
}

func (s *server) Create(_ context.Context, o client.Object, _ ...client.CreateOption) error {
	if _, err := s.find(o, o.GetName()); err == nil {
		return apierrors.NewAlreadyExists(resourceOf(o), o.GetName())
	}
	next := clone(o)
	next.SetUID(uuid.NewUUID())
	next.SetGeneration(1)
	next.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	if status := field(next, "Status"); status.IsValid() {
		status.SetZero()
	}
	s.store(next)
	answer(o, next)
	return nil
}

func (s *server) store(o client.Object) {
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	kind := kube.Kind(o)
	if s.objects[kind] == nil {
		s.objects[kind] = map[string]client.Object{}
	}
	s.objects[kind][o.GetName()] = o
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		delete(s.objects[kind], o.GetName())
	}
}

func checkVersion(stored client.Object, version string) error {
	if version == stored.GetResourceVersion() {
		return nil
	}
	return apierrors.NewConflict(resourceOf(stored), stored.GetName(), errors.New("the object has been modified"))
}

// write applies the patch, or o itself if there is none, to the status or to the rest.
func (s *server) write(o client.Object, patch client.Patch, toStatus bool) error {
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
	if err := checkVersion(stored, sent.GetResourceVersion()); err != nil {
		return err
	}
	next, status := sent, field(stored, "Status")
	if toStatus {
		next, status = clone(stored), field(sent, "Status")
	}
	if status.IsValid() {
		field(next, "Status").Set(status)
	}
	if spec := field(next, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), field(stored, "Spec").Interface()) {
		next.SetGeneration(stored.GetGeneration() + 1)
	}
	s.store(next)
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
			return nil, fmt.Errorf("cannot patch %q of %s", key, kube.Describe(o))
		}
		before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(part.Addr().Interface())
		part.SetZero()
		if err := errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(merge(before, change).(map[string]any), part.Addr().Interface())); err != nil {
			return nil, err
		}
	}
	return next, nil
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
		if merged[key] = merge(merged[key], change); change == nil {
			delete(merged, key)
		}
	}
	return merged
}

func (s *server) Update(_ context.Context, o client.Object, _ ...client.UpdateOption) error {
	return s.write(o, nil, false)
}

func (s *server) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.PatchOption) error {
	return s.write(o, patch, false)
}

func (s *server) Delete(_ context.Context, o client.Object, opts ...client.DeleteOption) error {
	stored, err := s.find(o, o.GetName())
	if only := new(client.DeleteOptions).ApplyOptions(opts).Preconditions; err == nil && only != nil && only.ResourceVersion != nil {
		err = checkVersion(stored, *only.ResourceVersion)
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

func (s *server) Status() client.SubResourceWriter { return s.SubResource("status") }

func (s *server) SubResource(string) client.SubResourceClient { return statusOf{server: s} }

type statusOf struct {
	client.SubResourceClient
	server *server
}

func (s statusOf) Update(_ context.Context, o client.Object, _ ...client.SubResourceUpdateOption) error {
	return s.server.write(o, nil, true)
}

func (s statusOf) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.server.write(o, patch, true)
}
