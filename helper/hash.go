package helper

import (
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/poolhash"
)

const poolHashLength = 5

// WorkerPoolHash returns the suffix of a pool's class names. When it changes,
// the pool's machines are updated.
//
// A rolling pool hashes its node-agent secret name, through which Gardener
// signals a new image, machine type, volume or Kubernetes minor version, and
// then extra. An in-place pool hashes that name, what an update in place can
// change (the Kubernetes minor version, the image version, rotated credentials
// and some kubelet settings), and extraInPlace.
//
// As in Gardener, every extra counts, even an empty one. Append a new extra only
// for the pools that set it, or all others are updated too.
func WorkerPoolHash(pool extensionsv1alpha1.WorkerPool, cluster *delegate.Cluster, extra, extraInPlace []string) (string, error) {
	if pool.NodeAgentSecretName == nil {
		return "", fmt.Errorf("pool %q has no nodeAgentSecretName, from which its hash is made: set it in the Worker", pool.Name)
	}
	if UpdatesInPlace(pool) {
		digest, err := poolhash.InPlaceDigest(pool, cluster)
		if err != nil {
			return "", err
		}
		extra = append([]string{digest}, extraInPlace...)
	}
	return poolhash.Sum(append([]string{*pool.NodeAgentSecretName}, extra...))[:poolHashLength], nil
}
