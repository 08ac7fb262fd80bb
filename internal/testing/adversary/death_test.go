package adversary

import (
	"errors"
	"slices"
)

var errDead = errors.New("the seed does not answer")

// scheduleDeaths decides after how many writes a seed dies, and sometimes a second one.
func (s *storm) scheduleDeaths() {
	s.untilDeath = []int{s.IntN(pick(s.world, 20, 80, 200))}
	if s.oneIn(3) {
		s.untilDeath = append(s.untilDeath, s.IntN(80))
	}
}

func (s *storm) countDownToDeath() {
	if len(s.untilDeath) == 0 {
		return
	}
	s.untilDeath[0]--
	if s.untilDeath[0] < 0 {
		s.killSeed()
	}
}

// killSeed prefers the seed that has the machines, and then one that has a Worker.
func (s *storm) killSeed() {
	candidates := s.seedsWhere(func(at *seed) bool { return len(at.machines()) > 0 })
	if len(candidates) == 0 || s.oneIn(4) {
		candidates = s.seedsWhere((*seed).genuine)
	}
	if len(candidates) == 0 || s.oneIn(8) {
		candidates = s.seeds
	}
	pick(s.world, candidates...).die()
	s.untilDeath = s.untilDeath[1:]
	s.attempts += s.IntN(5)
}

// die stops the seed's API server, extension, MCM and gardenlet for good. A new, empty
// seed takes its place among the three.
func (s *seed) die() {
	w, g := s.w, s.w.gardenlet
	w.note("** seed %s dies", s.name)
	hadShoot := g == nil && s.genuine() || g != nil && g.home == s
	s.dead = true
	for _, p := range w.processes {
		if p.from == s && p.role != byMove && p.role != byRecover {
			w.kill(p)
		}
	}
	spare := newSeed(w, string(rune('D'+w.deaths)))
	w.seeds[slices.Index(w.seeds, s)] = spare
	w.deaths++
	w.judge.allowSurplus()
	if hadShoot {
		w.outage = &outage{world: w}
	}
	switch {
	case g == nil:
	case hadShoot:
		g.target, g.flow, g.moving, g.awaitsSnapshot = nil, nil, false, false
	case g.target == s:
		g.target = spare
	}
}
