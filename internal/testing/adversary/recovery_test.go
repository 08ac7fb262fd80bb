package adversary

import (
	"cmp"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
)

// recovery is an operator who knows which Workers are copies and which Moves were
// run, and otherwise does what the errors say.
type recovery struct {
	*world
	// lost is the seed whose extension is down for good, or nil.
	lost *seed
	// from and to are the Move to run next, or nil.
	from, to *seed
	// failures counts how often it has failed in a row.
	failures int
	// tried says that the last act was a Move.
	tried bool
	last  string
}

// recover fails the run unless the remedies lead to one running Worker.
func (w *world) recover(lost *seed) {
	w.note("== the adversaries stop")
	w.heal()
	for _, s := range w.seeds {
		if s.down && s != lost {
			s.takeOver()
		}
	}
	r := &recovery{world: w, lost: lost}
	for range 14 + 8*w.deaths {
		w.passTime()
		r.rest()
		if w.failure != "" || r.done() {
			return
		}
		r.act()
	}
	w.fail("no progress: %s; the last error was: %s", cmp.Or(w.judge.unsettled(), "the flow of gardenlet is unfinished"), r.last)
}

// rest waits until all that is not frozen has done what it can.
func (r *recovery) rest() {
	r.runUntil(60, func() bool {
		r.stopDeliberateMoves()
		return !slices.ContainsFunc(r.seeds, func(s *seed) bool { return s.busy() || s.mcmHasNews() }) &&
			!slices.ContainsFunc(r.processes, func(p *process) bool { return p.alive() && !p.frozen })
	})
}

func (r *recovery) done() bool {
	return r.outage == nil && !r.poolIsBack && r.judge.unsettled() == "" && (r.gardenlet == nil || !r.gardenlet.moving && r.gardenlet.flow == nil)
}

func (r *recovery) act() {
	if s := pick(r.world, r.seedsWhere((*seed).hasCopy)...); s != nil && r.removeCopy(s) {
		return
	}
	if r.from == nil && r.inOutage() {
		r.actIn(r.outage)
		return
	}
	if r.poolIsBack && r.removePoolAgain() {
		return
	}
	if g := r.gardenlet; g != nil {
		r.actWith(g)
		return
	}
	homes := r.seedsWhere((*seed).genuine)
	if len(homes) == 0 {
		r.fail("no progress: the last Worker is gone, with its snapshot")
		return
	}
	if r.from == nil {
		s := pick(r.world, homes...)
		switch past := r.history.of(s); {
		case past.peer != nil && !past.peer.dead && !r.tried:
			r.from, r.to = past.peer, s
			if past.leaving {
				r.from, r.to = s, past.peer
			}
		case len(homes) > 1:
			r.from, r.to = s, pick(r.world, r.history.rivalsOf(s)...)
		default:
			r.tried = false
			r.follow(s, r.reconcile(s))
			return
		}
	}
	r.tried = true
	r.runMove()
}

// removeCopy reports whether the operator has to wait for it.
func (r *recovery) removeCopy(s *seed) bool {
	switch {
	case s.worker().DeletionTimestamp == nil:
		s.deleteWorker()
	default:
		r.note("** operator removes the finalizers of the copy in %s", s.name)
		purge(s, s.worker())
	}
	return s.hasWorker()
}

func (r *recovery) actIn(o *outage) {
	if o.attempt == nil || o.attempt.alive() && o.attempt.frozen {
		o.begin()
	}
	r.runUntil(100, func() bool { return !o.attempt.alive() })
	if o.attempt != nil && !o.attempt.alive() {
		r.follow(o.to, o.conclude())
	}
	// Recover does not say what keeps a Worker from being deleted.
	if s := o.to; s != nil && s.genuine() && s.terminating() && !r.history.peerIsDead(s) {
		r.follow(s, r.reconcile(s))
	}
}

// removePoolAgain reports whether the Worker was restored, and so can do without the pool.
func (r *recovery) removePoolAgain() bool {
	homes := r.seedsWhere((*seed).hasWorker)
	if len(homes) != 1 || !ready(homes[0].worker()) {
		return false
	}
	r.poolIsBack, r.spec.Pools = false, r.spec.Pools[:1]
	homes[0].deploySpec()
	return true
}

func (r *recovery) actWith(g *gardenlet) {
	if !g.moving && g.flow == nil {
		r.follow(g.home, r.reconcile(g.home))
		return
	}
	if g.flow == nil {
		g.retry()
		r.rest()
	}
	if err := g.advance(); err != nil {
		r.follow(g.home, err.Error())
	}
}

// reconcile asks for that, and returns what the Worker's status says then.
func (r *recovery) reconcile(s *seed) string {
	if !s.hasWorker() {
		return ""
	}
	if requestOf(s.worker()) != v1beta1constants.GardenerOperationMigrate && s.worker().DeletionTimestamp == nil {
		s.ask(v1beta1constants.GardenerOperationReconcile)
	}
	r.rest()
	switch live := s.worker(); {
	case live == nil:
		return ""
	case migrated(live):
		return "migrated"
	case live.Status.LastError != nil:
		return live.Status.LastError.Description
	default:
		return ""
	}
}

func (r *recovery) runMove() {
	p := r.move(r.from, r.to)
	r.runUntil(100, func() bool { return !p.alive() })
	if p.alive() {
		return
	}
	r.note("== %s ends%s", p.name, outcome{p.err})
	if p.err == nil {
		r.from, r.to, r.failures = nil, nil, 0
		return
	}
	r.failures++
	r.follow(r.to, p.err.Error())
}
