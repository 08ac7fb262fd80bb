package restore_test

import (
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/gardenlet"
	"github.com/workerkit/workerkit/internal/rig"
	"github.com/workerkit/workerkit/internal/workers"
)

var formats = map[string]func(*rig.Rig) []byte{
	"the extension's snapshot": backUp,
	"gardenlet's snapshot": func(r *rig.Rig) []byte {
		saved, err := gardenlet.Snapshot(r.T.Context(), r.Client, r.Key.Namespace)
		require.NoError(r.T, err)
		return saved.Raw
	},
	"no snapshot": func(*rig.Rig) []byte { return nil },
}

func askForComparison(r *rig.Rig, saved []byte) {
	r.SetState(saved)
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[workers.RequireListAnnotation] = "true" })
	r.Request("restore")
}

func TestASeedsOwnObjectsCountForMoreThanItsSnapshot(t *testing.T) {
	// Each changes the objects after the snapshot. The seed's backup is taken where MCM stops.
	for name, change := range map[string]func(*rig.Rig){
		"a scale-down, and then two new VMs": func(r *rig.Rig) {
			r.Autoscale(3)
			r.StopMCM()
			for _, suffix := range []string{"-late1", "-late2"} {
				_, err := r.Cloud.CreateVM(r.Objects().Sets[0].Name+suffix, "")
				require.NoError(r.T, err)
			}
		},
		"a scale-up, and a list that misses a VM": func(r *rig.Rig) {
			r.Autoscale(7)
			r.StopMCM()
			missed := r.Cloud.VMs()[0].ID
			editedList(r, func(listed map[string]string) { delete(listed, missed) })
		},
		"an update in place": func(r *rig.Rig) {
			r.NewImage()
			require.NoError(r.T, r.Reconcile())
			r.StopMCM()
		},
	} {
		for format, save := range formats {
			rig.Test(t, name+"/"+format, func(t *testing.T) {
				pool := rig.Pool("cpu", 3, 10, "a")
				if strings.Contains(name, "in place") {
					pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
				}
				r := rig.Running(t, pool).ListVMs()
				r.Autoscale(5)
				saved := save(r)
				change(r)
				untouched := r.Untouched()
				askForComparison(r, saved)
				require.NoError(t, r.Restore())
				untouched()
				assert.Equal(t, []int32{int32(len(r.Cloud.VMs()))}, r.Replicas())
			})
		}
	}
}

func TestADrainInTheSeedsBackupGoesOn(t *testing.T) {
	r := rig.Running(t).ListVMs()
	saved, before, drained := backUp(r), r.Cloud.Ledger(), r.Objects().Machines[0]
	heal := r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	require.NoError(t, r.Client.Delete(t.Context(), drained))
	r.StopMCM()
	heal()
	askForComparison(r, saved)
	require.NoError(t, r.Restore())
	deleted := r.Cloud.Ledger().Since(before).Deleted
	require.Len(t, deleted, 1)
	assert.Equal(t, drained.Name, deleted[0].Machine)
}

func TestAComparisonThatIsCutStillMakesRoom(t *testing.T) {
	for _, kind := range []string{"MachineSet", "MachineDeployment"} {
		rig.Test(t, kind, func(t *testing.T) {
			r := rig.Running(t).ListVMs()
			saved := backUp(r)
			r.StopMCM()
			_, err := r.Cloud.CreateVM(r.Objects().Sets[0].Name+"-later", "")
			require.NoError(t, err)
			untouched := r.Untouched()
			askForComparison(r, saved)
			r.FailFrom(1, "patch", kind)
			require.ErrorIs(t, r.Restore(), rig.ErrInjected)
			r.Around = nil
			require.NoError(t, r.Restore())
			untouched()
		})
	}
}
