package restore_test

import (
	"context"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// In these tests a pool's bounds or replicas have changed since its machines last ran.

func setBounds(r *rig.Rig, minimum, maximum int32) {
	r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = minimum, maximum })
}

func inPlacePool(minimum, maximum, surge int32) extensionsv1alpha1.WorkerPool {
	pool := rig.Pool("cpu", minimum, maximum, "a")
	pool.MaxSurge, pool.UpdateStrategy = intstr.FromInt32(surge), new(gardencorev1beta1.AutoInPlaceUpdate)
	return pool
}

func TestARetriedComparisonKeepsTheUpdatedVMsUnderALoweredMaximum(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		r.ListVMs().Autoscale(6)
		old, live := r.Cloud.VMs(), r.Objects()
		r.StopMCM()
		r.NewImage()
		setBounds(r, 3, 3)
		for _, vm := range old[:3] {
			require.NoError(t, r.Cloud.DeleteVM(vm.ID))
		}
		createVMs(r, live.Sets[0].Name+"-late1", live.Deployments[0].Name+"-abcde-newer", live.Deployments[0].Name+"-abcde-fresh")
		askForComparison(r, nil)
		before := r.Cloud.Ledger()
		r.FailFrom(1, "patch", "MachineSet")
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		r.Around = nil
		require.NoError(t, r.Restore())
		since := r.Cloud.Ledger().Since(before)
		assert.ElementsMatch(t, old[3:], since.Deleted)
		assert.Empty(t, since.Created)
	}, inPlacePool(3, 10, 2))
}

func TestAnUpdateInPlaceThatOnlySurgesFinishesUnderAHigherMinimum(t *testing.T) {
	pool := inPlacePool(4, 4, 1)
	requireFinished := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.Restore())
		assert.Len(t, r.Cloud.VMs(), 6)
		assert.Len(t, r.Cloud.Ledger().Deleted, 1, "the surge replaces one node")
	}
	t.Run("in a comparison", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			stopInARoll(r.ListVMs())
			setBounds(r, 6, 8)
			askForComparison(r, nil)
			requireFinished(t, r)
		}, pool)
	})
	rig.Test(t, "in a retried move", func(t *testing.T) {
		from := rig.Running(t, pool)
		stopInARoll(from)
		r := from.Moved()
		setBounds(r, 6, 8)
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if err := do(); call.Verb != "create" || call.Kind != "MachineDeployment" {
				return err
			}
			return rig.ErrInjected
		}
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		r.Around = nil
		requireFinished(t, r)
	})
}

func TestASetThatLagsBehindTheAutoscalerArrivesScaledDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := rig.Running(t, rig.Pool("cpu", 1, 3, "a"))
		from.Autoscale(3)
		from.StopMCM()
		pick := from.Objects().Machines[1]
		rig.Edit(from, from.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) {
			d.Spec.Replicas = 2
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, "node.machine.sapcloud.io/trigger-deletion-by-mcm", pick.Name+"~2000-01-01T00:00:00Z")
		})
		r, before := from.Moved(), from.Cloud.Ledger()
		r.FailStartOfMCM()
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		assert.Equal(t, int32(2), r.Objects().Sets[0].Spec.Replicas)

		r.Around = nil
		require.NoError(t, r.Restore())
		since := r.Cloud.Ledger().Since(before)
		assert.Empty(t, since.Created)
		require.Len(t, since.Deleted, 1)
		assert.Equal(t, pick.Name, since.Deleted[0].Machine)
	})
}

func TestAComparisonLeavesASetThatLagsBehindTheAutoscalerToMCM(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		r.ListVMs().Autoscale(3)
		require.NoError(t, r.Reconcile())
		r.StopMCM()
		pick := r.Objects().Machines[1]
		rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) {
			d.Spec.Replicas = 2
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, "node.machine.sapcloud.io/trigger-deletion-by-mcm", pick.Name+"~2000-01-01T00:00:00Z")
		})
		createVMs(r, r.Objects().Sets[0].Name+"-late1")
		askForComparison(r, nil)
		before := r.Cloud.Ledger()
		require.NoError(t, r.Restore())
		since := r.Cloud.Ledger().Since(before)
		assert.Empty(t, since.Created)
		require.Len(t, since.Deleted, 1)
		assert.Equal(t, pick.Name, since.Deleted[0].Machine)
	}, rig.Pool("cpu", 1, 6, "a"))
}

func TestAComparisonKeepsTheLastOldNodeOfAnUpdateInPlace(t *testing.T) {
	// All but one VM are replaced by two of the new set.
	prepare := func(r *rig.Rig) {
		last := r.Cloud.VMs()[1]
		current := stopInARoll(r.ListVMs())
		for _, vm := range r.Cloud.VMs() {
			if vm.ID != last.ID {
				require.NoError(r.T, r.Cloud.DeleteVM(vm.ID))
			}
		}
		createVMs(r, current+"-late1", current+"-late2")
		askForComparison(r, nil)
	}
	t.Run("the new VMs do not join", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			prepare(r)
			r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
			before := r.Cloud.Ledger()
			require.Error(t, r.Restore())
			assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)
		}, inPlacePool(2, 9, 1))
	})
	t.Run("the remedy finishes the update", func(t *testing.T) {
		rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
			prepare(r)
			before := r.Cloud.Ledger()
			require.ErrorContains(t, r.Restore(), "set the pool's maxSurge to 0 and its maxUnavailable to 1")
			r.EditPool(func(p *extensionsv1alpha1.WorkerPool) {
				p.MaxSurge, p.MaxUnavailable = intstr.FromInt32(0), intstr.FromInt32(1)
			})
			require.NoError(t, r.Restore())
			assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)
		}, inPlacePool(2, 9, 1))
	})
}

func TestAnUpdateInPlaceFinishesIfAComparisonEmptiesItsNewSet(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		old, outdated := r.Objects().Sets[0].Name, r.Cloud.VMs()
		stopInARoll(r.ListVMs())
		require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[len(outdated)].ID))
		createVMs(r, old+"-late1")
		askForComparison(r, nil)
		require.NoError(t, r.Restore())
		assert.Len(t, r.Cloud.VMs(), 4)
	}, inPlacePool(3, 9, 1))
}

func TestAnUpdateInPlaceThatIsTakenBackFinishesAfterAComparison(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		image, original := r.Worker().Spec.Pools[0].MachineImage, r.Cloud.VMs()
		abandoned := stopInARoll(r.ListVMs())
		r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.MachineImage = image })
		createVMs(r, abandoned+"-late1")
		askForComparison(r, nil)
		require.NoError(t, r.Restore())
		assert.Subset(t, r.Cloud.VMs(), original)
	}, inPlacePool(3, 9, 1))
}
