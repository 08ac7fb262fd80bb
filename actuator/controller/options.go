package controller

import (
	"cmp"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/internal/workers"
)

// Option configures the controllers.
type Option func(*settings)

type settings struct {
	workerType       string
	classes          []extensionsv1alpha1.ExtensionClass
	ignoreAnnotation bool
	concurrency      int
	timeout          time.Duration
	stateInterval    time.Duration
}

func newSettings(workerType string, opts []Option) settings {
	s := settings{workerType: workerType, concurrency: 5, timeout: 20 * time.Minute, stateInterval: 5 * time.Second}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithExtensionClasses selects Workers by spec.class. The default, and the class
// of a Worker that names none, is "shoot".
func WithExtensionClasses(classes ...extensionsv1alpha1.ExtensionClass) Option {
	return func(s *settings) { s.classes = classes }
}

// WithIgnoreOperationAnnotation reconciles on every change of a Worker's spec or
// of its Cluster, and at start-up, without waiting to be asked.
func WithIgnoreOperationAnnotation(ignore bool) Option {
	return func(s *settings) { s.ignoreAnnotation = ignore }
}

// WithConcurrency sets how many operations work at once. Those that wait for
// machines do not count. The default is 5.
func WithConcurrency(operations int) Option {
	return func(s *settings) { s.concurrency = cmp.Or(max(operations, 0), s.concurrency) }
}

// WithOperationTimeout bounds a whole operation. The default is 20 minutes.
func WithOperationTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.timeout = cmp.Or(timeout, s.timeout) }
}

// WithStateInterval sets how long changes to machine objects are gathered before
// status.state is written. The default is 5 seconds.
func WithStateInterval(interval time.Duration) Option {
	return func(s *settings) { s.stateInterval = interval }
}

// serves reports whether a Worker is this extension's.
func (s settings) serves(worker *extensionsv1alpha1.Worker) bool {
	return workers.Selected(worker, s.workerType, s.classes)
}
