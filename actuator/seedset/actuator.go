package seedset

import (
	"context"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// Errors that need a person. Test for them with [errors.Is].
var (
	// ErrInvalid means that the set's selector, size or templates are wrong.
	// Nothing is created or deleted until they are corrected.
	ErrInvalid = errors.New("invalid spec")
	// ErrNotDeletable means that the set must shrink, and that every replica is
	// protected or has Shoots on it.
	ErrNotDeletable = errors.New("cannot delete any replica")
)

// Actuator takes the steps of ManagedSeedSets. It is safe for concurrent use on
// different sets.
type Actuator struct {
	settings
	client client.Client
}

type settings struct {
	// cached is nil if there is no cache.
	cached     client.Reader
	recorder   events.EventRecorder
	maxRetries int32
	clock      clock.PassiveClock
}

// Option configures [New] and [Add].
type Option func(*settings)

// WithMaxRetries sets how often a Shoot's failed reconciliation or deletion is
// retried. The default is 3.
func WithMaxRetries(retries int32) Option {
	return func(s *settings) { s.maxRetries = retries }
}

// WithClock sets the source of status.pendingReplica.since.
func WithClock(c clock.PassiveClock) Option {
	return func(s *settings) {
		if c != nil {
			s.clock = c
		}
	}
}

// WithRecorder sets where events go. The default is the manager's recorder, and
// without a manager nowhere.
func WithRecorder(r events.EventRecorder) Option {
	return func(s *settings) { s.recorder = r }
}

// New returns an Actuator that works through c, an uncached client of the garden
// cluster.
func New(c client.Client, opts ...Option) *Actuator {
	a := &Actuator{client: c, settings: settings{maxRetries: 3, clock: clock.RealClock{}}}
	for _, opt := range opts {
		opt(&a.settings)
	}
	return a
}

// AddToScheme registers the types that this package reads and writes.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(gardencorev1beta1.AddToScheme(scheme), seedmanagementv1alpha1.AddToScheme(scheme))
}

// Reconcile takes the set's next step, and emits its event. It does not change
// the set. It returns the status for the caller to store, after an error too,
// and whether the set is being deleted and has no replica left, so that its
// finalizer may go.
func (a *Actuator) Reconcile(ctx context.Context, log logr.Logger, set *seedmanagementv1alpha1.ManagedSeedSet) (status *seedmanagementv1alpha1.ManagedSeedSetStatus, removeFinalizer bool, err error) {
	if set == nil {
		return nil, false, errors.New("the ManagedSeedSet is nil: pass the one to act on")
	}
	status, d, err := a.step(ctx, set)
	switch {
	case err != nil:
		kube.Emit(a.recorder, set, corev1.EventTypeWarning, gardencorev1beta1.EventReconcileError, gardencorev1beta1.EventActionReconcile, err.Error())
	case d.step != none:
		name, doing := replicaName(set.Name, d.ordinal), gardencorev1beta1.EventActionReconcile
		if d.reason == deregistering || operationOf[d.reason] == gardencorev1beta1.LastOperationTypeDelete {
			doing = gardencorev1beta1.EventActionDelete
		}
		log.Info("Took a step", "replica", name, "step", d.event)
		kube.Emit(a.recorder, set, corev1.EventTypeNormal, d.event, doing, fmt.Sprintf("Replica %s: %s", name, d.text))
	}
	return status, err == nil && d.step == none && set.DeletionTimestamp != nil, err
}

func (a *Actuator) step(ctx context.Context, set *seedmanagementv1alpha1.ManagedSeedSet) (*seedmanagementv1alpha1.ManagedSeedSetStatus, decision, error) {
	s, err := a.look(ctx, set)
	if err != nil {
		return set.Status.DeepCopy(), decision{}, err
	}
	// An invalid set that has no replica can still be deleted.
	if len(s.replicas) > 0 || set.DeletionTimestamp == nil {
		if err := validate(set); err != nil {
			return s.observed(), decision{}, err
		}
	}
	d, err := s.decide()
	if err != nil {
		return s.observed(), decision{}, err
	}
	status := s.after(d, a.clock.Now())
	if err := a.carryOut(ctx, set, d); err != nil {
		failed := s.observed()
		if d.action == deleteManagedSeed {
			// The call may have taken effect, and no other replica may start then.
			failed.PendingReplica = status.PendingReplica
		}
		return failed, decision{}, err
	}
	return status, d, nil
}

// look uses the cache's view only if that needs no action and no new status.
func (a *Actuator) look(ctx context.Context, set *seedmanagementv1alpha1.ManagedSeedSet) (situation, error) {
	if a.cached != nil && set.DeletionTimestamp == nil {
		s, err := a.observe(ctx, a.cached, []string{seedIndex}, set)
		if err != nil {
			return s, err
		}
		d, err := s.decide()
		if err == nil && d.action == nothing && equality.Semantic.DeepEqual(s.after(d, a.clock.Now()), &set.Status) {
			return s, nil
		}
	}
	return a.observe(ctx, a.client, serverSeedFields, set)
}

func (a *Actuator) carryOut(ctx context.Context, set *seedmanagementv1alpha1.ManagedSeedSet, d decision) (err error) {
	switch d.action {
	case createShoot:
		err = a.client.Create(ctx, newShoot(set, d.ordinal))
	case createManagedSeed:
		var created *seedmanagementv1alpha1.ManagedSeed
		if created, err = newManagedSeed(set, d.ordinal); err == nil {
			err = a.client.Create(ctx, created)
		}
	case retryShoot:
		err = a.annotate(ctx, d.replica.shoot, v1beta1constants.GardenerOperation, v1beta1constants.ShootOperationRetry)
	case deleteShoot:
		if err = a.annotate(ctx, d.replica.shoot, v1beta1constants.ConfirmationDeletion, "true"); err == nil {
			err = a.delete(ctx, d.replica.shoot)
		}
	case deleteManagedSeed:
		err = a.delete(ctx, d.replica.managedSeed)
	}
	if err != nil {
		return fmt.Errorf("replica %s/%s: %s: %w", set.Namespace, replicaName(set.Name, d.ordinal), d.text, err)
	}
	return nil
}

func (a *Actuator) annotate(ctx context.Context, object *gardencorev1beta1.Shoot, key, value string) error {
	patch := kube.LockedPatch(object)
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, value)
	return a.client.Patch(ctx, object, patch)
}

// delete fails if the object has changed, and so may be protected by now.
func (a *Actuator) delete(ctx context.Context, object client.Object) error {
	return client.IgnoreNotFound(a.client.Delete(ctx, object, client.Preconditions{ResourceVersion: new(object.GetResourceVersion())}))
}
