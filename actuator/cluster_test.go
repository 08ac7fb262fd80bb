package actuator_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
)

func inPlacePool() pool {
	p := rig.Pool("cpu", 1, 1, "a")
	p.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	return p
}

var rotated = gardencorev1beta1.ShootStatus{Credentials: &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
	CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: new(metav1.Unix(1000, 0))},
}}}

func TestAWrongClusterReplacesNoNode(t *testing.T) {
	type status = gardencorev1beta1.ShootStatus
	with := func(s status) *delegate.Cluster { return &delegate.Cluster{Shoot: &gardencorev1beta1.Shoot{Status: s}} }
	rolling, lost := rig.Pool("cpu", 1, 1, "a"), []*delegate.Cluster{nil, {}, with(status{})}
	for name, c := range map[string]struct {
		pool    pool
		before  status
		after   []*delegate.Cluster
		refusal string
	}{
		"the ID is lost":          {rolling, status{TechnicalID: "first"}, lost, `a Shoot with status.technicalID "first"`},
		"its suffix is lost":      {rolling, status{TechnicalID: "shoot--test--demo-eu"}, lost, `status.technicalID "shoot--test--demo-eu"`},
		"the ID changes":          {rolling, status{TechnicalID: "first"}, []*delegate.Cluster{with(status{TechnicalID: "second"})}, "first-cpu-z1 would be replaced by second-cpu-z1"},
		"an ID arrives":           {rolling, status{}, []*delegate.Cluster{with(status{TechnicalID: "second"})}, `status.technicalID "shoot--test--demo"`},
		"a rotation is lost":      {inPlacePool(), rotated, lost, "it shows no credential rotation"},
		"there was no rotation":   {inPlacePool(), status{}, lost, ""},
		"no pool hashes its time": {rolling, rotated, lost, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, c.pool)
			r.Cluster.Shoot.Status = c.before
			require.NoError(t, r.Reconcile())
			untouched, classes := r.Untouched(), kube.Names(r.Objects().Classes)
			goOnWithoutCluster(r)

			for _, r.Cluster = range c.after {
				_, planErr := actuator.New(r.Client, r.Factory).Plan(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
				for _, err := range []error{planErr, r.Reconcile()} {
					if c.refusal == "" {
						assert.NoError(t, err)
						continue
					}
					assert.ErrorIs(t, err, actuator.ErrWrongCluster)
					assert.ErrorContains(t, err, c.refusal)
				}
			}
			untouched()
			assert.Equal(t, classes, kube.Names(r.Objects().Classes))
		})
	}
}

func TestRestoreRefusesALostRotationBeforeItWrites(t *testing.T) {
	r := rig.New(t, inPlacePool())
	r.Cluster.Shoot.Status = rotated
	require.NoError(t, r.Reconcile())
	require.NoError(t, r.Migrate())
	r.Request("restore")
	r.Cluster.Shoot.Status = gardencorev1beta1.ShootStatus{}
	r.Calls()
	assert.ErrorIs(t, r.Restore(), actuator.ErrWrongCluster)
	assert.Empty(t, r.Writes())
}

func TestPoolsChangeWithoutAShoot(t *testing.T) {
	r := rig.New(t, inPlacePool(), rig.Pool("old-gpu", 1, 1, "a"))
	r.Cluster.Shoot = nil
	require.NoError(t, r.Reconcile())
	before := r.Worker().Status.InPlaceUpdates
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		w.Spec.Pools[0].MachineImage.Version, w.Spec.Pools[1].Name = "2.0.0", "gpu"
	})
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []string{"shoot--test--demo-cpu-z1", "shoot--test--demo-gpu-z1"}, kube.Names(r.Objects().Deployments))
	assert.NotEqual(t, before, r.Worker().Status.InPlaceUpdates)
}

func goOnWithoutCluster(r *rig.Rig) {
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, workers.ClusterAnnotation, workers.ClusterOptional)
	})
}

func TestAWorkerThatHasRunWithAClusterIsNotReconciledWithout(t *testing.T) {
	hibernate := func(r *rig.Rig) {
		r.Hibernate(true, true)
		require.NoError(r.T, r.Reconcile())
	}
	for name, prepare := range map[string]func(*rig.Rig){
		"running":    func(*rig.Rig) {},
		"hibernated": hibernate,
		"with a hash that another actuator took from it": func(r *rig.Rig) {
			r.EditPool(func(p *pool) {
				p.UpdateStrategy, p.MaxSurge = new(gardencorev1beta1.AutoInPlaceUpdate), intstr.FromInt32(2)
			})
			r.Cluster.Shoot.Status.Credentials = rotated.Credentials
			require.NoError(r.T, r.Reconcile())
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations = nil })
		},
		"hibernated by another actuator": func(r *rig.Rig) {
			hibernate(r)
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations = nil })
		},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			prepare(r)
			r.Calls()
			for _, r.Cluster = range []*delegate.Cluster{nil, {}} {
				err := r.Reconcile()
				assert.ErrorIs(t, err, actuator.ErrWrongCluster)
				assert.ErrorContains(t, err, "workerkit.github.io/cluster=optional")
			}
			assert.Empty(t, r.Writes())

			goOnWithoutCluster(r)
			require.NoError(t, r.Reconcile())
			assert.Len(t, r.Cloud.VMs(), 6)
		})
	}
}

func TestALostClusterDoesNotMakeTheExtensionTheOwnerOfTheState(t *testing.T) {
	r := rig.Running(t)
	r.Cluster = &delegate.Cluster{}
	assert.NoError(t, r.SaveState())
	assert.ErrorIs(t, r.Migrate(), actuator.ErrWrongCluster)
	assert.NoError(t, r.Run((*actuator.Actuator).ForceDelete))
	assert.Empty(t, r.Writes())
}
