package adversary

import "slices"

// storm is one run: moves while the adversaries act, and then the recovery.
type storm struct {
	*world
	owner, title string
	// acts lists what the adversaries have done.
	acts []string
	// mover is the Move that the operator is waiting for.
	mover *process
	// attempts counts the Moves, Recovers or flows that may yet start.
	attempts int
	// untilDeath counts the writes before each death that is still to come.
	untilDeath []int
}

func (s *storm) run(at situation) {
	s.start()
	s.note("== %s", s.title)
	at.prepare(s.seeds[0])
	var lost *seed
	if s.gardenlet == nil && !s.seedsDie && s.oneIn(8) {
		lost = s.otherThan(s.seeds[0])
		s.note("** the extension in %s is down for good", lost.name)
		lost.down = true
	}
	s.runAdversaries(lost)
	s.recover(lost)
	// What is still frozen has held its writes for all of the moves.
	if thaw(s.world) {
		for thaw(s.world) {
			continue
		}
		s.recover(lost)
	}
}

// runAdversaries lets a few of the adversaries act, so that each run combines other ones.
func (s *storm) runAdversaries(lost *seed) {
	var chosen []adversary
	for range 1 + s.IntN(5) {
		chosen = append(chosen, pick(s.world, adversaries...))
	}
	// A freeze matters at few calls, so it gets more tries.
	if s.oneIn(3) {
		chosen = append(chosen, freezer, freezer)
	}
	if s.seedsDie {
		// The autoscaler is what makes a backup out of date.
		chosen = append(chosen, adder, adder, namer)
		// These change what the other end of a move, or a recovery, is left with.
		chosen = append(chosen, pick(s.world, asker, deleter, crasher, freezer))
		s.scheduleDeaths()
	}
	rate, budget := pick(s.world, 4, 10, 25), 3+s.IntN(12)
	s.lossy, s.attempts = s.oneIn(4), 1+s.IntN(4)
	if s.gardenlet != nil {
		s.attempts++
	}
	// An adversary that has found nothing to do tries again after the next steps.
	var due []adversary
	for end := s.ticks + 150; s.failure == "" && s.ticks < end; {
		s.stopDeliberateMoves()
		if !s.travel() {
			if !s.seedsDie || s.deaths > 0 {
				break
			}
			s.killSeed()
		}
		eventful := s.step()
		if budget > 0 && eventful && s.oneIn(rate) {
			due = append(due, pick(s.world, chosen...))
		}
		due = slices.DeleteFunc(due, func(a adversary) bool {
			if !a.act(s.world) {
				return s.oneIn(30)
			}
			s.acts = append(s.acts, a.name)
			budget--
			return true
		})
		if eventful {
			s.mend(lost)
			s.countDownToDeath()
		}
	}
	s.lossy = false
}

// mend ends some of the trouble by itself.
func (s *storm) mend(lost *seed) {
	switch at := pick(s.world, s.seeds...); {
	case s.oneIn(80):
		thaw(s.world)
	case s.oneIn(80):
		s.heal()
	case at.down && at != lost && s.oneIn(15):
		s.note("** the extension in %s is back", at.name)
		at.takeOver()
	}
}

// stopDeliberateMoves ends a Move that has yet to look at its seeds, if others
// have made it a deliberate act since it was started.
func (w *world) stopDeliberateMoves() {
	for _, p := range w.processes {
		if p.role == byMove && p.alive() && !p.wrote && !w.history.mayMove(p.from, p.to) {
			w.note("== %s is called off", p.name)
			w.kill(p)
		}
	}
}

// travel keeps a move going, and reports false when the last attempt has ended.
func (s *storm) travel() bool {
	if s.inOutage() {
		return s.travelIn(s.outage)
	}
	if g := s.gardenlet; g != nil {
		return s.travelWith(g)
	}
	last := s.mover
	if last.alive() && !last.frozen {
		return true
	}
	if last != nil && !last.alive() {
		s.note("== %s ends%s", last.name, outcome{last.err})
	}
	s.mover = nil
	if s.attempts == 0 {
		return false
	}
	s.attempts--
	from := pick(s.world, s.seedsWhere((*seed).genuine)...)
	if from == nil {
		return false
	}
	to := s.otherThan(from)
	if last != nil && !last.from.dead && !last.to.dead && (last.frozen || last.err != nil) && !s.oneIn(4) {
		from, to = last.from, last.to
		if s.oneIn(2) {
			from, to = to, from
		}
	}
	if s.history.mayMove(from, to) {
		s.mover = s.move(from, to)
	}
	return true
}

func (s *storm) travelIn(o *outage) bool {
	switch {
	case o.attempt.alive() && !o.attempt.frozen:
	case o.attempt != nil && !o.attempt.alive():
		o.conclude()
	case s.attempts == 0:
		return false
	default:
		s.attempts--
		o.begin()
	}
	return true
}

func (s *storm) travelWith(g *gardenlet) bool {
	if g.flow.alive() {
		return true
	}
	if g.flow != nil {
		_ = g.advance() // It is in the trace, and the flow is retried.
	}
	if s.attempts == 0 {
		return false
	}
	s.attempts--
	if g.moving {
		g.retry()
		return true
	}
	// Gardenlet does not move a Shoot whose recovery is unfinished.
	if s.deaths > 0 && (!g.home.hasWorker() || !ready(g.home.worker())) {
		return true
	}
	// Gardenlet would restore a copy that it finds, which is act 1.
	vacant := slices.DeleteFunc(slices.Clone(s.seeds), func(at *seed) bool { return at == g.home || at.hasWorker() })
	if len(vacant) > 0 {
		g.begin(pick(s.world, vacant...))
	}
	return true
}
