package restore_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
)

func backUp(r *rig.Rig) []byte {
	require.NoError(r.T, r.SaveState())
	return workers.State(r.Worker())
}

// afterDeath returns a new seed whose provider lists the VMs.
func afterDeath(source *rig.Rig, saved []byte) *rig.Rig {
	source.StopMCM()
	return source.Destination(saved).ListVMs()
}

// editedList has the provider return what edit makes of the cloud's list.
func editedList(r *rig.Rig, edit func(map[string]string)) {
	r.ListVMsWith(func(ctx context.Context) (map[string]string, error) {
		listed, err := r.Cloud.ListVMs(ctx)
		edit(listed)
		return listed, err
	})
}

func setsByMachine(r *rig.Rig) map[string]string {
	owners := map[string]string{}
	for _, machine := range r.Objects().Machines {
		owners[machine.Name] = machines.Owner(machine, "MachineSet")
	}
	return owners
}

func requireNoMachineObjects(r *rig.Rig) {
	r.T.Helper()
	require.Empty(r.T, r.Objects().Summary())
}

func TestVMsThatTheSnapshotLacksJoinTheirSets(t *testing.T) {
	source := rig.Running(t)
	saved, known := backUp(source), source.Machines()
	source.Autoscale(5)
	want, untouched := setsByMachine(source), source.Untouched()
	r := afterDeath(source, saved)

	result, err := run(r)
	require.NoError(t, err)
	require.NoError(t, r.Restore())
	untouched()
	assert.Equal(t, want, setsByMachine(r))
	assert.Equal(t, []int32{5, 3}, r.Replicas())
	maps.DeleteFunc(want, func(name, _ string) bool { return known[name] != "" })
	assert.Equal(t, slices.Sorted(maps.Keys(want)), result.Adopted)
	assert.Empty(t, result.Unverified)
}

func TestWithoutASnapshotTheSetsAreRebuiltFromTheNames(t *testing.T) {
	for name, saved := range map[string][]byte{"missing": nil, "empty": []byte(`{"machineDeployments":{}}`)} {
		for _, strategy := range []gardencorev1beta1.MachineUpdateStrategy{gardencorev1beta1.AutoRollingUpdate, gardencorev1beta1.AutoInPlaceUpdate} {
			rig.Test(t, name+"/"+string(strategy), func(t *testing.T) {
				short, long := rig.Pool("cpu", 1, 4), rig.Pool("cpu-big", 2, 2)
				short.UpdateStrategy = &strategy
				source := rig.Running(t, short, long)
				want, untouched := setsByMachine(source), source.Untouched()
				r := afterDeath(source, saved)

				result, err := run(r)
				require.NoError(t, err)
				require.NoError(t, r.Restore())
				untouched()
				assert.Equal(t, want, setsByMachine(r))
				assert.ElementsMatch(t, slices.Collect(maps.Keys(want)), result.Unverified)

				r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[1].MachineImage.Version = "2.0.0" })
				require.NoError(t, r.Reconcile())
				assert.Len(t, r.Cloud.Ledger().Deleted, 2, "a later change rolls them")
			})
		}
	}
}

func TestAfterAWholeRollTheOldSetStaysEmpty(t *testing.T) {
	source := rig.Running(t)
	saved := backUp(source)
	source.NewImage()
	require.NoError(t, source.Reconcile())
	want, untouched := source.Machines(), source.Untouched()

	for _, image := range []string{"1.0.0", "2.0.0"} {
		r := afterDeath(source, saved)
		r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.MachineImage.Version = image })
		result, err := run(r)
		require.NoError(t, err)
		require.NoError(t, r.Restore())
		untouched()
		assert.Equal(t, want, r.Machines())
		assert.Len(t, result.Gone, 6)
		assert.Len(t, result.Unverified, 6)
		r.StopMCM()
	}
}

func TestAVMThatTheListMissesIsKept(t *testing.T) {
	r := rig.Running(t).Moved()
	want, untouched := rig.IDs(r.Saved().Machines()), r.Untouched()
	editedList(r, func(listed map[string]string) { clear(listed) })
	require.NoError(t, r.Restore())
	untouched()
	assert.Equal(t, want, r.Machines())
}

func TestAVMThatWasCreatedAgainKeepsItsMachine(t *testing.T) {
	r := rig.Running(t).Moved().ListVMs()
	old := r.Cloud.VMs()[0]
	require.NoError(t, r.Cloud.DeleteVM(old.ID))
	again, err := r.Cloud.CreateVM(old.Machine, old.Class)
	require.NoError(t, err)
	untouched := r.Untouched()
	require.NoError(t, r.Restore())
	untouched()
	assert.Equal(t, again.ID, r.Machines()[old.Machine])
}

func TestAFailingListWritesNoMachineObject(t *testing.T) {
	errDown := errors.New("the cloud is down")
	for want, list := range map[error]func(context.Context) (map[string]string, error){
		errDown:                   func(context.Context) (map[string]string, error) { return map[string]string{}, errDown },
		errors.ErrUnsupported:     func(context.Context) (map[string]string, error) { return nil, errors.ErrUnsupported },
		delegate.ErrInvalidOutput: func(context.Context) (map[string]string, error) { return map[string]string{"": "cpu"}, nil },
	} {
		r := afterDeath(rig.Running(t), nil).ListVMsWith(list)
		assert.ErrorIs(t, r.Restore(), want)
		requireNoMachineObjects(r)
	}
}

func TestIDsInAnotherFormAreNeverWritten(t *testing.T) {
	for _, spell := range []*strings.Replacer{strings.NewReplacer("///", "///zone-a/"), strings.NewReplacer("vm-", "instance-")} {
		requireOwnIDs(t, spell)
	}
}

func requireOwnIDs(t *testing.T, spell *strings.Replacer) {
	respell := func(listed map[string]string) {
		for id, machine := range maps.Clone(listed) {
			delete(listed, id)
			listed[spell.Replace(id)] = machine
		}
	}
	source := rig.Running(t)
	saved, want := backUp(source), source.Machines()
	r := afterDeath(source, saved)
	editedList(r, respell)
	require.NoError(t, r.Restore())
	assert.Equal(t, want, r.Machines())

	r.Autoscale(4)
	next := afterDeath(r, saved)
	editedList(next, respell)
	assert.ErrorIs(t, next.Restore(), delegate.ErrInvalidOutput)
	requireNoMachineObjects(next)
	assert.Empty(t, next.Cloud.Ledger().Deleted)
}

func TestAVMThatFitsNowhereIsRefusedUntilItIsGivenUp(t *testing.T) {
	for name, machine := range map[string]func(actuatortest.VM) string{
		"another pool's": func(actuatortest.VM) string { return "shoot--test--demo-cpu-z1-big-5d8f7-abcde" },
		"a namesake":     func(vm actuatortest.VM) string { return vm.Machine },
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.Running(t).Moved().ListVMs()
			stray, err := r.Cloud.CreateVM(machine(r.Cloud.VMs()[0]), "")
			require.NoError(t, err)
			err = r.Restore()
			require.ErrorIs(t, err, restore.ErrUnwanted)
			require.ErrorContains(t, err, stray.Machine)
			requireNoMachineObjects(r)

			remedy := regexp.MustCompile(`annotating the Worker with (\S+)=(\S+)$`).FindStringSubmatch(err.Error())
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, remedy[1], remedy[2]) })
			result, err := run(r)
			require.NoError(t, err)
			assert.Equal(t, stray.ID, result.LeftOut[0].ProviderID)
			assert.Equal(t, []actuatortest.VM{stray}, r.Cloud.Ledger().Deleted)
			assert.NotContains(t, r.Worker().Annotations, restore.AbandonVMsAnnotation)
		})
	}
}

func TestAPoolThatTheBackupLacksIsAdoptedOnceItIsInTheSpec(t *testing.T) {
	source := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 2, 2, "a"))
	untouched, spec := source.Untouched(), source.Worker().Spec
	r := afterDeath(source, nil)
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
	require.ErrorIs(t, r.Restore(), restore.ErrUnwanted)
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec = spec })
	require.NoError(t, r.Restore())
	untouched()
}

func TestWhatWasRemovedAfterTheSnapshotStaysRemoved(t *testing.T) {
	for name, change := range map[string]func(*extensionsv1alpha1.Worker){
		"pool": func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] },
		"zone": func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[1].Zones = w.Spec.Pools[1].Zones[:1] },
	} {
		rig.Test(t, name, func(t *testing.T) {
			source := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 2, 2, "a", "b"))
			saved := backUp(source)
			source.EditWorker(change)
			require.NoError(t, source.Reconcile())
			want, untouched := source.Machines(), source.Untouched()
			r := afterDeath(source, saved)
			require.NoError(t, r.Restore())
			untouched()
			assert.Equal(t, want, r.Machines())
		})
	}
}

func TestObjectsFromABackupOfTheSeedAreComparedOnRequest(t *testing.T) {
	r := rig.Running(t).ListVMs()
	backUp(r)
	r.StopMCM()
	_, err := r.Cloud.CreateVM(r.Objects().Sets[0].Name+"-later", "")
	require.NoError(t, err)
	untouched := r.Untouched()
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[workers.RequireListAnnotation] = "true" })
	r.Request("restore")
	require.NoError(t, r.Restore())
	untouched()
	assert.Equal(t, []int32{4, 3}, r.Replicas())
	assert.NotContains(t, r.Worker().Annotations, workers.RequireListAnnotation)
}

func TestAnEmptyListDoesNotExcuseAWrongTechnicalID(t *testing.T) {
	r := rig.Running(t).Moved()
	r.Cluster.Shoot.Status.TechnicalID = "shoot--test--other"
	editedList(r, func(listed map[string]string) { clear(listed) })
	require.ErrorIs(t, r.Restore(), restore.ErrUnwanted)
	requireNoMachineObjects(r)
}

func TestAdoptedVMsOverTheMaximumGoBeforeSavedOnes(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 3, 3, "a")).Moved().ListVMs()
	orphan, err := r.Cloud.CreateVM(strings.TrimSuffix(r.Saved().Machines()[0].Name, "m0001")+"other", "")
	require.NoError(t, err)
	require.NoError(t, r.Restore())
	assert.Equal(t, []actuatortest.VM{orphan}, r.Cloud.Ledger().Deleted)
}

func TestAVMOverTheMaximumThatIsGoneIsNotReplaced(t *testing.T) {
	source := rig.Running(t, rig.Pool("cpu", 3, 3, "a"))
	source.Autoscale(4)
	r := afterDeath(source, backUp(source))
	require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[3].ID))
	untouched := r.Untouched()
	require.NoError(t, r.Restore())
	untouched()
	assert.Equal(t, []int32{3}, r.Replicas())
}

func TestAnUpdateInPlaceThatBeganAfterTheSnapshotEnds(t *testing.T) {
	pool := rig.Pool("cpu", 3, 4, "a")
	pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	source := rig.Running(t, pool)
	saved := backUp(source)
	source.NewImage()
	require.NoError(t, source.Reconcile())
	r := afterDeath(source, saved)
	require.NoError(t, r.Restore())
	assert.Len(t, r.Cloud.VMs(), 3)
}

func TestMachinesOfAPendingRollCannotGoWithoutADrain(t *testing.T) {
	source := rig.Running(t, rig.Pool("cpu", 2, 5, "a"))
	rig.Edit(source, source.Objects().Machines[0], func(m *machinev1alpha1.Machine) { m.Labels[machinev1alpha1.NodeLabelKey] = "ip-10-0-0-1" })
	saved := backUp(source)
	source.Autoscale(3)
	r := afterDeath(source, saved)
	r.NewImage()
	r.FailFrom(1, "create", "MachineDeployment")
	result, err := run(r)
	require.ErrorIs(t, err, rig.ErrInjected)
	live := kube.ByName(r.Objects().Machines)
	assert.Len(t, kube.Filter(r.Objects().Machines, machines.Held), 3)
	assert.NotContains(t, live[result.Adopted[0]].Labels, machinev1alpha1.NodeLabelKey, "its name would be a wrong guess")
}

func TestEitherOfTwoVMsWithOneNameCanBeGivenUp(t *testing.T) {
	r := afterDeath(rig.Running(t), nil)
	first := r.Cloud.VMs()[0]
	second, err := r.Cloud.CreateVM(first.Machine, first.Class)
	require.NoError(t, err)
	require.ErrorContains(t, r.Restore(), second.ID+"), named like "+first.ID)
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[restore.AbandonVMsAnnotation] = first.ID })
	require.NoError(t, r.Restore())
	assert.Equal(t, []actuatortest.VM{first}, r.Cloud.Ledger().Deleted)
}

func TestAnOutdatedClusterDoesNotHibernateRunningVMs(t *testing.T) {
	r := afterDeath(rig.Running(t), nil)
	untouched := r.Untouched()
	r.Hibernate(true, true)
	require.ErrorIs(t, r.Restore(), restore.ErrUnwanted)
	requireNoMachineObjects(r)
	r.Hibernate(false, true)
	require.NoError(t, r.Restore())
	untouched()
}

func TestAWorkerThatHasLostItsObjectsIsRestoredAgain(t *testing.T) {
	source := rig.Running(t)
	untouched := source.Untouched()
	r := afterDeath(source, nil)
	r.UnderGardenlet("v1.148.1")
	require.NoError(t, r.Restore())
	r.StopMCM()
	for _, object := range slices.Concat(r.Objects().Stages()[:4]...) {
		rig.Edit(r, object, func(o client.Object) { o.SetFinalizers(nil) })
		require.NoError(t, r.Client.Delete(t.Context(), object))
	}
	r.StartMCM()

	require.ErrorIs(t, r.Reconcile(), restore.ErrMissingState)
	r.Request("restore")
	require.NoError(t, r.Restore())
	untouched()
	assert.Len(t, kube.Filter(r.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.Spec.ProviderID != "" }), 6)
}
