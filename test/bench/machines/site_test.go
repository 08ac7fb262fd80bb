package machines

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
	"github.com/workerkit/workerkit/test/internal/apiserver"
	"github.com/workerkit/workerkit/test/internal/mcm"
)

// withServer runs work against a new API server, through a client without a
// cache or a rate limit.
func withServer(b *testing.B, work func(client.Client)) {
	log.SetLogger(logr.Discard())
	files, err := apiserver.FindFiles(b.Context())
	require.NoError(b, err)
	server, err := apiserver.Start(files)
	require.NoError(b, err)
	defer func() { require.NoError(b, server.Stop()) }()
	scheme := runtime.NewScheme()
	require.NoError(b, errors.Join(clientgoscheme.AddToScheme(scheme), actuator.AddToScheme(scheme)))
	c, err := client.New(server.Admin().Config, client.Options{Scheme: scheme})
	require.NoError(b, err)
	work(c)
}

type size struct{ machines, pools int }

func (s size) String() string { return fmt.Sprintf("%d in %d pools", s.machines, s.pools) }

// site is a namespace with a Worker of the example provider, and a snapshot that
// fits it. MCM's Deployment is there, but nothing runs its pods.
type site struct {
	b       *testing.B
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	fleet   *state.Snapshot

	machineCreates atomic.Int64
	// listing is the time spent in lists of Machines, which never overlap.
	listing time.Duration
	// statusWritten is when the Worker's status was last written.
	statusWritten time.Time
}

func newSite(b *testing.B, c client.Client, of size) *site {
	s := &site{b: b, worker: actuatortest.NewWorker(provider.Type)}
	s.client = intercept.Client(c, s.observe)
	each := int32(of.machines / of.pools)
	for i := range of.pools {
		s.worker.Spec.Pools = append(s.worker.Spec.Pools, actuatortest.NewPool(fmt.Sprintf("pool-%03d", i), each, each, "a"))
	}
	s.worker.Namespace = "shoot--test--" + rand.String(4)
	s.cluster = actuatortest.NewCluster(s.worker)
	objects, err := actuatortest.Surroundings(s.worker, s.cluster)
	require.NoError(b, err)
	require.NoError(b, c.Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.worker.Namespace}}))
	for _, object := range append(objects, s.worker, mcm.NewDeployment(s.worker.Namespace)) {
		require.NoError(b, c.Create(b.Context(), object))
	}
	s.fleet = s.fit(rig.Fleet(of.pools, int(each)))
	return s
}

func (s *site) observe(_ context.Context, call intercept.Call, do func() error) error {
	began := time.Now()
	err := do()
	switch {
	case call.Verb == "list" && call.Kind == "Machine":
		s.listing += time.Since(began)
	case call.Verb == "create" && call.Kind == "Machine":
		s.machineCreates.Add(1)
	case call.Kind == "Worker" && call.Subresource == "status":
		s.statusWritten = time.Now()
	}
	return err
}

// fit gives a fleet this namespace, and the names that the provider generates.
func (s *site) fit(fleet *state.Snapshot) *state.Snapshot {
	d, err := provider.NewFactory(s.client).WorkerDelegate(s.b.Context(), s.worker, s.cluster)
	require.NoError(s.b, err)
	generated, err := d.GenerateMachineDeployments(s.b.Context())
	require.NoError(s.b, err)
	fitted := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{}}
	for _, wanted := range generated {
		saved := fleet.MachineDeployments["shoot--test--demo-"+wanted.PoolName+"-z1"]
		set := &saved.MachineSets[0]
		set.Namespace, set.Labels[machines.NameLabel], set.Spec.Template.Spec.Class.Name = s.worker.Namespace, wanted.Name, wanted.ClassName
		for _, machine := range kube.Pointers(saved.Machines) {
			machine.Namespace, machine.Labels[machines.NameLabel], machine.Spec.Class.Name = s.worker.Namespace, wanted.Name, wanted.ClassName
		}
		fitted.MachineDeployments[wanted.Name] = saved
	}
	return fitted
}

func (s *site) store(encoded []byte, err error) {
	require.NoError(s.b, err)
	require.NoError(s.b, workers.PatchStatus(s.b.Context(), s.client, s.worker, func(status *extensionsv1alpha1.WorkerStatus) {
		status.State = &runtime.RawExtension{Raw: encoded}
	}))
}

// requireMachines checks that a contender has done its work.
func (s *site) requireMachines(count int) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "machine.sapcloud.io/v1alpha1", Kind: "MachineList"}}
	require.NoError(s.b, s.client.List(s.b.Context(), list, client.InNamespace(s.worker.Namespace)))
	require.Equal(s.b, count, len(list.Items)) //nolint:testifylint // Len would print thousands of Machines.
}

// inParallel makes bare calls, as many at a time as Gardener does.
func inParallel[T any](items []T, call func(T) error) error {
	var group errgroup.Group
	group.SetLimit(genericactuator.MaxConcurrentMachineTasks)
	for _, item := range items {
		group.Go(func() error { return call(item) })
	}
	return group.Wait()
}
