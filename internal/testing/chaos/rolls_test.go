package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestRandomRolls(t *testing.T) {
	t.Parallel()
	runSeeds(t, "TestRandomRolls", func(t *testing.T, seed uint64) {
		r := newRollRun(t, seed)
		for range 3 {
			r.episode()
		}
	})
}

// rollRun is a Shoot whose owner keeps changing one pool. MCM takes random steps between
// two API calls of the extension. It needs a synctest bubble.
type rollRun struct {
	*rand.Rand
	t     *testing.T
	ctx   context.Context
	shoot *scenario.Shoot
	site  *scenario.Site
	mcm   *actuatortest.MCM
	judge *rollJudge

	gardenlet bool
	paused    bool
	// changes counts those of the image and of the pool's name.
	changes int
	heals   []func()
	trace   []string
}

func newRollRun(t *testing.T, seed uint64) *rollRun {
	r := &rollRun{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, ctx: steps.WithLimit(t.Context(), 1)}
	pool := scenario.Pool("cpu", 3+r.Int32N(3), 9, "a", "b", "c")
	pace := [][2]int32{{1, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {0, 2}}[r.IntN(6)]
	if r.IntN(4) == 0 {
		pool.UpdateStrategy, pace = new(gardencorev1beta1.AutoInPlaceUpdate), [2]int32{0, 1 + r.Int32N(2)}
	}
	pool.MaxSurge, pool.MaxUnavailable = new(intstr.FromInt32(pace[0])), new(intstr.FromInt32(pace[1]))
	r.shoot = scenario.NewShoot(t, r, pool)
	r.shoot.Cluster.Shoot.Status.TechnicalID = "shoot--rolls"
	r.gardenlet = r.IntN(2) == 0
	if r.gardenlet {
		r.shoot.UnderGardenlet()
	}
	r.note("surge %d, unavailable %d, in place %t, gardenlet %t", pace[0], pace[1], pool.UpdateStrategy != nil, r.gardenlet)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the last steps:\n" + r.trace[0] + "\n" + strings.Join(r.trace[max(len(r.trace)-100, 1):], "\n"))
		}
	})
	r.enterNewSeed()
	r.site.StartMCM()
	return r
}

// Host implements [scenario.World] with a seed whose MCM acts only when told to.
func (r *rollRun) Host(t *testing.T, _ scenario.Seed, namespace string, _ *actuatortest.Cloud) client.Client {
	c := newServer()
	require.NoError(t, c.Create(r.ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcm.Name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32)},
	}))
	return c
}

// Eventually implements [scenario.World]. Waiting would change nothing.
func (r *rollRun) Eventually(t *testing.T, check func() error) { require.NoError(t, check()) }

func (r *rollRun) enterNewSeed() {
	r.site = r.shoot.In(scenario.SeedA)
	r.mcm = actuatortest.NewMCM(r.site.Client, r.site.Namespace, r.shoot.Cloud)
}

func (r *rollRun) note(format string, args ...any) {
	r.trace = append(r.trace, fmt.Sprintf(format, args...))
}

func (r *rollRun) pool() *gardencorev1beta1.Worker { return &r.shoot.Pools[0] }

// episode begins and ends at rest. It draws from a few kinds of change only, so that
// the judge's bounds stay tight.
func (r *rollRun) episode() {
	r.judge = nil
	staged := r.IntN(4) > 0
	r.control(actuator.StagedRollsAnnotation, staged)
	r.finish()
	r.judge = newRollJudge(r, staged)

	all := r.allChanges()
	r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	some := all[:2+r.IntN(5)]
	for range 3 + r.IntN(8) {
		some[r.IntN(len(some))]()
		if r.IntN(4) > 0 {
			_ = r.serve(1 + r.IntN(150)) // It may crash, or wait in vain.
		}
		r.stepMCM(r.IntN(30))
	}
	r.setPause(false)
	r.finish()
}

// finish requires that every roll ends, with nothing left over.
func (r *rollRun) finish() {
	r.note("== finish")
	r.heal()
	r.site.Request()
	require.NoError(r.t, r.retry())
	r.settleMCM()
	r.site.Settle()
	live := r.site.Objects()
	require.Len(r.t, live.Deployments, len(r.pool().Zones))
	require.Len(r.t, live.Sets, len(live.Deployments))
	for i, d := range live.Deployments {
		require.False(r.t, d.Spec.Paused, d.Name)
		require.Equal(r.t, d.Spec.Template.Spec.Class, live.Sets[i].Spec.Template.Spec.Class)
	}
}

// retry serves the Worker as its controller would, until that succeeds.
func (r *rollRun) retry() (err error) {
	for range 10 {
		if err = r.serve(-1); err == nil {
			return nil
		}
		r.settleMCM()
	}
	return err
}

// serve runs the operation that is due in a new process, which crashes after so many calls.
func (r *rollRun) serve(calls int) error {
	var mu sync.Mutex
	c := intercept.Client(r.site.Client, func(_ context.Context, call intercept.Call, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		if calls == 0 {
			return errCut
		}
		if call.Kind == "Worker" && call.Subresource != "" {
			return do() // Progress is written by another goroutine, which must not draw random numbers.
		}
		calls--
		r.stepMCM(r.IntN(3))
		if call.Writes() && call.Kind == "MachineDeployment" {
			defer r.noteState(call.String())
		}
		return do()
	})
	// Without a lister, a move gives up a VM that is just being created.
	list := func(ctx context.Context, _ string) (map[string]string, error) { return r.shoot.Cloud.ListVMs(ctx) }
	a := actuator.New(c, provider.NewListingFactory(c, list), actuator.WithTimeout(10*time.Second), actuator.WithRollGuard())
	_, err := controller.NewReconciler(c, provider.Type, a).Reconcile(r.ctx, reconcile.Request{NamespacedName: r.site.Key()})
	r.note("extension: %v", err)
	require.NotErrorIs(r.t, err, actuator.ErrUnaskedRoll, "each roll here was asked for")
	if last := r.site.Worker().Status.LastOperation; err == nil && last.State != gardencorev1beta1.LastOperationStateSucceeded {
		require.True(r.t, r.paused, "the Worker is not retried: %s", last.Description)
		err = errors.New(last.Description)
	}
	return err
}

// stepMCM reports whether MCM had something to do in each step.
func (r *rollRun) stepMCM(steps int) (busy bool) {
	for range steps {
		acted, err := r.mcm.Step(r.ctx, r.Rand)
		require.NoError(r.t, err)
		if !acted {
			return false
		}
		if r.judge != nil {
			r.judge.check()
		}
	}
	return true
}

func (r *rollRun) settleMCM() {
	require.False(r.t, r.stepMCM(5000), "MCM does not come to rest")
}

func (r *rollRun) heal() {
	for _, heal := range r.heals {
		heal()
	}
	r.heals = nil
}

// noteState adds each deployment to the trace, with the sizes of its sets.
func (r *rollRun) noteState(after string) {
	live := r.site.Objects()
	groups, _ := live.Groups()
	var all []string
	for _, d := range live.Deployments {
		text := fmt.Sprintf("%s=%d %s", strings.TrimPrefix(d.Name, "shoot--rolls-"), d.Spec.Replicas, d.Annotations["workerkit.github.io/held-by"])
		if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
			text += fmt.Sprintf(" +%s-%s", rolling.MaxSurge, rolling.MaxUnavailable)
		}
		for _, set := range groups[d.Name].Sets {
			text += fmt.Sprintf(" %s:%d", set.Name[len(set.Name)-2:], set.Spec.Replicas)
		}
		all = append(all, fmt.Sprintf("[%s, %d machines]", text, len(groups[d.Name].Machines)))
	}
	slices.Sort(all)
	r.note("%s: %s", after, strings.Join(all, " "))
}
