package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// world is one Shoot in several seeds. Nothing in it runs in the background: the
// extensions work while the mover waits, and the rest between two API calls.
// It needs a synctest bubble.
type world struct {
	t     *testing.T
	ctx   context.Context
	shoot *scenario.Shoot
	sites []*site
	mover *process
	judge *judge
	// newSeed makes an empty API server.
	newSeed func() client.Client

	// callFault decides on each call of a live process.
	callFault func(*site, intercept.Call) callFault
	// between runs after each call.
	between func(*process, *site, intercept.Call)
	// heal ends the cloud's stall, if there is one.
	heal  func()
	trace []string
}

// site is a seed with its MCM and its extension.
type site struct {
	*scenario.Site
	w         *world
	name      string
	mcm       *actuatortest.MCM
	extension *process
	// busy says that the extension is running an operation.
	busy bool
}

// process is a program that can crash. Once it has, all of its calls fail.
type process struct {
	name string
	dead bool
	// readBack says that it has read the Worker since the state last changed.
	readBack bool
}

// callFault is what happens to a call.
type callFault int

const (
	served callFault = iota
	// failed: the call has no effect, and its process crashes.
	failed
	// lost: the call takes effect, and its process crashes before the answer.
	lost
	// dropped and unanswered are failed and lost for a process that lives on.
	dropped
	unanswered
)

func (f callFault) String() string {
	return [...]string{"served", "failed", "lost", "dropped", "unanswered"}[f]
}

var errCut = errors.New("the connection is cut")

func fair(*site, intercept.Call) callFault { return served }

// newWorld has three machines in two zones running in its first seed.
func newWorld(t *testing.T, seeds int, newSeed func() client.Client) *world {
	w := &world{t: t, newSeed: newSeed, ctx: steps.WithLimit(t.Context(), 1), mover: &process{name: "mover"}, callFault: fair, heal: func() {}}
	w.between, w.judge = w.settleMCM, newJudge(w)
	w.shoot = scenario.NewShoot(t, w, scenario.Pool("cpu", 2, 8, "a", "b"))
	w.shoot.Cluster.Shoot.Status.TechnicalID = "shoot--chaos"
	for i := range seeds {
		s := &site{Site: w.shoot.In(scenario.Seed(i)), w: w, name: string(rune('A' + i))}
		s.extension = &process{name: "extension"}
		s.mcm = actuatortest.NewMCM(intercept.Client(s.Client, w.judge.aroundMCM(s)), s.Namespace, w.shoot.Cloud)
		w.sites = append(w.sites, s)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the last writes:\n" + strings.Join(w.trace[max(len(w.trace)-120, 0):], "\n"))
		}
	})
	home := w.sites[0]
	home.Request()
	home.serve()
	home.autoscale("cpu-z1", 2)
	home.settle()
	home.save(home.worker(), home.Client)
	return w
}

// Host implements [scenario.World] with a seed whose MCM acts only when told to.
func (w *world) Host(t *testing.T, _ scenario.Seed, namespace string, _ *actuatortest.Cloud) client.Client {
	c := w.newSeed()
	require.NoError(t, c.Create(w.ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcm.Name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32)},
	}))
	return c
}

// Eventually implements [scenario.World]. Waiting would change nothing.
func (w *world) Eventually(t *testing.T, check func() error) { require.NoError(t, check()) }

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

// restart replaces the crashed processes. None keeps anything in memory.
func (w *world) restart() {
	w.mover.dead = false
	for _, s := range w.sites {
		*s.extension = process{name: s.extension.name}
	}
}

// settleMCM lets MCM do all that it can, so that a mistake costs a VM at once.
// Other reads give it no turn, so its pod outlasts a process that does not wait for it.
func (w *world) settleMCM(_ *process, s *site, call intercept.Call) {
	if call.Writes() && call.Kind != "Worker" || call.Kind == "Pod" {
		s.settle()
	}
}

// move runs Move as a new process. It gives up when only a crashed extension
// could go on.
func (w *world) move(from, to *site) error {
	w.note("== move from %s to %s", from.name, to.name)
	ctx, giveUp := context.WithCancel(w.ctx)
	defer giveUp()
	ctx = wait.WithObserver(ctx, whileWaiting(func() {
		if served := []bool{from.serve(), to.serve()}; !slices.Contains(served, true) {
			giveUp()
		}
	}))
	_, err := component.Move(ctx, from.Key().Name, from.location(), to.location(), component.WithTimeout(time.Minute))
	w.note("== %v", err)
	return err
}

type whileWaiting func()

func (f whileWaiting) Waiting(wait.Status)         { f() }
func (whileWaiting) Working(context.Context) error { return nil }

// neverLeft reports whether err is the refusal to go back before any move began.
func neverLeft(err error, from, to *site) bool {
	return errors.Is(err, component.ErrMoveRefused) && from.worker() == nil && to.worker() != nil &&
		to.worker().Annotations["workerkit.github.io/move"] == ""
}

// requireOnlyIn lets everything come to rest, and then expects the Worker and a
// running Machine for each VM in home, and nothing anywhere else.
func (w *world) requireOnlyIn(home *site) {
	w.heal()
	home.settle()
	home.serve()
	home.settle()
	home.Settle()
	require.True(w.t, !due(home.worker()) && !sealed(home.worker()), "the Worker in %s is not at rest", home.name)
	for _, s := range w.sites {
		if s != home {
			require.Nil(w.t, s.worker(), "seed %s has a Worker", s.name)
			require.Empty(w.t, s.Objects().Summary(), "in seed %s", s.name)
			require.Equal(w.t, mcm.Stopped, s.MCM(), "in seed %s", s.name)
		}
	}
}

func (s *site) location() component.Location {
	return component.Location{Client: s.clientOf(s.w.mover), Namespace: s.Namespace}
}

// clientOf returns a process's client, which injects faults and checks the invariants.
func (s *site) clientOf(p *process) client.Client {
	w := s.w
	return intercept.Client(s.Client, func(_ context.Context, call intercept.Call, do func() error) (err error) {
		if p.dead {
			return errCut
		}
		f := w.callFault(s, call)
		if call.Writes() || f != served {
			w.note("%s in %s: %s (%s)", p.name, s.name, call, f)
		}
		if f != failed && f != dropped {
			err = w.judge.watch(p, s, call, do)
		}
		if f != served {
			p.dead, err = f == failed || f == lost, errCut
		}
		w.between(p, s, call)
		return err
	})
}

func (s *site) actuator() (client.Client, *actuator.Actuator) {
	c := s.clientOf(s.extension)
	return c, actuator.New(c, provider.NewFactory(c), actuator.WithTimeout(time.Second))
}

// serve runs the operation that is due, and reports whether there was one.
func (s *site) serve() bool {
	if s.busy || s.extension.dead || !due(s.worker()) {
		return false
	}
	s.busy = true
	defer func() { s.busy = false }()
	c, a := s.actuator()
	if _, err := controller.NewReconciler(c, provider.Type, a).Reconcile(s.w.ctx, reconcile.Request{NamespacedName: s.Key()}); err != nil {
		s.w.note("extension in %s: %v", s.name, err)
	}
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

// save runs the state actuator on what a cache has shown it.
func (s *site) save(seen *extensionsv1alpha1.Worker, cache client.Reader) {
	err := state.NewActuator(s.clientOf(s.extension), state.WithCache(cache)).Save(s.w.ctx, seen.DeepCopy(), s.Cluster)
	if !errors.Is(err, errCut) {
		assert.NoError(s.w.t, err)
	}
}

func (s *site) settle() {
	s.w.judge.watchCloud(s, func() error { return s.mcm.Settle(s.w.ctx) })
}

// autoscale sets the replicas of a deployment, and permits the deletions that follow.
func (s *site) autoscale(deployment string, replicas int32) {
	s.w.note("autoscaler in %s: %s to %d", s.name, deployment, replicas)
	s.w.judge.surplus += int(max(s.Replicas()[deployment]-replicas, 0))
	s.Autoscale(deployment, replicas)
}

// worker returns nil if there is none.
func (s *site) worker() *extensionsv1alpha1.Worker {
	worker, err := workers.Find(s.w.ctx, s.Client, s.Key())
	assert.NoError(s.w.t, err)
	return worker
}

func (s *site) read(kinds machines.Kinds) *machines.Objects {
	live, err := machines.Read(s.w.ctx, s.Client, s.Namespace, kinds)
	assert.NoError(s.w.t, err)
	return live
}

func (s *site) hasMCMPod() bool {
	return s.Client.Get(s.w.ctx, client.ObjectKey{Namespace: s.Namespace, Name: mcm.Name}, &corev1.Pod{}) == nil
}
