package actuator

import (
	"cmp"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/state"
)

// Option configures an [Actuator].
type Option func(*settings)

type settings struct {
	recorder events.EventRecorder
	owner    state.Owner
	timeout  time.Duration
	garden   client.Reader
	classify func(error) []gardencorev1beta1.ErrorCode
	clock    clock.PassiveClock
	rolls    rollout.Options
}

func newSettings(opts []Option) settings {
	s := settings{
		timeout:  wait.DefaultTimeout,
		classify: func(error) []gardencorev1beta1.ErrorCode { return nil },
		clock:    clock.RealClock{},
	}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithOwner pins who owns the machine state. The default is [state.OwnerAuto].
func WithOwner(owner state.Owner) Option {
	return func(s *settings) { s.owner = owner }
}

// WithTimeout bounds each wait. The default is five minutes.
func WithTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.timeout = cmp.Or(timeout, s.timeout) }
}

// WithGardenReader has Restore read the ShootState in the garden cluster if the
// Worker has no state. Gardenlets before 1.134 leave it there.
func WithGardenReader(garden client.Reader) Option {
	return func(s *settings) { s.garden = garden }
}

// WithErrorClassifier adds the codes that classify returns to every error of
// an operation. [helper.ClassifyByMessage] makes one from patterns.
func WithErrorClassifier(classify func(error) []gardencorev1beta1.ErrorCode) Option {
	return func(s *settings) {
		if classify != nil {
			s.classify = classify
		}
	}
}

// WithRecorder sets where events go. The default is the manager's recorder, and
// without a manager nowhere.
func WithRecorder(r events.EventRecorder) Option {
	return func(s *settings) { s.recorder = r }
}

// WithStagedRolls stages every pool of a Shoot that has no [StagedRollsAnnotation].
func WithStagedRolls() Option {
	return func(s *settings) { s.rolls.Staged = true }
}

// WithRollGuard has Reconcile refuse, with [ErrUnaskedRoll], to replace or update the nodes
// of a pool in which neither the Shoot's owner nor gardenlet has changed anything. That
// stops a provider release which changes a hash or a name by mistake. A change of the
// CloudProfile alone asks for no roll. [AllowRollAnnotation] lets a refused roll pass.
func WithRollGuard() Option {
	return func(s *settings) { s.rolls.Guard = true }
}
