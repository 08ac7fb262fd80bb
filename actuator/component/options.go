package component

import (
	"cmp"
	"time"

	"github.com/workerkit/workerkit/state"
)

// Option configures [New], [Move] and [Recover].
type Option func(*settings)

type settings struct {
	timeout, tolerance time.Duration
	owner              state.Owner
	progress           func(string)
	fenced, trusted    bool
}

func newSettings(opts []Option) settings {
	s := settings{timeout: 10 * time.Minute, tolerance: 30 * time.Second, progress: func(string) {}}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithTimeout bounds each wait. The default is ten minutes.
func WithTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.timeout = cmp.Or(timeout, s.timeout) }
}

// WithErrorTolerance sets how long a wait lets the extension retry after it has
// reported an error. The default is 30 seconds.
func WithErrorTolerance(tolerance time.Duration) Option {
	return func(s *settings) { s.tolerance = tolerance }
}

// WithOwner says who owns the machine state. Pin it as the extension does. The
// default is [state.OwnerAuto].
func WithOwner(owner state.Owner) Option {
	return func(s *settings) { s.owner = owner }
}

// WithProgress has report called with one line for each step of a move or a
// recovery, and for each change in what the extension says that it is waiting for.
func WithProgress(report func(line string)) Option {
	return func(s *settings) {
		if report != nil {
			s.progress = report
		}
	}
}

// WithFencedSource confirms to [Recover] that the dead seed's MCM cannot reach the cloud
// any more, because its credentials are revoked. If it woke with them, it would delete
// every VM that the new seed has created.
func WithFencedSource() Option {
	return func(s *settings) { s.fenced = true }
}

// WithCompleteBackup lets [Recover] go on if the provider has no [delegate.VMLister]. MCM
// then deletes each VM that the backup lacks, without a drain.
func WithCompleteBackup() Option {
	return func(s *settings) { s.trusted = true }
}
