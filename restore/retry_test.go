package restore_test

import (
	"context"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestARetryWithOtherInputsTouchesNoVM(t *testing.T) {
	type inputs struct{ old, current []byte }
	setImage := func(r *rig.Rig, version string) {
		r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.MachineImage.Version = version })
	}
	missing := func(r *rig.Rig, places ...int) {
		vms := r.Cloud.VMs()
		editedList(r, func(listed map[string]string) {
			for _, i := range places {
				delete(listed, vms[i].ID)
			}
		})
	}
	for name, attempts := range map[string][2]func(*rig.Rig, inputs){
		"no snapshot, then one":          {func(*rig.Rig, inputs) {}, func(r *rig.Rig, in inputs) { r.SetState(in.old) }},
		"an old snapshot, then a newer":  {func(r *rig.Rig, in inputs) { r.SetState(in.old) }, func(r *rig.Rig, in inputs) { r.SetState(in.current) }},
		"a snapshot, then none":          {func(r *rig.Rig, in inputs) { r.SetState(in.old) }, func(r *rig.Rig, _ inputs) { r.SetState(nil) }},
		"a wrong image, then the right":  {func(r *rig.Rig, _ inputs) { setImage(r, "2.0.0") }, func(r *rig.Rig, _ inputs) { setImage(r, "1.0.0") }},
		"a short list, then a whole one": {func(r *rig.Rig, _ inputs) { missing(r, 0, 7) }, func(r *rig.Rig, _ inputs) { r.ListVMs() }},
		"the same with a snapshot": {
			func(r *rig.Rig, in inputs) { r.SetState(in.old); missing(r, 0, 7) }, func(r *rig.Rig, _ inputs) { r.ListVMs() },
		},
	} {
		for _, kind := range []string{"Machine", "MachineSet", "MachineClass", "MachineDeployment"} {
			rig.Test(t, name+"/"+kind, func(t *testing.T) {
				source := rig.Running(t)
				in := inputs{old: backUp(source)}
				source.Autoscale(5)
				in.current = backUp(source)
				r := afterDeath(source, nil)
				attempts[0](r, in)
				r.FailFrom(2, "create", kind)
				_, err := run(r)
				require.ErrorIs(t, err, rig.ErrInjected)

				r.Around = nil
				attempts[1](r, in)
				untouched := r.Untouched()
				require.NoError(t, r.Restore())
				untouched()
				assert.Len(t, r.Machines(), len(r.Cloud.VMs()))
			})
		}
	}
}

func TestAVMThatOnlyAnEarlierAttemptListedIsKept(t *testing.T) {
	for name, save := range formats {
		rig.Test(t, name, func(t *testing.T) {
			source := rig.Running(t)
			saved := save(source)
			source.Autoscale(5)
			want, untouched := source.Machines(), source.Untouched()
			r := afterDeath(source, saved)
			failAtDeployments(r)
			editedList(r, func(listed map[string]string) { clear(listed) })
			failAtDeployments(r)
			require.NoError(t, r.Restore())
			untouched()
			assert.Equal(t, want, r.Machines())
		})
	}
}

func TestAVMOfARemovedPoolThatOnlyAnEarlierAttemptListedIsDrained(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		saved, known := savedByOwner(source), source.Machines()
		source.Autoscale(3)
		r := afterDeath(source, saved)
		failAtDeployments(r)
		listOnly(r, known)
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[1:] })
		r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		untouched := r.Untouched()
		require.ErrorContains(t, r.Restore(), "timed out")
		untouched()
		assert.Len(t, kube.Filter(r.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp != nil }), 3)
	}, twoPools...)
}

func TestAnAdoptedVMThatDiesBeforeTheRetryIsReplaced(t *testing.T) {
	source := rig.Running(t)
	saved := backUp(source)
	source.Autoscale(5)
	r := afterDeath(source, saved)
	failAtDeployments(r)
	require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[7].ID))
	before := r.Cloud.Ledger()
	require.NoError(t, r.Restore())
	assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)
	assert.Len(t, r.Cloud.VMs(), 8)
}

func TestAStaleReplayCannotSetTheMarkerWhileARetryRemovesItsObjects(t *testing.T) {
	source := rig.Running(t)
	set := source.Objects().Sets[0].Name
	r := afterDeath(source, backUp(source))
	before := r.Cloud.Ledger()
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Kind == "Worker" && call.Writes() && len(r.Objects().Deployments) > 0 {
			createVMs(r, set+"-later")
			r.FailFrom(1, "delete", "MachineSet")
			_, err := run(r)
			require.ErrorIs(t, err, rig.ErrInjected)
			r.Around = nil
		}
		return do()
	}

	require.ErrorIs(t, r.Restore(), lifecycle.ErrOvertaken)

	require.NoError(t, r.Restore())
	assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)
	assert.Len(t, r.Machines(), len(r.Cloud.VMs()))
}

func TestARetryThatRollsGivesTheMachinesTheirFinalizers(t *testing.T) {
	source := rig.Running(t)
	r := afterDeath(source, backUp(source))
	failAtDeployments(r)
	r.NewImage()
	failAtDeployments(r)
	assert.Len(t, kube.Filter(r.Objects().Machines, machines.Held), 6)
}

func failAtDeployments(r *rig.Rig) {
	r.FailFrom(1, "create", "MachineDeployment")
	require.ErrorIs(r.T, r.Restore(), rig.ErrInjected)
	r.Around = nil
}
