// Package poolhash computes the hashes of a pool that have to equal Gardener's.
package poolhash

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

const digestLength = 16

// InPlaceDigest sums up what an update in place can change on a node: the
// Kubernetes minor version, the image version, rotated credentials and some
// kubelet settings. Gardenlet compares it with the one in the Worker's status
// to learn that a pool's update is over.
func InPlaceDigest(pool extensionsv1alpha1.WorkerPool, cluster *delegate.Cluster) (string, error) {
	given := ptr.Deref(pool.KubernetesVersion, "")
	version, err := semver.NewVersion(given)
	if err != nil {
		return "", fmt.Errorf("pool %q is updated in place and needs a kubernetesVersion such as 1.34.2, not %q: %w", pool.Name, given, err)
	}
	return Sum(slices.Concat(
		[]string{fmt.Sprintf("%d.%d", version.Major(), version.Minor()), pool.MachineImage.Version},
		Rotations(pool.Name, cluster),
		kubeletItems(pool.KubeletConfig),
	))[:digestLength], nil
}

// Rotated reports whether the Shoot has begun a rotation whose time goes into digests.
func Rotated(cluster *delegate.Cluster) bool {
	return len(Rotations("", cluster)) > 0
}

// Rotations returns the times of the credential rotations that have reached a pool.
func Rotations(pool string, cluster *delegate.Cluster) []string {
	credentials := shoot.Of(cluster).Status.Credentials
	if credentials == nil || credentials.Rotation == nil {
		return nil
	}
	var items []string
	add := func(began *metav1.Time, postponed []gardencorev1beta1.PendingWorkersRollout) {
		for _, rollout := range postponed {
			if rollout.Name == pool {
				began = rollout.LastInitiationTime
				break
			}
		}
		if began != nil {
			items = append(items, began.UTC().String())
		}
	}
	if ca := credentials.Rotation.CertificateAuthorities; ca != nil {
		add(ca.LastInitiationTime, ca.PendingWorkersRollouts)
	}
	if key := credentials.Rotation.ServiceAccountKey; key != nil {
		add(key.LastInitiationTime, key.PendingWorkersRollouts)
	}
	return items
}

func kubeletItems(kubelet *gardencorev1beta1.KubeletConfig) []string {
	if kubelet == nil {
		return nil
	}
	var items []string
	if r := kubelet.KubeReserved; r != nil {
		// A nil Quantity prints as "<nil>", and that is part of the hash.
		items = append(items, dashed((*resource.Quantity).String, r.CPU, r.Memory, r.PID, r.EphemeralStorage))
	}
	if e := kubelet.EvictionHard; e != nil {
		orEmpty := func(s *string) string { return ptr.Deref(s, "") }
		items = append(items, dashed(orEmpty, e.ImageFSAvailable, e.ImageFSInodesFree, e.MemoryAvailable, e.NodeFSAvailable, e.NodeFSInodesFree))
	}
	if kubelet.CPUManagerPolicy != nil {
		items = append(items, *kubelet.CPUManagerPolicy)
	}
	return items
}

// dashed prints copies, because printing a Quantity writes to it.
func dashed[T any](text func(*T) string, values ...*T) string {
	parts := make([]string, len(values))
	for i, value := range values {
		if value != nil {
			value = new(*value)
		}
		parts[i] = text(value)
	}
	return strings.Join(parts, "-")
}

// Sum returns the hash of the items, in hexadecimal.
func Sum(items []string) string {
	outer := sha256.New()
	for _, item := range items {
		inner := sha256.Sum256([]byte(item))
		outer.Write(hex.AppendEncode(nil, inner[:]))
	}
	return hex.EncodeToString(outer.Sum(nil))
}
