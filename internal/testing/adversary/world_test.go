package adversary

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/provider"
)

const (
	namespace  = "shoot--test--demo"
	workerName = "worker"
	// mainDeployment is the autoscaler's. The pool "side" is the one that rolls or is removed.
	mainDeployment = namespace + "-main-z1"
	sideDeployment = namespace + "-side-z1"
	mainMinimum    = 1
	mainMaximum    = 5
	sideSize       = 2
)

// world is one Shoot and three seeds, in which one random source decides
// everything. It needs a synctest bubble.
type world struct {
	*rand.Rand
	t   *testing.T
	ctx context.Context

	conditions
	cloud   *actuatortest.Cloud
	seeds   []*seed
	spec    extensionsv1alpha1.WorkerSpec
	cluster *delegate.Cluster
	// gardenlet is nil if the extension owns the machine state.
	gardenlet *gardenlet
	judge     *judge
	history   *history
	// outage is nil unless the operator has to run Recover.
	outage *outage
	// poolIsBack says that a removed pool is back in the spec, until the Worker is restored.
	poolIsBack bool
	// heal ends the cloud's fault, if it has one.
	heal func()

	processes  []*process
	goroutines sync.WaitGroup
	// author makes the write that is being stored.
	author     *process
	ticks      int
	mcmWeight  int
	scaleDowns int
	// callerSkew is how far the clock of Move's caller is ahead.
	callerSkew time.Duration
	// lossy loses the answers to some writes.
	lossy bool

	// moves and recoveries count those that were completed.
	moves, recoveries int
	// mistakes counts the Workers that were applied to an empty seed.
	deaths, mistakes int
	trace            []line
	failure          string
}

var (
	operator      = &process{role: byOperator, name: "operator"}
	mcmController = &process{role: byMCM, name: "MCM"}
)

// conditions are what a run's number decides without the random source.
type conditions struct {
	underGardenlet bool
	// lists gives the provider a lister.
	lists bool
	// seedsDie has at least one seed die.
	seedsDie bool
}

func newSidePool() extensionsv1alpha1.WorkerPool {
	return actuatortest.NewPool("side", sideSize, sideSize, "a")
}

func newWorld(t *testing.T, number int, c conditions) *world {
	w := &world{conditions: c, Rand: rand.New(rand.NewPCG(uint64(number), 0)), t: t, ctx: t.Context(), cloud: actuatortest.NewCloud(), author: operator, heal: func() {}}
	w.judge, w.history, w.mcmWeight = newJudge(w), newHistory(w), pick(w, 1, 3, 20)

	side := newSidePool()
	newer := *side.DeepCopy()
	newer.MachineImage.Version = "2.0.0"
	w.spec = actuatortest.NewWorker(provider.Type, actuatortest.NewPool("main", mainMinimum, mainMaximum, "a"), side).Spec
	w.cluster = actuatortest.NewCluster(actuatortest.NewWorker(provider.Type, side, newer))
	w.cluster.Shoot.Spec.Provider.Workers = nil // Nothing reads them, and each operation would decode them.
	if w.underGardenlet {
		w.cluster.Shoot.Status.Gardener.Version = "v1.148.1"
	}
	for _, name := range []string{"A", "B", "C"} {
		w.seeds = append(w.seeds, newSeed(w, name))
	}
	if w.underGardenlet {
		w.gardenlet = &gardenlet{w: w, home: w.seeds[0]}
	}
	return w
}

// end stops all processes.
func (w *world) end() {
	for _, p := range w.processes {
		w.kill(p)
	}
	w.goroutines.Wait()
}

// must is for the calls of the test itself, which cannot fail.
func (w *world) must(err error) {
	if err != nil {
		require.NoError(w.t, err, w.story())
	}
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

// pick returns the zero value if there is nothing to pick.
func pick[T any](w *world, items ...T) (picked T) {
	if len(items) > 0 {
		picked = items[w.IntN(len(items))]
	}
	return picked
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (w *world) seedsWhere(match func(*seed) bool) []*seed { return filter(w.seeds, match) }

func (w *world) otherThan(s *seed) *seed {
	return pick(w, w.seedsWhere(func(other *seed) bool { return other != s })...)
}

// line is formatted only if somebody reads the trace.
type line struct {
	tick   int
	format string
	args   []any
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, line{w.ticks, format, args})
}

// fail ends the run. Only the first failure counts.
func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
		w.note("!! %s", w.failure)
	}
}

func (w *world) story() string {
	var text strings.Builder
	for _, l := range w.trace {
		fmt.Fprintf(&text, "%4d %s\n", l.tick, fmt.Sprintf(l.format, l.args...))
	}
	return strings.NewReplacer(namespace+"-", "", namespace+"/", "").Replace(text.String())
}

// worker is short for the type that nearly every line here names.
type worker = extensionsv1alpha1.Worker
