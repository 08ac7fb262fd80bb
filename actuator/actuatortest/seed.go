package actuatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

// Seed is a seed cluster in memory: controller-runtime's fake client with UIDs,
// generations, preconditions, server-side apply, and the status and scale
// subresources. Nothing runs in the background. Instead, each call on its client
// returns only after the MCM of every hosted namespace has done all that it can,
// so a mistake costs a VM at once and every time.
//
// It has no schemas of custom resources, so server-side apply treats each of
// their lists as one field.
type Seed struct {
	scheme *runtime.Scheme
	store  *store
	// direct is for the simulated controllers, which run under mu.
	direct client.Client
	client client.Client

	mu      sync.Mutex
	hosted  map[string]*MCM
	dirty   sets.Set[string]
	watches []*subscription
}

// NewSeed returns an empty seed that knows the SDK's types, and those that the
// given functions add to its scheme.
func NewSeed(addToScheme ...func(*runtime.Scheme) error) *Seed {
	s := &Seed{scheme: runtime.NewScheme(), hosted: map[string]*MCM{}, dirty: sets.New[string]()}
	for _, add := range append([]func(*runtime.Scheme) error{actuator.AddToScheme}, addToScheme...) {
		utilruntime.Must(add(s.scheme))
	}
	s.store = newStore(s.scheme, s.changed)
	s.direct = fake.NewClientBuilder().WithScheme(s.scheme).WithObjectTracker(s.store).
		WithIndex(&appsv1.Deployment{}, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).
		WithStatusSubresource(withStatus(s.scheme)...).WithInterceptorFuncs(s.store.interceptors()).Build()
	s.client = seedClient{seed: s, Client: intercept.Client(s.direct, func(ctx context.Context, _ intercept.Call, do func() error) error {
		return s.serve(ctx, do)
	})}
	return s
}

// serve makes one call, and then lets the simulated controllers work.
func (s *Seed) serve(ctx context.Context, do func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(do(), s.settle(ctx))
}

// Client returns the seed's uncached client.
func (s *Seed) Client() client.Client { return s.client }

// Host gives a Shoot a place in the seed: the namespace, and in it MCM's
// Deployment at 0 replicas, with a simulated MCM that keeps its VMs in cloud.
func (s *Seed) Host(ctx context.Context, namespace string, cloud *Cloud) error {
	if cloud == nil {
		return fmt.Errorf("hosting namespace %s: pass the Shoot's Cloud", namespace)
	}
	controller := NewMCM(s.direct, namespace, cloud)
	if err := errors.Join(
		client.IgnoreAlreadyExists(s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})),
		controller.install(ctx, s.client),
	); err != nil {
		return fmt.Errorf("hosting namespace %s: %w", namespace, err)
	}
	cloud.onHeal(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dirty.Insert(namespace)
		_ = s.settle(context.Background()) // The next call meets the same error.
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosted[namespace] = controller
	return nil
}

func (s *Seed) settle(ctx context.Context) error {
	for namespace, controller := range s.hosted {
		if !s.dirty.Has(namespace) && !controller.hasPendingWork() {
			continue
		}
		if err := controller.Settle(context.WithoutCancel(ctx)); err != nil {
			return fmt.Errorf("the simulated MCM in namespace %s: %w", namespace, err)
		}
		s.dirty.Delete(namespace)
	}
	return nil
}

// changed runs under mu.
func (s *Seed) changed(resource schema.GroupVersionResource, change watch.Event) {
	if resource.Group != extensionsv1alpha1.SchemeGroupVersion.Group {
		s.dirty.Insert(change.Object.(client.Object).GetNamespace())
	}
	s.watches = slices.DeleteFunc(s.watches, (*subscription).ended)
	for _, w := range s.watches {
		if w.resource == resource {
			w.events.Add(&watch.Event{Type: change.Type, Object: change.Object.DeepCopyObject()})
		}
	}
}

// seedClient sends all calls on subresources through [Seed.serve].
type seedClient struct {
	client.Client
	seed *Seed
}

func (c seedClient) Status() client.SubResourceWriter { return c.SubResource(statusSubresource) }

func (c seedClient) SubResource(name string) client.SubResourceClient {
	return seedSubresource{SubResourceClient: c.Client.SubResource(name), seed: c.seed, direct: c.seed.direct.SubResource(name)}
}

type seedSubresource struct {
	client.SubResourceClient
	seed   *Seed
	direct client.SubResourceClient
}

func (r seedSubresource) Get(ctx context.Context, object, into client.Object, opts ...client.SubResourceGetOption) error {
	return r.seed.serve(ctx, func() error { return r.direct.Get(ctx, object, into, opts...) })
}

func (r seedSubresource) Create(ctx context.Context, object, body client.Object, opts ...client.SubResourceCreateOption) error {
	return r.seed.serve(ctx, func() error { return r.direct.Create(ctx, object, body, opts...) })
}

func (r seedSubresource) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return r.seed.serve(ctx, func() error { return r.direct.Apply(ctx, config, opts...) })
}
