package restore_test

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
)

// beginScaleDown leaves a deployment at 2 replicas and its set at 3, with MCM stopped.
func beginScaleDown(r *rig.Rig) {
	r.Autoscale(3)
	r.StopMCM()
	r.Autoscale(2)
}

func TestAVMThatAPendingScaleDownHasDeletedIsNotReplaced(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		beginScaleDown(source)
		saved := savedByOwner(source)
		source.StartMCM()
		want, untouched := source.Machines(), source.Untouched()
		require.Len(t, want, 2)
		r := afterDeath(source, saved)
		r.FailStartOfMCM()
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		live := r.Objects()
		assert.EqualValues(t, 2, live.Sets[0].Spec.Replicas)
		assert.Equal(t, want, rig.IDs(kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp == nil })))
		r.Around = nil
		require.NoError(t, r.Restore())
		untouched()
		assert.Equal(t, want, r.Machines())
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAPendingScaleDownTakesTheAutoscalersPickAndNotAVMThatTheListMisses(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		beginScaleDown(source)
		all, listed, want := source.Objects().Machines, source.Machines(), source.Machines()
		rig.Edit(source, all[0], func(m *machinev1alpha1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, machines.PriorityAnnotation, "1")
		})
		delete(want, all[0].Name)
		delete(listed, all[1].Name)
		r := afterDeath(source, savedByOwner(source))
		listOnly(r, listed)
		require.NoError(t, r.Restore())
		assert.Equal(t, want, r.Machines())
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAVMThatTheListMissesIsKeptBesideOneThatAScaleDownHasDeleted(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		beginScaleDown(source)
		saved := savedByOwner(source)
		source.StartMCM()
		want, listed := source.Machines(), source.Machines()
		delete(listed, source.Objects().Machines[0].Name)
		r := afterDeath(source, saved)
		listOnly(r, listed)
		require.NoError(t, r.Restore())
		assert.Equal(t, want, r.Machines())
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAPendingScaleDownOfServedObjectsTakesOneVM(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		beginScaleDown(r)
		listed, before := r.Machines(), r.Cloud.Ledger()
		delete(listed, r.Objects().Machines[1].Name)
		listOnly(r, listed)
		r.EditWorker(func(w *extensionsv1alpha1.Worker) {
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, workers.RequireListAnnotation, "true")
		})
		require.NoError(t, r.Restore())
		assert.Len(t, r.Cloud.Ledger().Since(before).Deleted, 1)
		assert.Empty(t, r.Cloud.Ledger().Since(before).Created)
	}, rig.Pool("cpu", 2, 5, "a"))
}
