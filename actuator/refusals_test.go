package actuator_test

import (
	"fmt"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/rig"
)

func TestALostClusterReplacesNoNode(t *testing.T) {
	inPlace := rig.Pool("cpu", 1, 1, "a")
	inPlace.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	rotated := &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
		CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: new(metav1.Unix(1000, 0))},
	}}
	for name, c := range map[string]struct {
		pool    pool
		status  gardencorev1beta1.ShootStatus
		refusal string
	}{
		"another technical ID":  {rig.Pool("cpu", 1, 1, "a"), gardencorev1beta1.ShootStatus{TechnicalID: "first"}, "first-cpu-z1 would be replaced by shoot--test--demo-cpu-z1"},
		"in place, rotated":     {inPlace, gardencorev1beta1.ShootStatus{Credentials: rotated}, `every node of pool "cpu" would be updated`},
		"in place, not rotated": {inPlace, gardencorev1beta1.ShootStatus{}, ""},
		"rolling, rotated":      {rig.Pool("cpu", 1, 1, "a"), gardencorev1beta1.ShootStatus{Credentials: rotated}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, c.pool)
			r.Cluster.Shoot.Status = c.status
			require.NoError(t, r.Reconcile())
			untouched, classes := r.Untouched(), kube.Names(r.Objects().Classes)

			for _, r.Cluster = range []*delegate.Cluster{nil, {}} {
				_, planErr := actuator.New(r.Client, r.Factory).Plan(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
				for _, err := range []error{planErr, r.Reconcile()} {
					if c.refusal == "" {
						assert.NoError(t, err)
						continue
					}
					assert.ErrorIs(t, err, actuator.ErrNoCluster)
					assert.ErrorContains(t, err, c.refusal)
				}
			}
			untouched()
			assert.Equal(t, classes, kube.Names(r.Objects().Classes))
		})
	}
}

func TestAPoolIsRenamedWithoutACluster(t *testing.T) {
	r := rig.Running(t, rig.Pool("old-cpu", 1, 1, "a"))
	r.Cluster = nil
	r.EditPool(func(p *pool) { p.Name = "cpu" })
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []string{"shoot--test--demo-cpu-z1"}, kube.Names(r.Objects().Deployments))
}

func TestBoundsThatTheZonesSharesWouldHideAreRefused(t *testing.T) {
	for _, bounds := range [][2]int32{{0, -1}, {-1, 4}} {
		r := rig.Running(t)
		untouched := r.Untouched()
		r.EditPool(func(p *pool) { p.Minimum, p.Maximum = bounds[0], bounds[1] })
		assert.ErrorContains(t, r.Reconcile(), fmt.Sprintf(`pool "cpu" needs 0 <= minimum <= maximum, and has %d and %d`, bounds[0], bounds[1]))
		untouched()
	}
}
