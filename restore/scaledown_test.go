package restore_test

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator/actuatortest"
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

func setPriority(r *rig.Rig, machine *machinev1alpha1.Machine, priority string) {
	rig.Edit(r, machine, func(m *machinev1alpha1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, machines.PriorityAnnotation, priority)
	})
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

func TestAPendingScaleDownTakesTheLowestPriorityAndNotAVMThatTheListMisses(t *testing.T) {
	// The first Machine is to go, and the list misses the second.
	for name, priorities := range map[string][]string{
		"the autoscaler's pick": {"1", "3", "3"},
		"a low priority":        {"2", "3", "3"},
		"high priorities":       {"3", "5", "5"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
				beginScaleDown(source)
				all, listed, want := source.Objects().Machines, source.Machines(), source.Machines()
				for i, priority := range priorities {
					setPriority(source, all[i], priority)
				}
				delete(want, all[0].Name)
				delete(listed, all[1].Name)
				r := afterDeath(source, savedByOwner(source))
				listOnly(r, listed)
				require.NoError(t, r.Restore())
				assert.Equal(t, want, r.Machines())
			}, rig.Pool("cpu", 2, 5, "a"))
		})
	}
}

func TestAVMThatTheListMissesIsKeptBesideAPickThatIsGoneAndOneThatIsNot(t *testing.T) {
	for name, c := range map[string]struct{ gone, missed int }{"the pick comes first": {0, 2}, "the pick comes last": {2, 0}} {
		t.Run(name, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
				source.Autoscale(4)
				source.StopMCM()
				source.Autoscale(2)
				all, want := source.Objects().Machines, source.Machines()
				draining := all[1]
				for _, pick := range []*machinev1alpha1.Machine{all[c.gone], draining} {
					setPriority(source, pick, "1")
					delete(want, pick.Name)
				}
				saved := savedByOwner(source)
				heal := source.Cloud.Inject(actuatortest.Fault{Match: draining.Name, StallDrain: true})
				source.StartMCM()
				listed := source.Machines()
				require.Len(t, listed, 3)
				delete(listed, all[c.missed].Name)
				r := afterDeath(source, saved)
				heal()
				before := r.Cloud.Ledger()
				listOnly(r, listed)
				require.NoError(t, r.Restore())
				assert.Equal(t, want, r.Machines())
				assert.Empty(t, r.Cloud.Ledger().Since(before).Created)
			}, rig.Pool("cpu", 2, 5, "a"))
		})
	}
}

func TestAPendingScaleDownTakesNoVMWhenAnAdoptedOneMakesUpForTwoThatAreGone(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		source.Autoscale(4)
		source.StopMCM()
		source.Autoscale(3)
		all := source.Objects().Machines
		setPriority(source, all[0], "1")
		r := afterDeath(source, savedByOwner(source))
		require.NoError(t, r.Cloud.DeleteVM(all[0].Spec.ProviderID))
		require.NoError(t, r.Cloud.DeleteVM(all[3].Spec.ProviderID))
		_, err := r.Cloud.CreateVM(machines.Owner(all[0], "MachineSet")+"-added", all[0].Spec.Class.Name)
		require.NoError(t, err)
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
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
