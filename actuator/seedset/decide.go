package seedset

import (
	"fmt"
	"math"
	"slices"
	"time"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	seedmanagementconstants "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1/constants"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
)

// situation is all that a decision depends on.
type situation struct {
	set *seedmanagementv1alpha1.ManagedSeedSet
	// replicas are in the order of their ordinals.
	replicas []*replica
	// taken has the ordinals whose names are those of others' objects.
	taken      sets.Set[int32]
	maxRetries int32
}

// decision is a step, and the replica that it is for.
type decision struct {
	step
	ordinal int32
	// replica is nil if it is yet to be created, or if there is no step.
	replica *replica
}

func size(set *seedmanagementv1alpha1.ManagedSeedSet) int {
	if set.DeletionTimestamp != nil {
		return 0
	}
	return int(ptr.Deref(set.Spec.Replicas, 1))
}

func (s situation) scalingIn() bool { return len(s.replicas) > size(s.set) }

// decide looks at the pending replica, then at the size, then at the other replicas.
func (s situation) decide() (decision, error) {
	if pending := s.pending(); pending != nil {
		if d := s.serve(pending); d.step != none {
			return d, nil
		}
	}
	if s.scalingIn() {
		return s.scaleIn()
	}
	if len(s.replicas) < size(s.set) {
		ordinal := s.nextOrdinal()
		for s.taken.Has(ordinal) && ordinal < math.MaxInt32 {
			ordinal++
		}
		if ordinal == math.MaxInt32 {
			return decision{}, fmt.Errorf("%w of %s: it has no ordinal left for another replica, so lower status.nextReplicaNumber", ErrInvalid, kube.Describe(s.set))
		}
		return decision{step: addShoot, ordinal: ordinal}, nil
	}
	for _, r := range s.replicas {
		if d := s.serve(r); d.step != none {
			return d, nil
		}
	}
	return decision{}, nil
}

func (s situation) pending() *replica {
	for _, r := range slices.Backward(s.replicas) {
		// A replica that the status has not counted was created by a pass whose
		// status was lost.
		uncounted := r.ordinal >= s.set.Status.NextReplicaNumber
		if recorded := s.set.Status.PendingReplica; uncounted && !r.ready() || recorded != nil && recorded.Name == r.shoot.Name {
			return r
		}
	}
	return nil
}

func (s situation) serve(r *replica) decision {
	row := stages[r.stage()]
	next := row.normally
	if s.scalingIn() {
		next = row.scalingIn
	}
	switch {
	case next.action == retryShoot && ptr.Deref(s.retries(r.shoot.Name, next), 0) >= s.maxRetries:
		next = row.outOfRetries
	case next == removeShoot && !r.deletable(), r.ready():
		next = none
	case next == awaitSeed && r.seedReady():
		next = awaitHealth
	}
	return decision{next, r.ordinal, r}
}

func (s situation) scaleIn() (decision, error) {
	candidates := kube.Filter(s.replicas, (*replica).deletable)
	if len(candidates) == 0 {
		return decision{}, fmt.Errorf("%w of %s: move the Shoots off one of its Seeds, or remove the annotation %s from one",
			ErrNotDeletable, kube.Describe(s.set), seedmanagementconstants.AnnotationProtectFromDeletion)
	}
	r := slices.MinFunc(candidates, func(a, b *replica) int { return slices.Compare(a.deletionRank(), b.deletionRank()) })
	if r.managedSeed != nil {
		return decision{removeManagedSeed, r.ordinal, r}, nil
	}
	return decision{removeShoot, r.ordinal, r}, nil
}

// retries returns how often the step's operation has been retried. The count
// lasts through the waits in between, and after the set has given up.
func (s situation) retries(name string, next step) *int32 {
	old := s.set.Status.PendingReplica
	if old == nil || old.Name != name || operationOf[next.reason] == "" || operationOf[old.Reason] != operationOf[next.reason] {
		return nil
	}
	return old.DeepCopy().Retries
}

func (s situation) nextOrdinal() int32 {
	// A Shoot with a negative ordinal would not be recognized as a replica.
	next := max(s.set.Status.NextReplicaNumber, 0)
	for _, r := range s.replicas {
		next = max(next, min(r.ordinal, math.MaxInt32-1)+1)
	}
	return next
}

// observed returns the status before any step.
func (s situation) observed() *seedmanagementv1alpha1.ManagedSeedSetStatus {
	status := s.set.Status.DeepCopy()
	status.ObservedGeneration = s.set.Generation
	status.Replicas, status.ReadyReplicas = int32(len(s.replicas)), int32(len(kube.Filter(s.replicas, (*replica).ready)))
	return status
}

// after returns the status once the decision has been carried out.
func (s situation) after(d decision, now time.Time) *seedmanagementv1alpha1.ManagedSeedSetStatus {
	status := s.observed()
	status.NextReplicaNumber = s.nextOrdinal()
	if d.step == none {
		status.PendingReplica = nil
		return status
	}
	name := replicaName(s.set.Name, d.ordinal)
	pending := &seedmanagementv1alpha1.PendingReplica{Name: name, Reason: d.reason, Since: metav1.NewTime(now), Retries: s.retries(name, d.step)}
	switch {
	case d.action == createShoot:
		status.Replicas, status.NextReplicaNumber = status.Replicas+1, d.ordinal+1
	case d.action == retryShoot:
		pending.Retries = new(ptr.Deref(pending.Retries, 0) + 1)
	case d.step == giveUpReconcile || d.step == giveUpDelete:
		pending.Retries = new(ptr.Deref(pending.Retries, 0))
	case d.action == deleteManagedSeed && d.replica.ready():
		status.ReadyReplicas--
	}
	if old := status.PendingReplica; old == nil || old.Name != name || old.Reason != d.reason || !ptr.Equal(old.Retries, pending.Retries) {
		status.PendingReplica = pending
	}
	return status
}
