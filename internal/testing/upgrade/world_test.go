package upgrade

import (
	"context"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

var workerKey = client.ObjectKey{Namespace: "shoot--upgrade", Name: "worker"}

// world is one Shoot in two seeds. Nothing runs in the background: the extensions
// work while Move waits, and MCM after each call. It needs a synctest bubble.
type world struct {
	t     *testing.T
	ctx   context.Context
	cloud *actuatortest.Cloud
	seeds [2]*seed
	// boot lets the new VMs of a roll join the cluster. It is nil if none is held back.
	boot func()
	// written runs after each write of Move or an extension.
	written func(*seed, intercept.Call)
}

type seed struct {
	w    *world
	name string
	// direct is the test's own client. MCM does not react to its calls.
	direct client.Client
	mcm    *actuatortest.MCM
	busy   bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, ctx: steps.WithLimit(t.Context(), 1), cloud: actuatortest.NewCloud(), written: func(*seed, intercept.Call) {}}
	for i, name := range []string{"A", "B"} {
		c := actuatortest.NewSeed().Client()
		w.seeds[i] = &seed{w: w, name: name, direct: c, mcm: actuatortest.NewMCM(c, workerKey.Namespace, w.cloud)}
	}
	return w
}

// move lets a roll go on only after the destination's extension has waited for it
// once, so that the roll is still under way when the machines arrive.
func (w *world) move(from, to *seed) error {
	ctx := wait.WithObserver(w.ctx, whileWaiting(func() {
		from.serve()
		if to.serve() && to.mcmState() == mcm.Running {
			w.finishRoll()
		}
	}))
	_, err := component.Move(ctx, workerKey.Name, from.location(), to.location(), component.WithTimeout(time.Minute))
	return err
}

func (w *world) finishRoll() {
	if w.boot != nil {
		w.boot()
		w.boot = nil
	}
	for _, s := range w.seeds {
		s.settle()
	}
}

type whileWaiting func()

func (f whileWaiting) Waiting(wait.Status)         { f() }
func (whileWaiting) Working(context.Context) error { return nil }

func (s *seed) location() component.Location {
	return component.Location{Client: s.client(), Namespace: workerKey.Namespace}
}

// client lets MCM do all that it can after a write, so a mistake costs a VM at once.
func (s *seed) client() client.Client {
	return intercept.Client(s.direct, func(_ context.Context, call intercept.Call, do func() error) error {
		err := do()
		if call.Writes() && call.Kind != "Worker" || call.Kind == "Pod" {
			s.settle()
		}
		if call.Writes() {
			s.w.written(s, call)
		}
		return err
	})
}

func (s *seed) settle() { require.NoError(s.w.t, s.mcm.Settle(s.w.ctx)) }

// serve runs the operation that is due and then a save, and reports whether one was due.
func (s *seed) serve() bool {
	if s.busy || !due(s.worker()) {
		return false
	}
	s.busy = true
	defer func() { s.busy = false }()
	c := s.client()
	a := actuator.New(c, provider.NewFactory(c), actuator.WithTimeout(time.Second))
	// The Worker's status has the error too.
	_, _ = controller.NewReconciler(c, provider.Type, a).Reconcile(s.w.ctx, reconcile.Request{NamespacedName: workerKey})
	s.save()
	return true
}

// due reports whether the controller's watch or its retries would queue the Worker.
func due(worker *extensionsv1alpha1.Worker) bool {
	if worker == nil || workers.Request(worker) == v1beta1constants.GardenerOperationWaitForState {
		return false
	}
	last := worker.Status.LastOperation
	return workers.Request(worker) != "" || worker.DeletionTimestamp != nil || last == nil || last.State != gardencorev1beta1.LastOperationStateSucceeded
}

// save does what the state controller does.
func (s *seed) save() {
	if worker := s.worker(); worker != nil {
		cluster, err := helper.ReadCluster(s.w.ctx, s.direct, workerKey.Namespace)
		require.NoError(s.w.t, err)
		assert.NoError(s.w.t, state.NewActuator(s.client()).Save(s.w.ctx, worker, cluster))
	}
}

// worker returns nil if there is none.
func (s *seed) worker() *extensionsv1alpha1.Worker {
	worker, err := workers.Find(s.w.ctx, s.direct, workerKey)
	require.NoError(s.w.t, err)
	return worker
}

func (s *seed) mcmState() mcm.State {
	current, err := mcm.StateOf(s.w.ctx, s.direct, workerKey.Namespace)
	require.NoError(s.w.t, err)
	return current
}
