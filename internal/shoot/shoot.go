// Package shoot answers questions about what a Cluster holds. A nil Cluster,
// Seed or Shoot is ordinary input to all of them.
package shoot

import (
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
)

// Missing reports whether there is no Cluster, or no Shoot in it.
func Missing(cluster *delegate.Cluster) bool {
	return cluster == nil || cluster.Shoot == nil
}

// Of returns the Cluster's Shoot, or an empty one. Do not change it.
func Of(cluster *delegate.Cluster) *gardencorev1beta1.Shoot {
	if Missing(cluster) {
		return &gardencorev1beta1.Shoot{}
	}
	return cluster.Shoot
}

// WantsHibernation reports whether the Shoot's spec asks for no machines.
func WantsHibernation(cluster *delegate.Cluster) bool {
	hibernation := Of(cluster).Spec.Hibernation
	return hibernation != nil && ptr.Deref(hibernation.Enabled, false)
}

// Hibernated reports whether the Shoot is asleep and is to stay so.
func Hibernated(cluster *delegate.Cluster) bool {
	return WantsHibernation(cluster) && Of(cluster).Status.IsHibernated
}

// Failed reports whether Gardener has given up on the Shoot.
func Failed(cluster *delegate.Cluster) bool {
	last := Of(cluster).Status.LastOperation
	return last != nil && last.State == gardencorev1beta1.LastOperationStateFailed
}

// ForceDeleted reports whether the Shoot is to go without regard to its cloud.
func ForceDeleted(cluster *delegate.Cluster) bool {
	confirmed, err := strconv.ParseBool(Of(cluster).Annotations[v1beta1constants.AnnotationConfirmationForceDeletion])
	return err == nil && confirmed
}

// GardenerVersion returns the version of the gardenlet in charge, and "" if
// there is none. The Seed's word comes first: after a move, the Shoot still
// names the gardenlet that it left.
func GardenerVersion(cluster *delegate.Cluster) string {
	if cluster != nil && cluster.Seed != nil && cluster.Seed.Status.Gardener != nil && cluster.Seed.Status.Gardener.Version != "" {
		return cluster.Seed.Status.Gardener.Version
	}
	return Of(cluster).Status.Gardener.Version
}

// Unfinished reports whether gardenlet is in the middle of such an operation, on a
// Shoot that is not being deleted.
func Unfinished(cluster *delegate.Cluster, operation gardencorev1beta1.LastOperationType) bool {
	last := Of(cluster).Status.LastOperation
	return last != nil && last.Type == operation && last.State != gardencorev1beta1.LastOperationStateSucceeded && Of(cluster).DeletionTimestamp == nil
}
