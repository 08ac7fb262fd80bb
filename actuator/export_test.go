package actuator

import "k8s.io/utils/clock"

// WithClock sets the source of timestamps and ages.
func WithClock(c clock.PassiveClock) Option {
	return func(s *settings) { s.clock = c }
}
