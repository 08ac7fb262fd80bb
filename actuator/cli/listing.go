package cli

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
)

// listing is a reader that lists a kind in all namespaces when it is first asked for, and
// answers from that. Unlike an informer, it needs no right to watch. Of the options of a
// list it knows only the namespace, and of the Deployments only MCM's.
type listing struct {
	live client.Client

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]listed
}

type listed struct {
	byNamespace map[string][]client.Object
	err         error
}

func newListing(live client.Client) *listing {
	return &listing{live: live, kinds: map[schema.GroupVersionKind]listed{}}
}

func (l *listing) of(ctx context.Context, listKind schema.GroupVersionKind) listed {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, done := l.kinds[listKind]; done {
		return known
	}
	empty, err := l.live.Scheme().New(listKind)
	if err != nil {
		return listed{err: err}
	}
	var opts []client.ListOption
	if _, deployments := empty.(*appsv1.DeploymentList); deployments {
		opts = append(opts, client.MatchingFields{"metadata.name": mcm.Name})
	}
	all, err := kube.List[client.Object](ctx, l.live, empty.(client.ObjectList), opts...)
	result := listed{byNamespace: map[string][]client.Object{}, err: err}
	for _, object := range all {
		result.byNamespace[object.GetNamespace()] = append(result.byNamespace[object.GetNamespace()], object)
	}
	l.kinds[listKind] = result
	return result
}

// Get implements [client.Reader].
func (l *listing) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind, err := l.live.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	known := l.of(ctx, kind.GroupVersion().WithKind(kind.Kind+"List"))
	if known.err != nil {
		return known.err
	}
	all := known.byNamespace[key.Namespace]
	i := slices.IndexFunc(all, func(object client.Object) bool { return object.GetName() == key.Name })
	if i < 0 {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(all[i].DeepCopyObject()).Elem())
	return nil
}

// List implements [client.Reader].
func (l *listing) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	if options.LabelSelector != nil || options.FieldSelector != nil {
		return l.live.List(ctx, into, opts...)
	}
	kind, err := l.live.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	known := l.of(ctx, kind)
	if known.err != nil {
		return known.err
	}
	all := known.byNamespace[options.Namespace]
	if options.Namespace == "" {
		all = slices.Concat(slices.Collect(maps.Values(known.byNamespace))...)
	}
	copies := make([]runtime.Object, len(all))
	for i, object := range all {
		copies[i] = object.DeepCopyObject()
	}
	if err := meta.SetList(into, copies); err != nil {
		return fmt.Errorf("filling a %s: %w", kind.Kind, err)
	}
	return nil
}
