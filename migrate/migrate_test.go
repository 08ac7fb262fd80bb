package migrate_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/state"
)

func run(r *rig.Rig) (*migrate.Result, error) {
	return migrate.Run(steps.WithLimit(r.T.Context(), 1), r.SDK(), r.Worker())
}

func isMachine(object state.Object) bool { return object.Kind == "Machine" }

func TestRunSealsReleasesAndReports(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 2, 3, "a"))
	saved := r.Machines()
	r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("no capacity")})
	r.Autoscale(3)
	untouched := r.Untouched()

	checked, err := migrate.Check(t.Context(), r.Client, r.Worker())
	require.NoError(t, err)
	result, err := run(r)
	require.NoError(t, err)
	untouched()
	assert.True(t, r.Saved().Sealed)
	assert.Equal(t, saved, rig.IDs(result.Snapshot.Machines()))
	assert.Len(t, result.LeftOut, 1)
	assert.Equal(t, result.LeftOut, checked.LeftOut, "the dry run says the same")
	assert.Equal(t, result.Snapshot.LeftOut, checked.Snapshot.LeftOut)
	assert.False(t, result.Resumed)
	var kinds []string
	for _, object := range result.Released {
		kinds = append(kinds, object.Kind)
	}
	assert.Equal(t, []string{"MachineClass", "Secret", "Machine", "Machine", "Machine", "MachineSet", "MachineDeployment"}, kinds)
	assert.Empty(t, r.Objects().Summary())
	assert.Empty(t, r.Credentials().Finalizers)
	assert.NotEmpty(t, r.Credentials().Data)
	assert.Equal(t, mcm.Stopped, r.MCM(), "the Deployment stays, so that the move can be undone")
}

func TestAnEmptySnapshotIsSealedToo(t *testing.T) {
	r := rig.New(t)
	_, err := run(r)
	require.NoError(t, err)
	assert.True(t, r.Saved().Sealed)
}

func TestARetryKeepsTheFullSnapshot(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 5, 5, "a"))
	all := r.Machines()
	r.FailFrom(3, "delete", "Machine")
	result, err := run(r)
	require.ErrorIs(t, err, rig.ErrInjected)
	require.Len(t, kube.Filter(result.Released, isMachine), 2)
	require.Len(t, r.Machines(), 3)

	r.Around = nil
	result, err = run(r)
	require.NoError(t, err)
	assert.True(t, result.Resumed)
	assert.Equal(t, all, rig.IDs(r.Saved().Machines()))
}

func TestAStateThatCannotFitIsRefusedBeforeAnythingStops(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
	noise := make([]byte, state.MaxSize)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	require.NoError(t, err)
	rig.Edit(r, r.Objects().Machines[0], func(m *machinev1alpha1.Machine) {
		m.Annotations = map[string]string{"noise": hex.EncodeToString(noise)}
	})

	_, err = run(r)
	assert.ErrorIs(t, err, state.ErrTooLarge)
	assert.Empty(t, r.Writes())
}

func TestAMachineOfNoDeploymentStopsTheMigration(t *testing.T) {
	for name, stray := range map[string]func(*machinev1alpha1.Machine){
		"with a provider ID": func(m *machinev1alpha1.Machine) { m.Spec.ProviderID = "id" },
		"with a node only":   func(m *machinev1alpha1.Machine) { m.Labels = map[string]string{"node": "n"} },
	} {
		r := rig.Running(t)
		machine := &machinev1alpha1.Machine{ObjectMeta: r.Meta("stray")}
		stray(machine)
		r.Create(machine)
		_, err := run(r)
		assert.ErrorIs(t, err, migrate.ErrUnsaved, name)
		assert.ErrorContains(t, err, "(stray)")
		assert.Empty(t, r.Writes())
	}
}

func TestWhatWasReadBackDecides(t *testing.T) {
	for name, c := range map[string]struct {
		after func(*rig.Rig)
		want  error
	}{
		"the write was dropped": {func(r *rig.Rig) { r.SetState(nil) }, migrate.ErrUnsaved},
		"a Machine appeared": {func(r *rig.Rig) {
			r.Create(&machinev1alpha1.Machine{ObjectMeta: r.Meta("late"), Spec: machinev1alpha1.MachineSpec{ProviderID: "id"}})
		}, migrate.ErrUnsaved},
		"a Machine got another VM": {func(r *rig.Rig) {
			rig.Edit(r, r.Objects().Machines[0], func(m *machinev1alpha1.Machine) { m.Spec.ProviderID = "other" })
		}, migrate.ErrUnsaved},
		"the state was damaged": {func(r *rig.Rig) { r.SetState([]byte(`{"state":"AAAA","workerkit":{"sealed":true,"version":1}}`)) }, state.ErrUnreadable},
	} {
		r := rig.Running(t)
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			err := do()
			if call.Subresource == "status" {
				c.after(r)
			}
			return err
		}
		result, err := run(r)
		assert.ErrorIs(t, err, c.want, name)
		assert.Empty(t, kube.Filter(result.Released, isMachine), name)
	}
}

func TestForeignStateThatAwaitsARestoreIsKept(t *testing.T) {
	const foreign = `{"machineDeployments":{"d":{"machines":[{"metadata":{"name":"m"},"spec":{"providerID":"id"}}],"replicas":1}}}`
	for _, request := range []string{"wait-for-state", "restore", "migrate"} {
		r := rig.New(t)
		r.SetState([]byte(foreign))
		r.Request(request)
		_, err := run(r)
		require.NoError(t, err)
		r.Request("")
		assert.JSONEq(t, foreign, string(workers.State(r.Worker())), request)
		assert.ErrorIs(t, r.Reconcile(), state.ErrSealed, request)
	}
}

func TestNothingIsReleasedWhileAPodOfMCMLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		pod := &corev1.Pod{ObjectMeta: r.Meta("slow")}
		pod.Labels = map[string]string{"role": mcm.Name}
		r.Create(pod)
		_, err := run(r)
		require.ErrorIs(t, err, delegate.ErrTimeout)
		assert.ErrorContains(t, err, "pods slow")
		assert.Equal(t, []string{"patch Deployment " + mcm.Name}, r.Writes())

		pod.Status.Phase = corev1.PodFailed
		require.NoError(t, r.Client.Status().Update(t.Context(), pod))
		_, err = run(r)
		assert.NoError(t, err, "an evicted pod does not act")
	})
}

func TestOthersFinalizersAreKeptAndWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		class := r.Objects().Classes[0]
		rig.Edit(r, class, func(c *machinev1alpha1.MachineClass) { c.Finalizers = append(c.Finalizers, "other/keep") })
		_, err := run(r)
		require.ErrorIs(t, err, delegate.ErrTimeout)
		assert.ErrorContains(t, err, class.Name)
		assert.Equal(t, []string{"other/keep"}, r.Objects().Classes[0].Finalizers)
	})
}

func TestCheckWritesNothing(t *testing.T) {
	r := rig.Running(t)
	_, err := migrate.Run(t.Context(), r.SDK(), nil)
	require.ErrorContains(t, err, "the Worker is nil")
	result, err := migrate.Check(t.Context(), r.SDK(), r.Worker())
	require.NoError(t, err)
	assert.Equal(t, r.Machines(), rig.IDs(result.Snapshot.Machines()))
	assert.Empty(t, r.Writes())
}

func TestAStaleCallerLeavesTheNextWorkerOfItsNameAlone(t *testing.T) {
	for name, call := range map[string]func(context.Context, client.Client, *extensionsv1alpha1.Worker, ...migrate.Option) (*migrate.Result, error){
		"Run": migrate.Run, "ReleaseUnsaved": migrate.ReleaseUnsaved,
	} {
		for _, mcmRuns := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/MCM runs=%t", name, mcmRuns), func(t *testing.T) {
				rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
					if !mcmRuns {
						require.NoError(t, gardenlet.DeleteMCM(t.Context(), r.Client, r.Key.Namespace, time.Minute))
					}
					earlier := r.Worker()
					earlier.UID = "of an earlier Worker"
					r.Calls()
					_, err := call(t.Context(), r.SDK(), earlier)
					require.ErrorIs(t, err, lifecycle.ErrOvertaken)
					assert.Empty(t, r.Writes())
				})
			})
		}
	}
}
