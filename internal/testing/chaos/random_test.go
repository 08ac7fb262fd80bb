package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

func TestRandom(t *testing.T) {
	t.Parallel()
	runSeeds(t, "TestRandom$", func(t *testing.T, seed uint64) { newStorm(t, seed).run() })
}

// runSeeds gives each run a synctest bubble. pattern selects the calling test.
func runSeeds(t *testing.T, pattern string, run func(*testing.T, uint64)) {
	first, runs := 1, 200
	if testing.Short() {
		runs = 15
	}
	runs = setting(t, "CHAOS_RUNS", runs)
	if seed := setting(t, "CHAOS_SEED", 0); seed > 0 {
		first, runs = seed, 1
	}
	for seed := first; seed < first+runs; seed++ {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay it: CHAOS_SEED=%d go test -run '%s' ./internal/testing/chaos", seed, pattern)
				}
			})
			synctest.Test(t, func(t *testing.T) { run(t, uint64(seed)) })
		})
	}
	t.Logf("%d runs", runs)
}

func setting(t *testing.T, name string, fallback int) int {
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(os.Getenv(name))
	require.True(t, err == nil && n > 0, "set %s to a positive number, not %q", name, os.Getenv(name))
	return n
}

const movesPerRun = 2

// storm is a world in which one random source decides everything.
type storm struct {
	*world
	*rand.Rand
	// views has what each seed's cache has held, and may still show.
	views map[*site][]view
	// interfering keeps one interference from being interrupted by another.
	interfering bool
}

func newStorm(t *testing.T, seed uint64) *storm {
	return &storm{world: newWorld(t, 3, newServer), Rand: rand.New(rand.NewPCG(seed, 0)), views: map[*site][]view{}}
}

func (s *storm) oneIn(n int) bool { return s.IntN(n) == 0 }

func pick[T any](s *storm, items ...T) T { return items[s.IntN(len(items))] }

func (s *storm) run() {
	home := s.sites[0]
	pick(s, situations...).prepare(s.world, home)
	for range movesPerRun {
		home = s.travel(home)
		s.requireOnlyIn(home)
	}
}

// travel makes some attempts with faults, each of which resumes the last one or turns
// back, and then one without. It returns where the Worker must be.
func (s *storm) travel(from *site) *site {
	others := s.other(from)
	s.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	to, third := others[0], others[1]
	s.remember(from)
	s.between, s.callFault = s.interfere, s.misfortune
	for range 1 + s.IntN(4) {
		if s.move(from, to) == nil {
			break
		}
		s.restart()
		if s.oneIn(3) {
			from, to = to, from
		}
		// With a Worker in both seeds, neither may go to a third.
		if from.worker() != nil && to.worker() != nil && s.oneIn(3) {
			require.Error(s.t, s.move(pick(s, from, to), third))
			require.Nil(s.t, third.worker())
			s.restart()
		}
	}
	s.between, s.callFault = s.settleMCM, fair
	s.restart()
	s.heal()
	for _, at := range s.sites {
		at.settle()
	}
	if to.worker() == nil {
		from.serve() // The controller retries a Reconcile that was cut, after which Move accepts the source.
	}
	if err := s.move(from, to); !neverLeft(err, from, to) {
		require.NoError(s.t, err)
	}
	return to
}

func (s *storm) other(than *site) (others []*site) {
	for _, at := range s.sites {
		if at != than {
			others = append(others, at)
		}
	}
	return others
}

func (s *storm) misfortune(_ *site, call intercept.Call) callFault {
	if call.Writes() && s.oneIn(30) || s.oneIn(300) {
		return pick(s, failed, lost, dropped, unanswered)
	}
	return served
}

// interfere lets the others have their turn between two calls.
func (s *storm) interfere(p *process, at *site, call intercept.Call) {
	if s.oneIn(4) {
		at = pick(s, s.sites...)
	}
	if s.oneIn(12) {
		at.settle()
	} else if s.oneIn(2) {
		s.judge.watchCloud(at, func() error {
			_, err := at.mcm.Step(s.ctx, s.Rand)
			return err
		})
	}
	if p == s.mover && s.oneIn(10) {
		at.serve()
	}
	if s.interfering || !call.Writes() && !s.oneIn(4) {
		return
	}
	s.interfering = true
	defer func() { s.interfering = false }()
	switch roll := s.IntN(100); {
	case roll < 15:
		s.remember(at)
	case roll < 30 && len(s.views[at]) > 0:
		at.save(pick(s, s.views[at]...).worker, pick(s, s.views[at]...))
	case roll < 34 && len(s.views[at]) > 0:
		s.reconcileStale(at)
	case roll >= 34 && roll < 39:
		s.autoscale(at)
	case roll == 39:
		s.heal()
	}
}

func (s *storm) autoscale(at *site) {
	deployment := pick(s, "cpu-z1", "cpu-z2")
	if at.Replicas()[deployment] > 0 {
		at.autoscale(deployment, 1+s.Int32N(3))
	}
}

// reconcileStale is a controller that acts on a cached Worker from before the move.
func (s *storm) reconcileStale(at *site) {
	if at.busy {
		return // A controller runs one operation for a Worker at a time.
	}
	at.busy = true
	defer func() { at.busy = false }()
	_, a := at.actuator()
	err := a.Reconcile(s.ctx, logr.Discard(), pick(s, s.views[at]...).worker.DeepCopy(), at.Cluster)
	s.note("stale Reconcile in %s: %v", at.name, err)
}

func (s *storm) remember(at *site) {
	if worker := at.worker(); worker != nil {
		s.views[at] = append(s.views[at], view{worker: worker, objects: at.read(machines.Tree)})
	}
}

// view is a cache that has stopped at some earlier time.
type view struct {
	worker  *extensionsv1alpha1.Worker
	objects *machines.Objects
}

func (view) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return fmt.Errorf("the stale cache only lists, and was asked for %s", key)
}

func (v view) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch list.(type) {
	case *machinev1alpha1.MachineList:
		return fill(list, v.objects.Machines)
	case *machinev1alpha1.MachineSetList:
		return fill(list, v.objects.Sets)
	case *machinev1alpha1.MachineDeploymentList:
		return fill(list, v.objects.Deployments)
	default:
		return fmt.Errorf("the stale cache has no %T", list)
	}
}

func fill[T runtime.Object](list client.ObjectList, items []T) error {
	var copies []runtime.Object
	for _, item := range items {
		copies = append(copies, item.DeepCopyObject())
	}
	return meta.SetList(list, copies)
}
