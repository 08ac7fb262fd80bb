package actuator_test

import (
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func setPace(p *pool, surge, unavailable int32) {
	p.MaxSurge, p.MaxUnavailable = intstr.FromInt32(surge), intstr.FromInt32(unavailable)
}

func pacedInPlace(replicas, surge, unavailable int32) pool {
	p := rig.Pool("cpu", replicas, 9, "a")
	p.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	setPace(&p, surge, unavailable)
	return p
}

func serving(r *rig.Rig) int { return len(kube.Filter(r.Objects().Machines, machines.Serves)) }

func TestAnUpdateInPlaceKeepsTheOldNodesWhileNewVMsDoNotJoin(t *testing.T) {
	stall := func(t *testing.T, r *rig.Rig) {
		r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.Error(t, r.Reconcile())
	}
	t.Run("an old machine is deleted", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			old := r.Objects().Machines[0]
			stall(t, r)
			require.NoError(t, r.Client.Delete(t.Context(), old))
			require.Error(t, r.Reconcile())
			assert.Equal(t, 1, serving(r))
		}, pacedInPlace(2, 1, 0))
	})
	t.Run("the autoscaler scales up while an old node drains", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			endDrain := r.Cloud.Inject(actuatortest.Fault{Match: r.Objects().Machines[1].Name, StallDrain: true})
			r.NewImage()
			require.Error(t, r.Reconcile())
			r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
			r.Autoscale(4)
			require.Error(t, r.Reconcile())
			endDrain()
			require.Error(t, r.Reconcile())
			assert.Equal(t, 4, serving(r))
			assert.Empty(t, r.Cloud.Ledger().Deleted)
		}, pacedInPlace(3, 1, 0))
	})
	t.Run("the autoscaler scales up and down", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			stall(t, r)
			for _, replicas := range []int32{5, 3} {
				r.Autoscale(replicas)
				require.Error(t, r.Reconcile())
			}
			assert.Equal(t, 3, serving(r))
		}, pacedInPlace(3, 1, 0))
	})
}

func TestTheLastOldNodeOfAnUpdateWithoutItsSurgeWaitsForMaxUnavailable(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		untouched := r.Untouched()
		heal := r.Cloud.Inject(actuatortest.Fault{Match: r.Objects().Machines[1].Name, StallDrain: true})
		r.NewImage()
		require.Error(t, r.Reconcile())
		r.EditPool(func(p *pool) { setPace(p, 1, 0) })
		require.Error(t, r.Reconcile())
		untouched()

		heal()
		r.EditPool(func(p *pool) { setPace(p, 0, 1) })
		require.NoError(t, r.Reconcile())
		untouched()
	}, pacedInPlace(2, 0, 1))
}

func TestTheRemedyForALastOldNodeWorksInASecondZone(t *testing.T) {
	twoZones := rig.Pool("cpu", 4, 4, "a", "b")
	twoZones.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	setPace(&twoZones, 2, 0)
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		lost := r.Objects().Machines[3]
		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.Error(t, r.Reconcile())
		require.NoError(t, r.Client.Delete(t.Context(), lost))
		synctest.Wait()
		heal()
		require.ErrorContains(t, r.Reconcile(), "set the pool's maxSurge to 0 and its maxUnavailable to 1")

		untouched := r.Untouched()
		r.EditPool(func(p *pool) { setPace(p, 0, 1) })
		require.NoError(t, r.Reconcile())
		untouched()
	}, twoZones)
}

func TestAnUpdateInPlaceThatIsTakenBackInAScaleUpFinishes(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		image := r.Worker().Spec.Pools[0].MachineImage
		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.Error(t, r.Reconcile())
		r.EditPool(func(p *pool) { p.MachineImage, p.Minimum = image, 5 })
		heal()
		require.NoError(t, r.Reconcile())
		assert.Equal(t, 5, serving(r))
	}, pacedInPlace(3, 1, 0))
}
