package workers

import (
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

// These annotations record what a Worker has taken from its Cluster, so that a
// Cluster that is deleted, or created again with less, is noticed.
const (
	// ClusterAnnotation is [ClusterRequired] once the Worker has run with a Cluster
	// that has a Shoot, and else [ClusterOptional]. An operator sets that to go on without.
	ClusterAnnotation = "workerkit.github.io/cluster"
	ClusterRequired   = "required"
	ClusterOptional   = "optional"
	// RotatedAnnotation says that the time of a credential rotation has gone into
	// the in-place hashes. A Shoot's status never loses such a time.
	RotatedAnnotation = "workerkit.github.io/rotated"
)

// LostCluster reports whether the Worker has run with a Shoot that is missing now.
func LostCluster(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) bool {
	return shoot.Missing(cluster) && worker.Annotations[ClusterAnnotation] == ClusterRequired
}
