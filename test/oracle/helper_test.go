package oracle

import (
	"fmt"
	"testing"
	"time"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	extensionshelper "github.com/gardener/gardener/pkg/api/extensions/v1alpha1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/poolhash"
)

var strategies = []gardencorev1beta1.MachineUpdateStrategy{
	gardencorev1beta1.AutoRollingUpdate, gardencorev1beta1.AutoInPlaceUpdate, gardencorev1beta1.ManualInPlaceUpdate,
}

// drawHashInput fills all of a pool and of the Shoot's credentials, so that a
// field which Gardener starts to hash shows.
func drawHashInput(t *rapid.T) (extensionsv1alpha1.WorkerPool, *delegate.Cluster) {
	pool := draw[extensionsv1alpha1.WorkerPool](t)
	pool.Name = pick(t, "a", "b", "c")
	if pool.UpdateStrategy != nil {
		pool.UpdateStrategy = new(pick(t, strategies...))
	}
	if pool.KubernetesVersion != nil {
		valid := version.Draw(t, "version")
		pool.KubernetesVersion = new(pick(t, valid, valid, "v"+valid, "1.34", "latest"))
	}
	credentials := draw[*gardencorev1beta1.ShootCredentials](t)
	if credentials != nil && credentials.Rotation != nil {
		if ca := credentials.Rotation.CertificateAuthorities; ca != nil {
			makeRealistic(t, ca.LastInitiationTime, ca.PendingWorkersRollouts)
		}
		if key := credentials.Rotation.ServiceAccountKey; key != nil {
			makeRealistic(t, key.LastInitiationTime, key.PendingWorkersRollouts)
		}
	}
	return pool, &delegate.Cluster{Shoot: &gardencorev1beta1.Shoot{Status: gardencorev1beta1.ShootStatus{Credentials: credentials}}}
}

// makeRealistic names pools that exist, and puts the times in the zone of Gardener's images.
func makeRealistic(t *rapid.T, began *metav1.Time, pending []gardencorev1beta1.PendingWorkersRollout) {
	times := []*metav1.Time{began}
	for i := range pending {
		pending[i].Name = pick(t, "a", "b", "c")
		times = append(times, pending[i].LastInitiationTime)
	}
	for _, at := range times {
		if at != nil {
			at.Time = at.UTC()
		}
	}
}

// outcomes guards a property against generators that miss its point.
type outcomes map[string]int

func (o outcomes) requireAll(t *testing.T, names ...string) {
	t.Helper()
	t.Log(map[string]int(o))
	for _, name := range names {
		require.Positive(t, o[name], "no input came to %q", name)
	}
}

func TestPoolHash(t *testing.T) {
	seen := outcomes{}
	check(t, 30, func(t *rapid.T) {
		pool, cluster := drawHashInput(t)
		extra, extraInPlace := draw[[]string](t), draw[[]string](t)

		got, err := helper.WorkerPoolHash(pool, cluster, extra, extraInPlace)
		want, wantErr := worker.WorkerPoolHash(pool, (*extensionscontroller.Cluster)(cluster), extra, extraInPlace)
		require.Equal(t, wantErr == nil, err == nil, "Gardener: %v; ours: %v", wantErr, err)
		require.Equal(t, want, got)
		switch {
		case err != nil:
			seen["error"]++
		case helper.UpdatesInPlace(pool):
			seen["in place"]++
		default:
			seen["rolling"]++
		}
	})
	seen.requireAll(t, "error", "in place", "rolling")
}

func TestInPlaceDigest(t *testing.T) {
	seen := outcomes{}
	check(t, 30, func(t *rapid.T) {
		pool, cluster := drawHashInput(t)

		got, err := poolhash.InPlaceDigest(pool, cluster)
		want, wantErr := gardenerutils.CalculateWorkerPoolHashForInPlaceUpdate(
			pool.Name, pool.KubernetesVersion, pool.KubeletConfig, pool.MachineImage.Version, cluster.Shoot.Status.Credentials)
		require.Equal(t, wantErr == nil, err == nil, "Gardener: %v; ours: %v", wantErr, err)
		require.Equal(t, want, got)
		seen[fmt.Sprint("valid=", err == nil)]++
	})
	seen.requireAll(t, "valid=true", "valid=false")
}

func TestInPlaceDigestIsGardenersInUTCWhateverTheZone(t *testing.T) {
	rotated := func(at time.Time) *gardencorev1beta1.ShootCredentials {
		return &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
			CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: &metav1.Time{Time: at}},
		}}
	}
	at := time.Date(2026, 3, 1, 12, 0, 0, 0, time.FixedZone("CET", 3600))
	pool := extensionsv1alpha1.WorkerPool{KubernetesVersion: new("1.34.0")}
	want, err := gardenerutils.CalculateWorkerPoolHashForInPlaceUpdate("", pool.KubernetesVersion, nil, "", rotated(at.UTC()))
	require.NoError(t, err)

	got, err := poolhash.InPlaceDigest(pool, &delegate.Cluster{Shoot: &gardencorev1beta1.Shoot{Status: gardencorev1beta1.ShootStatus{Credentials: rotated(at)}}})
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestZoneShares(t *testing.T) {
	check(t, 100, func(t *rapid.T) {
		zones, total := rapid.Int32Range(1, 12).Draw(t, "zones"), rapid.Int32Range(0, 100_000).Draw(t, "total")
		pace := countOrPercent.Draw(t, "pace")
		for zone := range zones {
			require.Equal(t, worker.DistributeOverZones(zone, total, zones), helper.DistributeOverZones(zone, total, zones))
			require.Equal(t, worker.DistributePositiveIntOrPercent(zone, pace, zones, total), helper.DistributePositiveIntOrPercent(zone, pace, zones, total))
		}
	})
}

// Floating-point rounding differs on few inputs, which a sample would miss.
func TestEveryPercentageOfASmallPool(t *testing.T) {
	for percent := range 101 {
		pace := intstr.FromString(fmt.Sprint(percent, "%"))
		for total := range int32(201) {
			for zones := int32(1); zones <= 6; zones++ {
				for zone := range zones {
					want, got := worker.DistributePositiveIntOrPercent(zone, pace, zones, total), helper.DistributePositiveIntOrPercent(zone, pace, zones, total)
					if want != got {
						t.Fatalf("%d%% of %d machines in zone %d of %d: Gardener has %s, we have %s", percent, total, zone, zones, &want, &got)
					}
				}
			}
		}
	}
}

func TestMachineConfiguration(t *testing.T) {
	check(t, 30, func(t *rapid.T) {
		pool := extensionsv1alpha1.WorkerPool{MachineControllerManagerSettings: draw[*gardencorev1beta1.MachineControllerManagerSettings](t)}
		require.Equal(t, genericactuator.ReadMachineConfiguration(pool), helper.MachineConfiguration(pool))
	})
}

func TestAutoscalerAnnotations(t *testing.T) {
	check(t, 30, func(t *rapid.T) {
		pool := extensionsv1alpha1.WorkerPool{ClusterAutoscaler: draw[*extensionsv1alpha1.ClusterAutoscalerOptions](t)}
		require.Equal(t, extensionshelper.GetMachineDeploymentClusterAutoscalerAnnotations(pool.ClusterAutoscaler), helper.AutoscalerAnnotations(pool))
	})
}

// Gardener ignores the unit, so the two agree on gigabytes only.
func TestDiskSize(t *testing.T) {
	check(t, 30, func(t *rapid.T) {
		size := fmt.Sprint(pick(t, "", "0"), rapid.Int32Min(0).Draw(t, "size"), pick(t, "Gi", "G", ""))
		want, err := worker.DiskSize(size)
		require.NoError(t, err)
		got, err := helper.DiskSize(size)
		require.NoError(t, err)
		require.Equal(t, want, got, size)
	})
}
