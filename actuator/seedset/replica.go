package seedset

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	seedmanagementconstants "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1/constants"
)

// stage is how far a replica has come, least advanced first.
type stage int

const (
	shootReconcileFailed stage = iota
	shootDeleteFailed
	shootReconciling
	shootDeleting
	shootReconciled
	managedSeedPreparing
	managedSeedDeleting
	managedSeedRegistered
)

// health ranks the values of a Shoot's status label, worst first.
var health = []string{"unhealthy", "unknown", "progressing", healthy}

const healthy = "healthy"

// replica is what was observed of one.
type replica struct {
	ordinal     int32
	shoot       *gardencorev1beta1.Shoot
	managedSeed *seedmanagementv1alpha1.ManagedSeed // may be nil
	seed        *gardencorev1beta1.Seed             // may be nil
	// inUse says that Shoots are scheduled on the Seed, or that the ManagedSeed
	// of this name is somebody else's.
	inUse bool
}

func (r *replica) stage() stage {
	if ms := r.managedSeed; ms != nil {
		switch {
		case ms.DeletionTimestamp != nil:
			return managedSeedDeleting
		case ms.Status.ObservedGeneration == ms.Generation && holds(ms.Status.Conditions, seedmanagementv1alpha1.SeedRegistered, false):
			return managedSeedRegistered
		default:
			return managedSeedPreparing
		}
	}
	if r.shoot.DeletionTimestamp != nil {
		if r.outcome(gardencorev1beta1.LastOperationTypeDelete) == gardencorev1beta1.LastOperationStateFailed {
			return shootDeleteFailed
		}
		return shootDeleting
	}
	switch r.outcome(gardencorev1beta1.LastOperationTypeCreate, gardencorev1beta1.LastOperationTypeReconcile) {
	case gardencorev1beta1.LastOperationStateSucceeded:
		return shootReconciled
	case gardencorev1beta1.LastOperationStateFailed:
		return shootReconcileFailed
	default:
		return shootReconciling
	}
}

// outcome returns the state of the Shoot's last operation, if that is of one of
// the types and has not been overtaken by a change or a retry.
func (r *replica) outcome(operations ...gardencorev1beta1.LastOperationType) gardencorev1beta1.LastOperationState {
	last := r.shoot.Status.LastOperation
	if last == nil || !slices.Contains(operations, last.Type) || r.shoot.Status.ObservedGeneration != r.shoot.Generation ||
		last.State == gardencorev1beta1.LastOperationStateFailed && r.shoot.Annotations[v1beta1constants.GardenerOperation] == v1beta1constants.ShootOperationRetry {
		return ""
	}
	return last.State
}

func (r *replica) seedReady() bool {
	seed := r.seed
	return seed != nil && seed.DeletionTimestamp == nil && seed.Status.ObservedGeneration == seed.Generation &&
		holds(seed.Status.Conditions, gardencorev1beta1.GardenletReady, false) &&
		holds(seed.Status.Conditions, gardencorev1beta1.SeedSystemComponentsHealthy, false) &&
		holds(seed.Status.Conditions, gardencorev1beta1.SeedBackupBucketsReady, true)
}

func holds(conditions []gardencorev1beta1.Condition, kind gardencorev1beta1.ConditionType, ifAbsent bool) bool {
	for _, condition := range conditions {
		if condition.Type == kind {
			return condition.Status == gardencorev1beta1.ConditionTrue
		}
	}
	return ifAbsent
}

func (r *replica) health() string {
	return cmp.Or(r.shoot.Labels[v1beta1constants.ShootStatus], "progressing")
}

func (r *replica) ready() bool {
	return r.stage() == managedSeedRegistered && r.seedReady() && r.health() == healthy
}

func (r *replica) deletable() bool {
	const protect = seedmanagementconstants.AnnotationProtectFromDeletion
	return !r.inUse && r.shoot.Annotations[protect] != "true" && (r.managedSeed == nil || r.managedSeed.Annotations[protect] != "true")
}

// deletionRank orders the candidates of a scale-in: the lowest is deleted first.
func (r *replica) deletionRank() []int {
	deletionRank := []int{int(r.stage()), 0, slices.Index(health, r.health()), int(r.ordinal)}
	if r.seedReady() {
		deletionRank[1] = 1
	}
	return deletionRank
}

func replicaName(set string, ordinal int32) string {
	return fmt.Sprintf("%s-%d", set, ordinal)
}

// ordinalOf reports whether a name is that of one of the set's replicas.
func ordinalOf(set, name string) (int32, bool) {
	n, err := strconv.ParseUint(strings.TrimPrefix(name, set+"-"), 10, 31)
	return int32(n), err == nil && replicaName(set, int32(n)) == name
}
