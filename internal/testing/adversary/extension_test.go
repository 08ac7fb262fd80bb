package adversary

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/testing/apistore"
	"github.com/workerkit/workerkit/internal/testing/provider"
)

// extension plays the watches and work queues of the replica that has the lease.
type extension struct {
	down bool
	// operation and saver are what its two controllers are running.
	operation, saver *process
	// queued has the Worker served from tick notBefore on.
	queued             bool
	notBefore, backoff int
	// superseded says that an event will cancel the operation.
	superseded bool
	// unsaved has the state saved from tick nextSave on.
	unsaved  bool
	nextSave int
	started  int
}

var workingRequests = []string{
	v1beta1constants.GardenerOperationReconcile, v1beta1constants.GardenerOperationMigrate, v1beta1constants.GardenerOperationRestore,
}

func asksForWork(live *worker) bool {
	return slices.Contains(workingRequests, requestOf(live)) || live.DeletionTimestamp != nil
}

// admitted decides on a Worker that is new, or seen at start-up.
func admitted(live *worker) bool {
	_, succeeded := lastOperation(live)
	return asksForWork(live) || !succeeded
}

// watch turns a change of the Worker into work.
func (s *seed) watch(before, after *worker) {
	const stamp = v1beta1constants.GardenerTimestamp
	s.unsaved = s.unsaved || before == nil || requestOf(before) != requestOf(after)
	switch {
	case before == nil:
		s.enqueue(admitted(after))
	case apistore.Gone(after):
		s.superseded = s.operation.alive()
	case before.Generation != after.Generation,
		requestOf(after) != "" && (requestOf(before) != requestOf(after) || before.Annotations[stamp] != after.Annotations[stamp]):
		s.superseded = s.operation.alive()
		s.enqueue(s.superseded || asksForWork(after))
	case s.w.author.role != byExtension:
		s.enqueue(asksForWork(after))
	}
}

func (s *seed) enqueue(admit bool) {
	if admit {
		s.queued, s.notBefore = true, 0
	}
}

// takeOver gives the lease to a new replica, whatever the old one is doing.
func (s *seed) takeOver() {
	s.extension = extension{started: s.started, unsaved: true}
	s.enqueue(s.hasWorker() && admitted(s.worker()))
}

func (s *seed) crash() {
	s.w.kill(s.operation)
	s.w.kill(s.saver)
	s.takeOver()
}

// runControllers starts what is due.
func (s *seed) runControllers() {
	w := s.w
	if s.down {
		return
	}
	if s.operation != nil && !s.operation.alive() {
		s.finishOperation()
	}
	// The event takes a while, so the operation makes some more calls.
	if s.superseded && w.oneIn(6) {
		s.superseded = false
		s.operation.cancel()
		synctest.Wait()
		return
	}
	if s.operation == nil && s.queued && w.ticks >= s.notBefore {
		s.queued = false
		s.operation = s.start("extension", func(ctx context.Context, p *process) error {
			_, err := controller.NewReconciler(p.client(s), provider.Type, s.actuator(p)).Reconcile(ctx, reconcile.Request{NamespacedName: workerKey})
			return err
		})
	}
	if s.unsaved && !s.saver.alive() && w.ticks >= s.nextSave && s.hasWorker() {
		s.unsaved, s.nextSave = false, w.ticks+4
		cached := s.worker().DeepCopy()
		s.saver = s.start("saver", func(ctx context.Context, p *process) error {
			cluster, err := helper.ReadCluster(ctx, p.client(s), namespace)
			if err != nil {
				return err
			}
			return s.actuator(p).SaveState(ctx, logr.Discard(), cached, cluster)
		})
	}
}

func (s *seed) finishOperation() {
	err := s.operation.err
	s.w.note("%s in %s: ends%s", s.operation.name, s.name, outcome{err})
	s.operation, s.superseded = nil, false
	if err != nil && strings.Contains(err.Error(), "panicked") {
		s.w.fail("the extension in %s: %v", s.name, err)
	}
	if err == nil {
		s.backoff = 0
		return
	}
	s.backoff = min(2*s.backoff+1, 15)
	if !s.queued {
		s.queued, s.notBefore = true, s.w.ticks+s.backoff
	}
}

func (s *seed) start(name string, run func(context.Context, *process) error) *process {
	s.started++
	return s.w.spawn(&process{role: byExtension, name: fmt.Sprint(name, s.started), from: s, to: s}, run)
}

func (s *seed) actuator(p *process) *actuator.Actuator {
	c := p.client(s)
	factory := provider.NewFactory(c)
	if s.w.lists {
		factory = provider.NewListingFactory(c, func(ctx context.Context, _ string) (map[string]string, error) { return s.w.cloud.ListVMs(ctx) })
	}
	return actuator.New(c, factory, actuator.WithTimeout(5*time.Second+time.Microsecond))
}

// busy reports whether the extension runs an operation, or is about to.
func (s *seed) busy() bool {
	return !s.down && (s.operation != nil || s.queued && s.w.ticks >= s.notBefore)
}
