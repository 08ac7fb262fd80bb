package workers

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/workers"
)

// BenchmarkNothingToDo measures a Reconcile of nine deployments that are as wanted.
func BenchmarkNothingToDo(b *testing.B) {
	s := startSeed(b)
	type subject struct {
		label         string
		run           operation
		site          *site
		worker        *extensionsv1alpha1.Worker
		requests      *requestLog
		times, writes series
	}
	var subjects []*subject
	for _, of := range both {
		at, err := s.newSite(b.Context(), nineZones()...)
		require.NoError(b, err)
		requests, config := &requestLog{}, rest.CopyConfig(s.Config)
		config.Wrap(requests.wrap)
		mgr := of.startManager(b, config)
		actuator := of.operations(mgr, newFactory(mgr))
		worker := settled(b, at, of, actuator)
		require.Len(b, worker.Status.MachineDeployments, 9)
		subjects = append(subjects, &subject{label: string(of), run: actuator.reconcile, site: at, worker: worker, requests: requests})
		if of == ours {
			subjects = append(subjects, &subject{label: "the delegate and one status write alone", run: leastWork(newFactory(mgr), at), site: at, worker: worker, requests: requests})
		} else {
			live := of.operations(uncached{mgr}, newFactory(mgr))
			subjects = append(subjects, &subject{label: "Gardener's time without a cache", run: live.reconcile, site: at, worker: worker, requests: requests})
		}
	}
	mine, floor, gardeners, live := subjects[0], subjects[1], subjects[2], subjects[3]
	var last []request
	for range 30 * *rounds {
		for _, sub := range subjects {
			sub.requests.take()
			began := time.Now()
			require.NoError(b, sub.run(b.Context(), sub.worker, sub.site.cluster))
			sub.times.addMillis(time.Since(began))
			sent := sub.requests.take()
			sub.writes = append(sub.writes, float64(len(kube.Filter(sent, func(r request) bool { return r.method != http.MethodGet }))))
			if sub == mine {
				last = sent
			}
		}
	}
	heading("Reconcile with nothing to do, 9 deployments")
	show("Gardener's writes", "", gardeners.writes)
	show("our writes", "", mine.writes)
	atMost("our most writes", slices.Max(mine.writes), 1)
	show("Gardener's time", "ms", gardeners.times)
	show(live.label, "ms", live.times)
	show("our time", "ms", mine.times)
	show(floor.label, "ms", floor.times)
	atMost("ours against the delegate and one status write alone", mine.times.median()/floor.times.median(), 1.25)
	heading("The requests of our last Reconcile")
	for _, r := range last {
		fmt.Printf("  %5.1f to %5.1f ms  %s %s\n", r.began.Sub(last[0].began).Seconds()*1000, r.ended.Sub(last[0].began).Seconds()*1000, r.method, r.target)
	}
}

// uncached has an actuator decide on reads from the server, as ours always does.
type uncached struct {
	manager.Manager
}

func (m uncached) GetClient() client.Client { return kube.Live(m.Manager) }

// leastWork is what no actuator can leave out: the delegate's calls, and the
// new timestamp that gardenlet waits for.
func leastWork(factory delegate.Factory, at *site) operation {
	return func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
		d, err := factory.WorkerDelegate(ctx, worker, cluster)
		if err != nil {
			return err
		}
		if err := cmp.Or(d.DeployMachineClasses(ctx), d.UpdateMachineImagesStatus(ctx)); err != nil {
			return err
		}
		return workers.PatchStatus(ctx, at.client, worker, func(status *extensionsv1alpha1.WorkerStatus) {
			status.MachineDeploymentsLastUpdateTime.Time = status.MachineDeploymentsLastUpdateTime.Add(time.Second)
		})
	}
}

// settled creates a Worker whose machines are up, and reconciles it once.
func settled(b *testing.B, at *site, of implementation, actuator operations) *extensionsv1alpha1.Worker {
	b.Helper()
	worker := at.worker(of)
	require.NoError(b, at.client.Create(b.Context(), worker))
	_, err := at.request(b.Context(), worker)
	require.NoError(b, err)
	require.NoError(b, actuatortest.NewMCM(at.client, at.namespace, actuatortest.NewCloud()).Settle(b.Context()))
	require.NoError(b, actuator.reconcile(b.Context(), worker, at.cluster))
	return worker
}

type request struct {
	method, target string
	began, ended   time.Time
}

// requestLog notes a client's requests, each until the head of its answer.
type requestLog struct {
	mu   sync.Mutex
	sent []request
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (l *requestLog) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		began := time.Now()
		response, err := next.RoundTrip(r)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sent = append(l.sent, request{method: r.Method, target: path.Base(r.URL.Path), began: began, ended: time.Now()})
		return response, err
	})
}

func (l *requestLog) take() []request {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := l.sent
	l.sent = nil
	return sent
}
