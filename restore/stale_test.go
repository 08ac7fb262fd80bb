package restore_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/state"
)

func captured(source *rig.Rig) []byte {
	snapshot, err := state.Capture(source.T.Context(), source.Client, source.Key.Namespace)
	require.NoError(source.T, err)
	saved, err := state.Encode(snapshot)
	require.NoError(source.T, err)
	return saved
}

// replayedObjects returns what a replay would create from the Worker's objects as they are now.
func replayedObjects(source *rig.Rig) *machines.Objects {
	earlier := source.Destination(captured(source))
	earlier.FailStartOfMCM()
	require.ErrorIs(source.T, earlier.Restore(), rig.ErrInjected)
	return earlier.Objects()
}

// createLate is a stale replica whose creates arrive in a later move.
func createLate(r *rig.Rig, late *machines.Objects) {
	for _, object := range slices.Concat(kube.Objects(late.Machines), kube.Objects(late.Sets), kube.Objects(late.Classes), kube.Objects(late.Deployments)) {
		object = object.DeepCopyObject().(client.Object)
		object.SetResourceVersion("")
		object.SetUID("")
		object.SetDeletionTimestamp(nil)
		r.Create(object)
	}
}

// movedByOwner returns the destination of a move by the extension, or by a gardenlet.
func movedByOwner(source *rig.Rig) *rig.Rig {
	if state.OwnerAuto.Resolve(source.Cluster) == state.OwnerExtension {
		return source.Moved()
	}
	source.StopMCM()
	r := source.Destination(captured(source))
	r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{
		Type: gardencorev1beta1.LastOperationTypeRestore, State: gardencorev1beta1.LastOperationStateProcessing,
	}
	return r
}

// drainSecondPool returns what a replay would have created in the middle of the drain.
func drainSecondPool(source *rig.Rig) *machines.Objects {
	heal := source.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	source.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
	require.Error(source.T, source.Reconcile())
	earlier := replayedObjects(source)
	heal()
	require.NoError(source.T, source.Reconcile())
	return earlier
}

var twoPools = []extensionsv1alpha1.WorkerPool{rig.Pool("cpu", 2, 5, "a"), rig.Pool("gpu", 1, 1, "a")}

func TestObjectsOfAnEarlierMoveTouchNoVM(t *testing.T) {
	for name, change := range map[string]func(*rig.Rig) *machines.Objects{
		"deployments, before a scale-up": func(source *rig.Rig) *machines.Objects {
			earlier := replayedObjects(source)
			source.Autoscale(4)
			return &machines.Objects{Deployments: earlier.Deployments}
		},
		"Machines and sets, before a scale-down": func(source *rig.Rig) *machines.Objects {
			source.Autoscale(4)
			earlier := replayedObjects(source)
			source.Autoscale(2)
			return &machines.Objects{Machines: earlier.Machines, Sets: earlier.Sets}
		},
		"Machines, before a roll": func(source *rig.Rig) *machines.Objects {
			earlier := replayedObjects(source)
			source.NewImage()
			require.NoError(source.T, source.Reconcile())
			return &machines.Objects{Machines: earlier.Machines}
		},
		"all, before a drain and a scale-up": func(source *rig.Rig) *machines.Objects {
			earlier := drainSecondPool(source)
			source.Autoscale(4)
			return earlier
		},
	} {
		for _, lists := range []bool{false, true} {
			t.Run(name+"/lists="+strconv.FormatBool(lists), func(t *testing.T) {
				rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
					late := change(source)
					want, r := source.Machines(), movedByOwner(source)
					if lists {
						r.ListVMs()
					}
					createLate(r, late)
					untouched := r.Untouched()
					require.NoError(t, r.Restore())
					untouched()
					assert.Equal(t, want, r.Machines())
				}, twoPools...)
			})
		}
	}
}

func TestARetryRemovesTheRestOfAnEarlierMove(t *testing.T) {
	for _, kind := range []string{"MachineClass", "MachineDeployment", "MachineSet", "Machine"} {
		t.Run(kind, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
				late := drainSecondPool(source)
				source.Autoscale(4)
				want, r := source.Machines(), movedByOwner(source)
				createLate(r, late)
				untouched := r.Untouched()
				r.FailFrom(2, "delete", kind)
				require.ErrorIs(t, r.Restore(), rig.ErrInjected)
				r.Around = nil
				require.NoError(t, r.Restore())
				untouched()
				assert.Equal(t, want, r.Machines())
			}, twoPools...)
		})
	}
}

func TestABackupDoesNotOutdateTheObjectsOfAnotherReplay(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		old, known := captured(source), source.Machines()
		source.Autoscale(3)
		late, r := replayedObjects(source), afterDeath(source, old)
		editedList(r, func(listed map[string]string) {
			for id, name := range listed {
				if known[name] == "" {
					delete(listed, id)
				}
			}
		})
		createLate(r, late)
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
		assert.Len(t, r.Machines(), 3)
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAMachineThatNoReplayHasCreatedStays(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		late := replayedObjects(source)
		source.Autoscale(3)
		r := movedByOwner(source).ListVMs()
		vm, err := r.Cloud.CreateVM("special", "")
		require.NoError(t, err)
		special := &machinev1alpha1.Machine{ObjectMeta: r.Meta("special"), Spec: late.Machines[0].Spec}
		special.Spec.ProviderID = vm.ID
		r.Create(special)
		createLate(r, late)
		untouched := r.Untouched()
		_, err = run(r)
		require.NoError(t, err)
		untouched()
		assert.Equal(t, vm.ID, r.Machines()["special"])
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAdoptedMachinesGetTheirPriorityBackAfterTheScaleDown(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		source.Autoscale(3)
		r := afterDeath(source, nil)
		require.NoError(t, r.Restore())
		require.Len(t, r.Machines(), 2)
		for _, machine := range r.Objects().Machines {
			assert.Equal(t, "3", machine.Annotations[machines.PriorityAnnotation], machine.Name)
		}
	}, rig.Pool("cpu", 2, 2, "a"))
}

func TestAdoptedMachinesKeepTheirPriorityUntilTheSetHasChosen(t *testing.T) {
	rig.Test(t, "MCM stops after it has observed the scale-down", func(t *testing.T) {
		source := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
		saved, want := backUp(source), source.Machines()
		source.Autoscale(3)
		r := afterDeath(source, saved)
		var lagging atomic.Bool
		r.Around = func(ctx context.Context, call intercept.Call, do func() error) error {
			switch {
			case lagging.Load() && call.Writes() && call.Kind == "Deployment":
				return nil
			case lagging.Load() || !call.Writes() || call.Kind != "MachineDeployment" || r.MCM() != mcm.Running:
				return do()
			}
			lagging.Store(true)
			r.StopMCM()
			err := do()
			d := r.Objects().Deployments[0]
			d.Status.ObservedGeneration = d.Generation
			require.NoError(t, r.Client.Status().Update(ctx, d))
			return err
		}
		require.ErrorContains(t, r.Restore(), "to scale")
		r.StartMCM()
		assert.Equal(t, want, r.Machines())
	})
}
