package adversary

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/testing/intercept"
)

// tick is the step in which time passes. It is longer than any polling interval, and
// no timeout is a multiple of it, so no two timers of one select fire together.
const tick = 1300*time.Millisecond + 7*time.Microsecond

// role says what kind of actor makes a write.
type role string

const (
	byExtension role = "extension"
	byMove      role = "Move"
	byRecover   role = "Recover"
	byGardenlet role = "gardenlet"
	byOperator  role = "operator"
	byMCM       role = "MCM"
)

// process is a goroutine whose API calls wait until the scheduler lets them land.
type process struct {
	role role
	name string
	// weight is its share of the turns.
	weight int
	// from and to are the seeds of a Move. Any other process has its seed in both.
	from, to *seed
	// skew is how far a Move's clock is ahead.
	skew time.Duration
	// frozen holds its calls back. stale says that it has been frozen at some time.
	frozen, stale bool
	// wrote says that one of its writes has landed.
	wrote bool
	// afterPause says that the roll was paused when it started.
	afterPause bool

	cancel       context.CancelFunc
	killed, done atomic.Bool
	// err is its result, once it is done.
	err error

	mu      sync.Mutex
	pending []*call
}

// call is an API call in flight.
type call struct {
	intercept.Call
	seed   *seed
	do     func() error
	answer chan error
}

func compareCalls(a, b *call) int {
	return cmp.Or(cmp.Compare(a.seed.name, b.seed.name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Verb, b.Verb), cmp.Compare(a.Subresource, b.Subresource))
}

var errCut = errors.New("the connection is cut")

func (p *process) alive() bool { return p != nil && !p.done.Load() && !p.killed.Load() }

// client returns the process's client for a seed.
func (p *process) client(s *seed) client.Client {
	return intercept.Client(s.store, func(ctx context.Context, what intercept.Call, do func() error) error {
		if p.killed.Load() {
			return errCut
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// A call that was sent lands even if its context ends meanwhile.
		c := &call{Call: what, seed: s, do: do, answer: make(chan error, 1)}
		p.mu.Lock()
		p.pending = append(p.pending, c)
		p.mu.Unlock()
		return <-c.answer
	})
}

// take removes the calls in flight that match.
func (p *process) take(match func(*call) bool) (taken []*call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = slices.DeleteFunc(p.pending, func(c *call) bool {
		if match(c) {
			taken = append(taken, c)
		}
		return match(c)
	})
	return taken
}

// inFlight returns the calls in an order that does not depend on Go's scheduler.
func (p *process) inFlight() []*call {
	p.mu.Lock()
	defer p.mu.Unlock()
	slices.SortFunc(p.pending, compareCalls)
	return p.pending
}

// spawn starts a process, and returns once it waits for something.
func (w *world) spawn(p *process, run func(context.Context, *process) error) *process {
	ctx, cancel := context.WithCancel(w.ctx)
	p.cancel, p.weight = cancel, pick(w, 3, 10, 10, 40)
	p.afterPause = w.judge.paused
	w.processes = append(w.processes, p)
	w.goroutines.Go(func() {
		defer cancel()
		p.err = run(ctx, p)
		p.done.Store(true)
	})
	synctest.Wait()
	return p
}

// kill ends a process. Its calls in flight are lost.
func (w *world) kill(p *process) {
	if !p.alive() {
		return
	}
	p.killed.Store(true)
	p.cancel()
	for _, c := range p.take(func(*call) bool { return true }) {
		c.answer <- errCut
	}
	synctest.Wait()
}

// step lets one call land, one MCM act, or time pass. It reports whether that was
// anything but a read.
func (w *world) step() (eventful bool) {
	w.stopDeliberateRecoveries()
	w.processes = slices.DeleteFunc(w.processes, func(p *process) bool { return !p.alive() })
	for _, s := range w.seeds {
		s.runControllers()
	}
	// Time may pass while calls are in flight, but mostly does when none is.
	total, next := 1, func() bool { w.passTime(); return true }
	offer := func(weight int, turn func() bool) {
		total += 8 * weight
		if w.IntN(total) < 8*weight {
			next = turn
		}
	}
	for _, p := range w.processes {
		if !p.frozen && len(p.inFlight()) > 0 {
			offer(p.weight, func() bool { return w.land(p, pick(w, p.inFlight()...)) })
		}
	}
	for _, s := range w.seeds {
		if s.mcmHasNews() {
			offer(w.mcmWeight, func() bool { s.runMCM(); return true })
		}
	}
	return next()
}

func (w *world) passTime() {
	time.Sleep(tick)
	synctest.Wait()
	w.ticks++
}

// land carries a call out. Equal reads of one process land together, because nothing
// tells their goroutines apart.
func (w *world) land(p *process, chosen *call) (wrote bool) {
	for _, c := range p.take(func(c *call) bool { return c == chosen || !c.Writes() && compareCalls(c, chosen) == 0 }) {
		c.answer <- w.serve(p, c)
	}
	synctest.Wait()
	return chosen.Writes()
}

func (w *world) serve(p *process, c *call) error {
	if c.seed.dead {
		return errDead
	}
	if !c.Writes() {
		return c.do()
	}
	err := c.seed.refusal(c.Call)
	if err == nil {
		w.as(p, func() { err = c.do() })
	}
	p.wrote = true
	if err == nil && w.lossy && w.oneIn(60) {
		err = errCut
	}
	w.note("%s in %s: %s%s", p.name, c.seed.name, c.Call, outcome{err})
	return err
}

// outcome prints nothing for a success.
type outcome struct{ err error }

func (o outcome) String() string {
	if o.err == nil {
		return ""
	}
	return " -> " + o.err.Error()
}

// as makes p the author of the writes of do.
func (w *world) as(p *process, do func()) {
	before := w.author
	w.author = p
	do()
	w.author = before
}

// runUntil steps until the goal is reached, the ticks run out or the run has failed.
func (w *world) runUntil(ticks int, goal func() bool) {
	for end := w.ticks + ticks; w.ticks < end && w.failure == "" && !goal(); {
		w.step()
	}
}
