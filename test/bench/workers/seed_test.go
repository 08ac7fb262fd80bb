package workers

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/test/internal/apiserver"
	"github.com/workerkit/workerkit/test/internal/mcm"
)

// patience bounds a wait for what is sure to happen.
const patience = 2 * time.Minute

// seed is an API server that lasts as long as one benchmark.
type seed struct {
	apiserver.User
	server *apiserver.Server
	client client.WithWatch
	sites  atomic.Int32
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, actuator.AddToScheme(scheme)
}

func startSeed(b *testing.B) *seed {
	b.Helper()
	// This etcd cannot stream lists, and each informer would try that first.
	b.Setenv("KUBE_FEATURE_WatchListClient", "false")
	files, err := apiserver.FindFiles(b.Context())
	require.NoError(b, err)
	server, err := apiserver.Start(files)
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, server.Stop()) })
	scheme, err := newScheme()
	require.NoError(b, err)
	s := &seed{User: server.Admin(), server: server}
	s.client, err = client.NewWithWatch(s.Config, client.Options{Scheme: scheme})
	require.NoError(b, err)
	return s
}

// site is one Shoot's namespace.
type site struct {
	client    client.WithWatch
	namespace string
	pools     []extensionsv1alpha1.WorkerPool
	cluster   *delegate.Cluster
}

// newSite creates all that a Worker with these pools needs, but no Worker.
func (s *seed) newSite(ctx context.Context, pools ...extensionsv1alpha1.WorkerPool) (*site, error) {
	at := &site{client: s.client, namespace: namespaceOf(int(s.sites.Add(1))), pools: pools}
	worker := at.worker(ours)
	at.cluster = actuatortest.NewCluster(worker)
	surroundings, err := actuatortest.Surroundings(worker, at.cluster)
	if err != nil {
		return nil, err
	}
	running := mcm.NewDeployment(at.namespace)
	running.Spec.Replicas = new(int32(1))
	for _, object := range append([]client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: at.namespace}}, running}, surroundings...) {
		if err := s.client.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	return at, nil
}

func namespaceOf(site int) string { return fmt.Sprint("shoot--bench--", site) }

// worker returns a Worker that asks one implementation for a Reconcile.
func (s *site) worker(of implementation) *extensionsv1alpha1.Worker {
	worker := actuatortest.NewWorker(workerType, s.pools...).DeepCopy()
	worker.Namespace, worker.Name, worker.Spec.SecretRef.Namespace = s.namespace, of.workerName(), s.namespace
	worker.Labels = of.labels()
	worker.Annotations = map[string]string{v1beta1constants.GardenerOperation: v1beta1constants.GardenerOperationReconcile}
	return worker
}

// watch follows one kind in the site, beginning with the objects that exist.
func (s *site) watch(ctx context.Context, kind client.ObjectList) (watch.Interface, error) {
	// Without a version, the server waits for its cache to catch up with etcd,
	// which this etcd reports only when an object of the kind changes.
	return s.client.Watch(ctx, kind, &client.ListOptions{Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
}

var errTooLate = errors.New("the awaited event has not come in time")

// next returns the first object that w announces and accept takes.
func next[T client.Object](w watch.Interface, limit time.Duration, accept func(T) bool) (none T, _ error) {
	late := time.After(limit)
	for {
		select {
		case <-late:
			return none, fmt.Errorf("watching %T: %w", none, errTooLate)
		case event := <-w.ResultChan():
			object, ok := event.Object.(T)
			if !ok {
				return none, fmt.Errorf("the watch of %T has ended: %v", none, event.Object)
			}
			if accept(object) {
				return object, nil
			}
		}
	}
}

func exists[T client.Object](T) bool { return true }

func terminating[T client.Object](object T) bool { return object.GetDeletionTimestamp() != nil }

func pool(name string, machines int32, zones ...string) extensionsv1alpha1.WorkerPool {
	return actuatortest.NewPool(name, machines, machines, zones...)
}

func nineZones() []extensionsv1alpha1.WorkerPool {
	return []extensionsv1alpha1.WorkerPool{pool("a", 3, "x", "y", "z"), pool("b", 3, "x", "y", "z"), pool("c", 3, "x", "y", "z")}
}

// request writes the Worker's classes and deployments, as an earlier Reconcile
// would have.
func (s *site) request(ctx context.Context, worker *extensionsv1alpha1.Worker) ([]*machinev1alpha1.MachineDeployment, error) {
	d, err := provider.NewFactory(s.client).WorkerDelegate(ctx, worker, s.cluster)
	if err != nil {
		return nil, err
	}
	wanted, err := rollout.Generate(ctx, d, worker)
	if err != nil {
		return nil, err
	}
	if err := d.DeployMachineClasses(ctx); err != nil {
		return nil, err
	}
	applied, err := rollout.Apply(ctx, s.client, rollout.Goal{Worker: worker, Wanted: wanted}, func(context.Context) error { return nil })
	return applied.Written(), err
}
