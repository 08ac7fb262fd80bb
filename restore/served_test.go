package restore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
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
			set := r.Objects().Sets[0].Name
			createVMs(r, set+"-late1", set+"-late2")
		},
		"a scale-up, and a list that misses a VM": func(r *rig.Rig) {
			r.Autoscale(7)
			r.StopMCM()
			unlist(r, r.Cloud.VMs()[0].ID)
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

// Each leaves a seed as its backup has it, with MCM stopped, and the cloud as it is now.
var staleSeeds = map[string]func(*rig.Rig) (saved []byte){
	"a new VM": func(r *rig.Rig) []byte {
		r.StopMCM()
		createVMs(r, r.Objects().Sets[0].Name+"-later")
		return nil
	},
	"a Machine without a VM that was replaced": func(r *rig.Rig) []byte {
		addMachineWithoutVM(r)
		createVMs(r, r.Objects().Sets[0].Name+"-later")
		return nil
	},
	"a Machine that has got its VM": func(r *rig.Rig) []byte {
		createVMs(r, addMachineWithoutVM(r).Name)
		return nil
	},
	"a Machine whose VM boots unlisted, and a new VM in another pool": func(r *rig.Rig) []byte {
		createVMs(r, addMachineWithoutVM(r).Name, r.Objects().Sets[1].Name+"-later")
		unlist(r, r.Cloud.VMs()[5].ID)
		return nil
	},
	"a whole roll": func(r *rig.Rig) []byte {
		r.StopMCM()
		r.NewImage()
		deployment := r.Objects().Deployments[0].Name
		for i, vm := range r.Cloud.VMs() {
			if strings.HasPrefix(vm.Machine, deployment) {
				require.NoError(r.T, r.Cloud.DeleteVM(vm.ID))
				createVMs(r, fmt.Sprintf("%s-abcde-late%d", deployment, i))
			}
		}
		return nil
	},
	"an unlisted VM that only the snapshot has": func(r *rig.Rig) []byte {
		r.Autoscale(4)
		saved := backUp(r)
		r.StopMCM()
		newest := r.Objects().Machines[3]
		removeMachine(r, newest)
		unlist(r, newest.Spec.ProviderID)
		return saved
	},
	"an unlisted VM, and a replaced Machine without a VM whose name comes first": func(r *rig.Rig) []byte {
		empty, set := addMachineWithoutVM(r), r.Objects().Sets[0].Name
		removeMachine(r, empty.DeepCopy())
		empty.Name, empty.ResourceVersion, empty.UID = set+"-aaaaa", "", ""
		r.Create(empty)
		createVMs(r, set+"-later")
		unlist(r, r.Objects().Machines[1].Spec.ProviderID)
		return nil
	},
	"an unlisted VM, and a snapshot with a Machine that was replaced": func(r *rig.Rig) []byte {
		saved, all := backUp(r), r.Objects().Machines
		require.NoError(r.T, r.Client.Delete(r.T.Context(), all[0]))
		require.NoError(r.T, r.Reconcile())
		r.StopMCM()
		unlist(r, all[1].Spec.ProviderID)
		return saved
	},
	"a removed zone that has never got its VM": func(r *rig.Rig) []byte {
		r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.Zones, pool.Minimum = []string{"a", "b"}, 5 })
		r.Cloud.Inject(actuatortest.Fault{Match: "z2", CreateError: errors.New("quota exceeded")})
		require.Error(r.T, r.Reconcile())
		r.StopMCM()
		r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.Zones, pool.Minimum = []string{"a"}, 3 })
		return nil
	},
}

func TestAStaleSeedIsCorrectedWithoutTouchingAVM(t *testing.T) {
	for name, prepare := range staleSeeds {
		t.Run(name, func(t *testing.T) {
			cutAtEveryWrite(t, func(r *rig.Rig) (check func()) {
				askForComparison(r, prepare(r))
				untouched := r.Untouched()
				return func() {
					untouched()
					assert.Len(r.T, r.Objects().Machines, len(r.Cloud.VMs()))
				}
			})
		})
	}
}

func TestAStaleSeedKeepsTheVMsThatARollHasGainedSince(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig.Rig) (check func()) {
		outdated := r.Cloud.VMs()
		current := stopInARoll(r)
		createVMs(r, current+"-late1", current+"-late2", current+"-late3", current+"-late4")
		before := r.Cloud.Ledger()
		askForComparison(r, nil)
		return func() {
			assert.Subset(r.T, outdated, r.Cloud.Ledger().Since(before).Deleted)
			assert.Equal(r.T, []int32{8, 2}, r.Replicas())
		}
	})
}

func TestAStaleSeedKeepsNewVMsThatCouldPassForSurge(t *testing.T) {
	for _, c := range []struct {
		strategy gardencorev1beta1.MachineUpdateStrategy
		surge    int32
		replaced int
		replicas int32
	}{
		{gardencorev1beta1.AutoInPlaceUpdate, 1, 2, 4},
		{gardencorev1beta1.AutoInPlaceUpdate, 2, 2, 5},
		{gardencorev1beta1.AutoRollingUpdate, 2, 2, 5},
	} {
		t.Run(fmt.Sprint(c.strategy, "/surge ", c.surge), func(t *testing.T) {
			pool := rig.Pool("cpu", 3, 10, "a")
			pool.UpdateStrategy, pool.MaxSurge = &c.strategy, intstr.FromInt32(c.surge)
			cutAtEveryWrite(t, func(r *rig.Rig) (check func()) {
				outdated := r.Cloud.VMs()
				current := stopInARoll(r)
				if c.strategy == gardencorev1beta1.AutoInPlaceUpdate {
					// An update that only surges would wait at its last old node.
					r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.MaxUnavailable = intstr.FromInt32(1) })
				}
				for i, vm := range outdated[:c.replaced] {
					require.NoError(r.T, r.Cloud.DeleteVM(vm.ID))
					createVMs(r, fmt.Sprint(current, "-late", i))
				}
				before := r.Cloud.Ledger()
				askForComparison(r, nil)
				return func() {
					assert.Subset(r.T, outdated, r.Cloud.Ledger().Since(before).Deleted)
					assert.Equal(r.T, []int32{c.replicas}, r.Replicas())
				}
			}, pool)
		})
	}
}

func TestARestoreThatWaitsAtTheLastOldNodeGoesOnWhenTheWorkerIsEdited(t *testing.T) {
	pool := rig.Pool("cpu", 3, 10, "a")
	pool.UpdateStrategy, pool.MaxSurge = new(gardencorev1beta1.AutoInPlaceUpdate), intstr.FromInt32(1)
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		outdated := r.ListVMs().Cloud.VMs()
		current := stopInARoll(r)
		for i, vm := range outdated[:2] {
			require.NoError(t, r.Cloud.DeleteVM(vm.ID))
			createVMs(r, fmt.Sprint(current, "-late", i))
		}
		untouched := r.Untouched()
		askForComparison(r, nil)
		require.ErrorContains(t, r.Restore(), "its maxUnavailable to 1 (in the Worker, if the Shoot is being restored)")
		untouched()

		r.EditPool(func(p *extensionsv1alpha1.WorkerPool) {
			p.MaxSurge, p.MaxUnavailable = intstr.FromInt32(0), intstr.FromInt32(1)
		})
		require.NoError(t, r.Restore())
		// Gardenlet writes the Shoot's values again.
		r.EditPool(func(p *extensionsv1alpha1.WorkerPool) {
			p.MaxSurge, p.MaxUnavailable = pool.MaxSurge, pool.MaxUnavailable
		})
		require.NoError(t, r.Reconcile())
		untouched()
	}, pool)
}

func TestAStaleSeedCreatesNoOutdatedVMIfOnlyOneSetWasResized(t *testing.T) {
	for name, failCurrent := range map[string]bool{"the new set fails": true, "the old set fails": false} {
		rig.Test(t, name, func(t *testing.T) {
			pool := rig.Pool("cpu", 3, 10, "a")
			pool.MaxSurge = intstr.FromInt32(2)
			r := rig.Running(t, pool).ListVMs()
			outdated := r.Cloud.VMs()
			current := stopInARoll(r)
			for i, vm := range outdated[:2] {
				require.NoError(t, r.Cloud.DeleteVM(vm.ID))
				createVMs(r, fmt.Sprint(current, "-late", i))
			}
			before := r.Cloud.Ledger()
			askForComparison(r, nil)
			restoreWithOneSetFailing(r, func(name string) bool { return (name == current) == failCurrent })
			require.NoError(t, r.Restore())
			assert.Equal(t, outdated[2:], r.Cloud.Ledger().Since(before).Deleted)
		})
	}
}

// restoreWithOneSetFailing lets the writes that run beside the failing one land.
func restoreWithOneSetFailing(r *rig.Rig, fails func(name string) bool) {
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Writes() && call.Kind == "MachineSet" && fails(call.Name) {
			synctest.Wait()
			return rig.ErrInjected
		}
		return do()
	}
	require.ErrorIs(r.T, r.Restore(), rig.ErrInjected)
	r.Around = nil
}

func TestAnUpdateInPlaceFinishesIfOnlyOneSetHadGrown(t *testing.T) {
	for name, failCurrent := range map[string]bool{"the new set fails": true, "the old set fails": false} {
		rig.Test(t, name, func(t *testing.T) {
			pool := rig.Pool("cpu", 3, 10, "a")
			pool.MaxSurge, pool.UpdateStrategy = intstr.FromInt32(1), new(gardencorev1beta1.AutoInPlaceUpdate)
			r := rig.Running(t, pool).ListVMs()
			old := r.Objects().Sets[0].Name
			current := stopInARoll(r)
			require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[0].ID))
			createVMs(r, old+"-late0", old+"-late1")
			askForComparison(r, nil)
			restoreWithOneSetFailing(r, func(name string) bool { return (name == current) == failCurrent })
			require.NoError(t, r.Restore())
			assert.Len(t, r.Cloud.VMs(), 5)
		})
	}
}

func TestARetriedRestoreGivesUpTheAdoptedVMsOverTheMaximum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("cpu", 3, 4, "a")).ListVMs()
		r.StopMCM()
		original, set := r.Cloud.VMs(), r.Objects().Sets[0].Name
		createVMs(r, set+"-zlat1", set+"-zlat2", set+"-zlat3")
		askForComparison(r, nil)
		r.FailFrom(1, "list", "Secret")
		require.ErrorIs(t, r.Restore(), rig.ErrInjected)
		r.Around = nil
		require.NoError(t, r.Restore())
		assert.Len(t, r.Cloud.VMs(), 4)
		assert.Subset(t, r.Cloud.VMs(), original)
	})
}

func TestAnUpdateInPlaceFinishesAfterAnAdoption(t *testing.T) {
	for name, c := range map[string]struct {
		replaced, dead bool
		replicas       int32
	}{
		"a stale seed with a replaced surge VM": {replaced: true, replicas: 3},
		"a stale seed with one more VM":         {replicas: 5},
		"a dead seed with a replaced surge VM":  {replaced: true, dead: true, replicas: 3},
		"a dead seed with one more VM":          {dead: true, replicas: 5},
	} {
		rig.Test(t, name, func(t *testing.T) {
			pool := rig.Pool("cpu", 3, 10, "a")
			pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
			r := rig.Running(t, pool).ListVMs()
			current := stopInARoll(r)
			if c.replaced {
				require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[3].ID))
			}
			createVMs(r, current+"-later")
			if c.dead {
				r = afterDeath(r, backUp(r))
			} else {
				askForComparison(r, nil)
			}
			require.NoError(t, r.Restore())
			assert.Equal(t, []int32{c.replicas}, r.Replicas())
			assert.Len(t, r.Cloud.VMs(), int(c.replicas))
		})
	}
}

func TestAnUpdateInPlaceFinishesIfAnAdoptedVMDiesBetweenTwoAttempts(t *testing.T) {
	pool := rig.Pool("cpu", 3, 10, "a")
	pool.UpdateStrategy, pool.MaxSurge = new(gardencorev1beta1.AutoInPlaceUpdate), intstr.FromInt32(2)
	for _, late := range []int{1, 3} {
		rig.Test(t, fmt.Sprint(late, " adopted"), func(t *testing.T) {
			r := rig.Running(t, pool).ListVMs()
			current := stopInARoll(r)
			for i := range late {
				createVMs(r, fmt.Sprint(current, "-late", i))
			}
			askForComparison(r, nil)
			r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
				if call.Writes() && call.Kind == "MachineSet" {
					return rig.ErrInjected
				}
				return do()
			}
			_, err := run(r)
			require.ErrorIs(t, err, rig.ErrInjected)
			r.Around = nil
			vms := r.Cloud.VMs()
			require.NoError(t, r.Cloud.DeleteVM(vms[len(vms)-1].ID))

			require.NoError(t, r.Restore())
			assert.Equal(t, []int32{int32(len(r.Cloud.VMs()))}, r.Replicas())
		})
	}
}

func TestAStaleSeedDrainsARemovedPool(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig.Rig) (check func()) {
		r.StopMCM()
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
		createVMs(r, r.Objects().Sets[0].Name+"-later")
		removed, before := r.Objects().Deployments[1].Name, r.Cloud.Ledger()
		askForComparison(r, nil)
		return func() {
			since := r.Cloud.Ledger().Since(before)
			assert.Empty(r.T, since.Created)
			assert.Len(r.T, since.Deleted, 2)
			for _, vm := range since.Deleted {
				assert.Contains(r.T, vm.Machine, removed)
			}
		}
	})
}

// cutAtEveryWrite fails a replay from each of its writes on, and then restores. The last run is not cut.
func cutAtEveryWrite(t *testing.T, prepare func(*rig.Rig) (check func()), pools ...extensionsv1alpha1.WorkerPool) {
	if len(pools) == 0 {
		pools = append(pools, rig.Pool("cpu", 3, 10, "a"), rig.Pool("gpu", 2, 4, "a"))
	}
	for at, cut := int32(1), true; cut; at++ {
		cut = false
		rig.Test(t, fmt.Sprint("write ", at), func(t *testing.T) {
			r := rig.Running(t, pools...).ListVMs()
			check := prepare(r)
			var writes atomic.Int32
			r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
				if call.Writes() && writes.Add(1) >= at {
					return rig.ErrInjected
				}
				return do()
			}
			if _, err := run(r); err != nil {
				require.ErrorIs(t, err, rig.ErrInjected)
				cut = true
			}
			r.Around = nil
			require.NoError(t, r.Restore())
			check()
		})
	}
}

// addMachineWithoutVM leaves MCM stopped.
func addMachineWithoutVM(r *rig.Rig) *machinev1alpha1.Machine {
	heal := r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("quota exceeded")})
	r.Autoscale(4)
	r.StopMCM()
	heal()
	return kube.Filter(r.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return !machines.HasVM(m) })[0]
}

// stopInARoll stops MCM while the first pool's surge VM boots, and returns the new set.
func stopInARoll(r *rig.Rig) string {
	old := kube.ByName(r.Objects().Sets)
	heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	r.NewImage()
	require.Error(r.T, r.Reconcile())
	r.StopMCM()
	heal()
	return kube.Filter(r.Objects().Sets, func(set *machinev1alpha1.MachineSet) bool { return old[set.Name] == nil })[0].Name
}

func removeMachine(r *rig.Rig, machine *machinev1alpha1.Machine) {
	rig.Edit(r, machine, func(m *machinev1alpha1.Machine) { m.Finalizers = nil })
	require.NoError(r.T, r.Client.Delete(r.T.Context(), machine))
}

func unlist(r *rig.Rig, id string) {
	editedList(r, func(listed map[string]string) { delete(listed, id) })
}

func createVMs(r *rig.Rig, names ...string) {
	for _, name := range names {
		_, err := r.Cloud.CreateVM(name, "")
		require.NoError(r.T, err)
	}
}
