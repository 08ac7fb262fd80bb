package restore_test

import (
	"context"
	"maps"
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
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

func captured(source *rig.Rig) []byte {
	snapshot, err := state.Capture(source.T.Context(), source.Client, source.Key.Namespace)
	require.NoError(source.T, err)
	saved, err := state.Encode(snapshot)
	require.NoError(source.T, err)
	return saved
}

func ownsState(r *rig.Rig) bool { return state.OwnerAuto.Resolve(r.Cluster) == state.OwnerExtension }

// listOnly has the provider's list miss the VMs of all other Machines.
func listOnly(r *rig.Rig, known map[string]string) {
	editedList(r, func(listed map[string]string) {
		maps.DeleteFunc(listed, func(_, name string) bool { return known[name] == "" })
	})
}

func savedByOwner(source *rig.Rig) []byte {
	if ownsState(source) {
		return backUp(source)
	}
	return captured(source)
}

// replayedObjects returns what a replay would create from the Worker's objects as they are now.
func replayedObjects(source *rig.Rig) *machines.Objects {
	earlier := source.Destination(savedByOwner(source))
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
	if ownsState(source) {
		return source.Moved()
	}
	return restoredByGardenlet(source, captured(source))
}

func restoredByGardenlet(source *rig.Rig, saved []byte) *rig.Rig {
	source.StopMCM()
	r := source.Destination(saved)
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
					if !lists && !ownsState(r) && slices.ContainsFunc(late.Machines, func(m *machinev1alpha1.Machine) bool {
						return want[m.Name] == "" && m.Annotations[state.DeletingAnnotation] == ""
					}) {
						// Nothing shows that their VMs are gone.
						r.FailStartOfMCM()
						require.ErrorIs(t, r.Restore(), rig.ErrInjected)
						assert.Subset(t, r.Machines(), rig.IDs(late.Machines))
						return
					}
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
		listOnly(r, known)
		createLate(r, late)
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
		assert.Len(t, r.Machines(), 3)
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAnOlderShootStateDoesNotOutdateTheObjectsOfAnotherReplay(t *testing.T) {
	for name, periodic := range map[string]bool{"a Migrate's, without a list": false, "a periodic one, with a list that misses the VM": true} {
		rig.Test(t, name, func(t *testing.T) {
			source := rig.New(t, rig.Pool("cpu", 2, 5, "a"))
			source.UnderGardenlet("v1.148.1")
			source.StartMCM()
			require.NoError(t, source.Reconcile())
			old, known := captured(source), source.Machines()
			source.Autoscale(3)
			late, r := replayedObjects(source), restoredByGardenlet(source, old)
			if periodic {
				snapshot := r.Saved()
				for _, saved := range snapshot.MachineDeployments {
					carry.Take(saved.MachineSets)
				}
				plain, err := state.Encode(snapshot)
				require.NoError(t, err)
				r.SetState(plain)
				listOnly(r, known)
			}
			createLate(r, late)
			untouched := r.Untouched()
			require.NoError(t, r.Restore())
			untouched()
			assert.Len(t, r.Machines(), 3)
		})
	}
}

func TestAnOldSealDoesNotOutdateAnAttemptWithoutSnapshot(t *testing.T) {
	rig.Test(t, "the list misses a VM", func(t *testing.T) {
		first := rig.Running(t, rig.Pool("cpu", 2, 5, "a"))
		source := first.Moved()
		require.NoError(t, source.Restore())
		known := source.Machines()
		source.Autoscale(3)
		r := afterDeath(source, nil)
		untouched := r.Untouched()
		failAtDeployments(r)
		r.SetState(workers.State(first.Worker()))
		listOnly(r, known)
		require.NoError(t, r.Restore())
		untouched()
		assert.Len(t, r.Machines(), 3)
	})
}

func TestRemovingAStaleMachineLeavesItsSuccessorAlone(t *testing.T) {
	rig.Test(t, "another replica replays it as draining", func(t *testing.T) {
		source := rig.Running(t, rig.Pool("cpu", 2, 5, "a"))
		source.Autoscale(3)
		late := replayedObjects(source)
		source.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		source.Autoscale(2)
		name := kube.Filter(source.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp != nil })[0].Name
		r := source.Moved()
		createLate(r, &machines.Objects{Machines: []*machinev1alpha1.Machine{kube.ByName(late.Machines)[name]}})
		untouched := r.Untouched()
		var overtaken atomic.Bool
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			err := do()
			if call.Verb == "delete" && call.Kind == "Machine" && !overtaken.Swap(true) {
				_, second := run(r)
				require.NoError(t, second)
			}
			return err
		}
		_, err := run(r)
		require.ErrorIs(t, err, lifecycle.ErrOvertaken)
		assert.Contains(t, r.Machines(), name)
		untouched()
	})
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

func TestNewerObjectsThatMCMHasPartlyServedStay(t *testing.T) {
	for name, serve := range map[string]func(*rig.Rig){
		"the Machines have a phase": func(r *rig.Rig) {
			for _, machine := range r.Objects().Machines {
				machine.Status.CurrentStatus.Phase = machinev1alpha1.MachineRunning
				require.NoError(r.T, r.Client.Status().Update(r.T.Context(), machine))
			}
		},
		"the deployment owns a set, and has lost its finalizer": func(r *rig.Rig) {
			r.StartMCM()
			require.NotEmpty(r.T, r.Objects().Sets[0].OwnerReferences)
			r.StopMCM()
			rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Finalizers = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
				old := savedByOwner(source)
				source.Autoscale(3)
				late, r := replayedObjects(source), restoredByGardenlet(source, old)
				r.StopMCM()
				createLate(r, late)
				serve(r)
				deployment, untouched := r.Objects().Deployments[0], r.Untouched()
				require.NoError(t, r.Restore())
				untouched()
				assert.Equal(t, deployment.UID, r.Objects().Deployments[0].UID)
			}, rig.Pool("cpu", 2, 5, "a"))
		})
	}
}

func TestAnOwnerIsNeverRemoved(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		late := replayedObjects(source)
		r := movedByOwner(source)
		createLate(r, late)
		r.StartMCM()
		require.NotEmpty(t, r.Objects().Sets[0].OwnerReferences)
		r.StopMCM()
		deployment := r.Objects().Deployments[0]
		rig.Edit(r, deployment, func(d *machinev1alpha1.MachineDeployment) { d.Finalizers = nil })
		require.NoError(t, r.Restore())
		assert.Equal(t, deployment.UID, r.Objects().Deployments[0].UID)
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestAServedMachineDoesNotKeepAStaleDeployment(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		late := replayedObjects(source)
		source.Autoscale(4)
		r := movedByOwner(source)
		r.StopMCM()
		createLate(r, late)
		served := r.Objects().Machines[0]
		served.Status.CurrentStatus.Phase = machinev1alpha1.MachineRunning
		require.NoError(t, r.Client.Status().Update(t.Context(), served))
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
	}, rig.Pool("cpu", 2, 5, "a"))
}
