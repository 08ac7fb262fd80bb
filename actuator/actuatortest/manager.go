package actuatortest

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crconfig "sigs.k8s.io/controller-runtime/pkg/config"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// NewManager returns a real controller-runtime manager, with real informers, on
// the seed. It opens no port and no connection. Add controllers, and start it.
func (s *Seed) NewManager() (manager.Manager, error) {
	mapper := meta.NewDefaultRESTMapper(s.scheme.PrioritizedVersionsAllGroups())
	for gvk := range s.scheme.AllKnownTypes() {
		scope := meta.RESTScopeNamespace
		if slices.Contains([]string{"Namespace", "Node", "Cluster", "Seed", "CloudProfile"}, gvk.Kind) {
			scope = meta.RESTScopeRoot
		}
		mapper.Add(gvk, scope)
	}
	mgr, err := manager.New(&rest.Config{Host: "127.0.0.1", Transport: offline{}}, manager.Options{
		Scheme:         s.scheme,
		Logger:         logr.New(crlog.NullLogSink{}),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil },
		NewClient:      func(*rest.Config, client.Options) (client.Client, error) { return s.client, nil },
		Cache:          cache.Options{NewInformer: s.newInformer},
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     crconfig.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, fmt.Errorf("creating a manager for the seed in memory: %w", err)
	}
	return onSeed(mgr, s.client, mgr.GetEventRecorder), nil
}

// seedManager replaces the parts that manager.Options cannot. R is the result of
// GetEventRecorder, which is another interface from controller-runtime 0.25 on.
type seedManager[R events.EventRecorder] struct {
	manager.Manager
	client client.Client
}

// onSeed takes the manager's GetEventRecorder only to infer R from it.
func onSeed[R events.EventRecorder](mgr manager.Manager, c client.Client, _ func(string) R) seedManager[R] {
	return seedManager[R]{Manager: mgr, client: c}
}

func (m seedManager[R]) GetAPIReader() client.Reader { return m.client }

func (m seedManager[R]) GetEventRecorder(string) R {
	return events.EventRecorder(&events.FakeRecorder{}).(R)
}

type offline struct{}

func (offline) RoundTrip(request *http.Request) (*http.Response, error) {
	return nil, fmt.Errorf("the seed in memory serves no HTTP, so use the manager's client for %s", request.URL.Path)
}

func (s *Seed) newInformer(_ toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(&feed{seed: s, example: example}, example, resync, indexers)
}

// feed lists and watches one kind for an informer.
type feed struct {
	seed    *Seed
	example runtime.Object
	next    *subscription
}

// IsWatchListSemanticsUnSupported makes the informer list before it watches.
func (*feed) IsWatchListSemanticsUnSupported() bool { return true }

// List subscribes in the same step, so that Watch misses nothing.
func (f *feed) List(metav1.ListOptions) (runtime.Object, error) {
	gvr, gvk, typed := f.seed.store.resourceOf(f.example)
	if !typed {
		return nil, fmt.Errorf("the seed in memory has informers for typed objects only, not for %T", f.example)
	}
	f.seed.mu.Lock()
	defer f.seed.mu.Unlock()
	f.next = &subscription{resource: gvr, events: workqueue.NewTyped[*watch.Event]()}
	f.seed.watches = append(f.seed.watches, f.next)
	return f.seed.store.List(gvr, gvk, metav1.NamespaceAll)
}

func (f *feed) Watch(metav1.ListOptions) (watch.Interface, error) {
	pending, out := f.next.events, make(chan watch.Event)
	w := watch.NewProxyWatcher(out)
	go func() {
		<-w.StopChan()
		pending.ShutDown()
	}()
	go func() {
		for change, done := pending.Get(); !done; change, done = pending.Get() {
			select {
			case out <- *change:
			case <-w.StopChan():
			}
			pending.Done(change)
		}
	}()
	return w, nil
}

// subscription queues the changes to one resource, without a bound.
type subscription struct {
	resource schema.GroupVersionResource
	events   workqueue.TypedInterface[*watch.Event]
}

func (s *subscription) ended() bool { return s.events.ShuttingDown() }
