package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// BenchmarkServerLoad measures the API server and etcd while each settled Worker of a full seed
// is reconciled once. The requests for that are included, as gardenlet would write them.
func BenchmarkServerLoad(b *testing.B) {
	s := startSeed(b)
	s.fillSettled(b)
	cases := []struct {
		label    string
		config   childConfig
		cpu      series
		requests map[string]float64
	}{
		{label: ownerNames[state.OwnerGardenlet], config: childConfig{Implementation: ours, Owner: state.OwnerGardenlet}},
		{label: ownerNames[state.OwnerExtension], config: childConfig{Implementation: ours, Owner: state.OwnerExtension}},
		{label: "Gardener's", config: childConfig{Implementation: theirs, Slots: usualSlots}},
	}
	for i := range cases {
		c, controller := &cases[i], s.startChild(b, cases[i].config)
		s.reconcileAll(b, c.config.Implementation) // fills the caches
		for range *rounds {
			before, err := s.server.Usage()
			require.NoError(b, err)
			s.reconcileAll(b, c.config.Implementation)
			after, err := s.server.Usage()
			require.NoError(b, err)
			c.cpu.addMillis(after.CPU - before.CPU)
			c.requests = after.Requests
			for request := range c.requests {
				c.requests[request] = (c.requests[request] - before.Requests[request]) / fullSeed
			}
		}
		controller.stop()
	}
	heading("CPU of the API server and etcd, while %d settled Workers with 9 deployments are reconciled", fullSeed)
	for _, c := range cases {
		show(c.label, "ms", c.cpu)
		for _, request := range slices.Sorted(maps.Keys(c.requests)) {
			if c.requests[request] >= 0.1 {
				fmt.Printf("      %4.1f %s\n", c.requests[request], request)
			}
		}
	}
	for _, c := range cases[:2] {
		atMost(c.label+", against Gardener's", c.cpu.median()/cases[2].cpu.median(), 0.5)
	}
}

func (s *seed) fillSettled(b *testing.B) {
	b.Helper()
	require.NoError(b, steps.EachInParallel(b.Context(), make([]struct{}, fullSeed), func(ctx context.Context, _ struct{}) error {
		at, err := s.newSite(ctx, nineZones()...)
		if err != nil {
			return err
		}
		deployments, err := at.request(ctx, at.worker(ours))
		for _, deployment := range deployments {
			err = cmp.Or(err, (&player{client: s.client, deployment: deployment}).complete(ctx))
		}
		return cmp.Or(err, s.client.Create(ctx, at.worker(ours)), s.client.Create(ctx, at.worker(theirs)))
	}))
}

// reconcileAll asks for a Reconcile of each Worker, and returns when all that follows from it is over.
func (s *seed) reconcileAll(b *testing.B, of implementation) {
	b.Helper()
	// Both implementations store whole seconds.
	asked := time.Now().Truncate(time.Second)
	changes, err := s.client.Watch(b.Context(), &extensionsv1alpha1.WorkerList{}, client.MatchingLabels(of.labels()), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	require.NoError(b, err)
	defer changes.Stop()
	request := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q,%q:%q}}}`,
		v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationReconcile, v1beta1constants.GardenerTimestamp, asked.UTC().Format(time.RFC3339)))
	var requests errgroup.Group
	requests.Go(func() (err error) {
		for n := range fullSeed {
			worker := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: namespaceOf(n + 1), Name: of.workerName()}}
			err = cmp.Or(err, s.client.Patch(b.Context(), worker, request))
		}
		return err
	})
	for done := sets.New[string](); len(done) < fullSeed; {
		worker, err := next(changes, patience, func(w *extensionsv1alpha1.Worker) bool {
			last := w.Status.LastOperation
			return workers.Request(w) == "" && last != nil && last.State == gardencorev1beta1.LastOperationStateSucceeded && !last.LastUpdateTime.Time.Before(asked)
		})
		require.NoError(b, err)
		done.Insert(worker.Namespace)
	}
	require.NoError(b, requests.Wait())
	time.Sleep(aftermath)
}
