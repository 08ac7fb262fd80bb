package restore_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

func run(r *rig.Rig, opts ...restore.Option) (*restore.Result, error) {
	worker := r.Worker()
	d, err := r.Factory.WorkerDelegate(r.T.Context(), worker, r.Cluster)
	require.NoError(r.T, err)
	return restore.Run(steps.WithLimit(r.T.Context(), 1), r.SDK(), worker, r.Cluster, d, opts...)
}

func TestAllMachinesKeepTheirNamesAndProviderIDs(t *testing.T) {
	for _, namespace := range []string{"shoot--test--demo", "another"} {
		source := rig.Running(t)
		source.Autoscale(5)
		want, untouched := source.Machines(), source.Untouched()
		require.NoError(t, source.Migrate())
		r := source.DestinationIn(namespace, workers.State(source.Worker()))

		result, err := run(r)
		require.NoError(t, err)
		untouched()
		assert.Equal(t, want, r.Machines())
		assert.Equal(t, []int32{5, 3}, r.Replicas())
		assert.Len(t, result.Created, 8+2+2)
		assert.Equal(t, mcm.Running, r.MCM())
	}
}

func TestAFailedCreateLeavesMCMStopped(t *testing.T) {
	r := rig.Running(t).Moved()
	untouched := r.Untouched()
	r.FailFrom(3, "create", "Machine")
	result, err := run(r)
	require.ErrorIs(t, err, rig.ErrInjected)
	assert.Len(t, result.Created, 2)
	assert.Equal(t, mcm.Stopped, r.MCM())

	r.Around = nil
	r.Calls()
	result, err = run(r)
	require.NoError(t, err)
	untouched()
	assert.Len(t, result.Existing, 2)
	assert.Len(t, kube.Filter(r.Writes(), func(w string) bool { return strings.HasPrefix(w, "create Machine ") }), 4, "no create is sent twice")
}

func TestTheOrderOfTheReplay(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 2, 2, "a")).Moved()
	r.StartMCM()
	_, err := run(r)
	require.NoError(t, err)
	var order []string
	for _, call := range r.Calls() {
		if call.Writes() && call.Subresource == "" {
			order = append(order, call.Kind)
		}
	}
	assert.Equal(t, []string{"Worker", "Deployment", "Machine", "MachineSet", "Secret", "MachineClass", "MachineDeployment", "Worker", "Deployment"}, slices.Compact(order))
}

func TestAnMCMThatStartsAtAnyMomentDoesNoHarm(t *testing.T) {
	for moment, reached := 0, true; reached; moment++ {
		r := rig.Running(t).Moved()
		untouched, creates := r.Untouched(), 0
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Verb == "create" {
				creates++
				if creates == moment+1 {
					r.StartMCM()
				}
			}
			return do()
		}
		_, err := run(r)
		require.NoError(t, err)
		require.Positive(t, creates)
		reached = creates > moment
		untouched()
	}
}

func TestAMachineThatIsNotReadBackStopsTheReplay(t *testing.T) {
	r := rig.Running(t).Moved()
	lost := r.Saved().Machines()[2].Name
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb == "create" && call.Name == lost {
			return nil
		}
		return do()
	}
	_, err := run(r)
	assert.ErrorContains(t, err, lost)
	assert.Empty(t, r.Objects().Classes)
	assert.False(t, lifecycle.Glance(r.Worker()).Marker)
}

type hooks struct {
	delegate.WorkerDelegate
	calls *[]string
}

func (h hooks) note(name string) error {
	*h.calls = append(*h.calls, name)
	return nil
}

func (h hooks) PreReconcileHook(context.Context) error { return h.note("PreReconcileHook") }

func (h hooks) GenerateMachineDeployments(ctx context.Context) (delegate.MachineDeployments, error) {
	_ = h.note("Generate")
	return h.WorkerDelegate.GenerateMachineDeployments(ctx)
}

type restoreHooks struct{ hooks }

func (h restoreHooks) PreRestoreHook(context.Context) error { return h.note("PreRestoreHook") }

func TestTheHookRunsBeforeDeploymentsAreGenerated(t *testing.T) {
	for want, wrap := range map[string]func(hooks) delegate.WorkerDelegate{
		"PreReconcileHook": func(h hooks) delegate.WorkerDelegate { return h },
		"PreRestoreHook":   func(h hooks) delegate.WorkerDelegate { return restoreHooks{h} },
	} {
		r := rig.Running(t).Moved()
		inner, err := r.Factory.WorkerDelegate(t.Context(), r.Worker(), r.Cluster)
		require.NoError(t, err)
		var calls []string
		_, err = restore.Run(t.Context(), r.Client, r.Worker(), r.Cluster, wrap(hooks{inner, &calls}))
		require.NoError(t, err)
		assert.Equal(t, []string{want, "Generate"}, calls)
	}
}

func TestEmptyStateRestoresAHibernatedShoot(t *testing.T) {
	for _, saved := range [][]byte{nil, []byte("null"), []byte("{}")} {
		r := rig.New(t).Destination(saved)
		r.Hibernate(true, true)
		require.NoError(t, r.Restore())
		assert.Equal(t, mcm.Stopped, r.MCM())
		assert.Equal(t, []int32{0, 0}, r.Replicas())
	}
}

func TestPlainStateIsReplayedAndUnreadableStateWritesNothing(t *testing.T) {
	source := rig.Running(t)
	want, untouched := source.Machines(), source.Untouched()
	require.NoError(t, source.Migrate())
	var envelope struct{ State []byte }
	require.NoError(t, json.Unmarshal(workers.State(source.Worker()), &envelope))
	stream, err := gzip.NewReader(bytes.NewReader(envelope.State))
	require.NoError(t, err)
	plain, err := io.ReadAll(stream)
	require.NoError(t, err)

	r := source.Destination([]byte(`{"somethingElse":{}}`))
	_, err = run(r)
	require.ErrorIs(t, err, state.ErrUnreadable)
	assert.Empty(t, r.Writes())

	r.SetState(plain)
	require.NoError(t, r.Restore())
	assert.Equal(t, want, r.Machines())
	untouched()
}

func TestARetryResurrectsNoMachine(t *testing.T) {
	r := rig.Running(t).Moved()
	_, err := run(r)
	require.NoError(t, err)
	replaced := r.Objects().Machines[0]
	require.NoError(t, r.Client.Delete(t.Context(), replaced))
	r.StopMCM()
	r.Calls()

	result, err := run(r)
	require.NoError(t, err)
	assert.True(t, result.Resumed)
	assert.NotContains(t, r.Machines(), replaced.Name)
	assert.Equal(t, []string{"patch Deployment " + mcm.Name}, r.Writes(), "invariant 5: MCM is still started")
}

func TestAMarkerThatWasCopiedWithTheWorkerIsNotBelieved(t *testing.T) {
	r := rig.Running(t).Moved()
	untouched := r.Untouched()
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[lifecycle.ReplayAnnotation] = "done" })
	require.NoError(t, r.Restore())
	untouched()
}

func TestARollFinishesInTheDestination(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rig.Running(t)
		old := source.Cloud.VMs()
		heal := source.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		source.NewImage()
		require.ErrorIs(t, source.Reconcile(), delegate.ErrTimeout)
		untouched := source.Untouched()

		r := source.Moved()
		result, err := run(r)
		require.NoError(t, err)
		untouched()
		assert.Contains(t, result.Created, state.Object{Kind: "MachineClass", Name: old[0].Class})

		heal()
		require.NoError(t, r.Restore())
		assert.ElementsMatch(t, old, r.Cloud.Ledger().Deleted)
		assert.Len(t, r.Cloud.VMs(), 6)
		assert.Len(t, r.Objects().Classes, 2, "the stand-ins are cleaned up")
	})
}

func TestTemplateAnnotationsOfOthersDoNotRollOnArrival(t *testing.T) {
	source := rig.Running(t)
	rig.Edit(source, source.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) {
		d.Spec.Template.Annotations = map[string]string{"restartedAt": "yesterday"}
	})
	untouched := source.Untouched()
	require.NoError(t, source.Moved().Restore())
	untouched()
}

func TestMachinesOfADroppedDeploymentStopTheRestore(t *testing.T) {
	source := rig.Running(t)
	require.NoError(t, source.Migrate())
	saved := source.Saved()
	for _, d := range saved.MachineDeployments {
		carry.Take(d.MachineSets) // Gardener's actuator saves no class to drain a machine with.
	}
	encoded, err := state.Encode(saved)
	require.NoError(t, err)
	r := source.Destination(encoded)
	r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.Zones, p.Minimum = p.Zones[:1], 3 })
	const dropped = "shoot--test--demo-cpu-z2"
	doomed := r.Saved().MachineDeployments[dropped].Machines

	_, err = run(r)
	require.ErrorIs(t, err, restore.ErrUnwanted)
	assert.ErrorContains(t, err, doomed[0].Name)
	assert.ErrorContains(t, err, restore.AbandonAnnotation+"="+dropped)
	assert.Equal(t, mcm.Stopped, r.MCM())

	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[restore.AbandonAnnotation] = "another" })
	_, err = run(r)
	require.ErrorIs(t, err, restore.ErrUnwanted)

	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[restore.AbandonAnnotation] = "another, " + dropped })
	result, err := run(r)
	require.NoError(t, err)
	assert.Len(t, result.LeftOut, 3)
	assert.NotContains(t, r.Worker().Annotations, restore.AbandonAnnotation, "it serves one replay")
	assert.Len(t, r.Cloud.VMs(), 3)
}

func TestANamesakeCountsOnlyWithTheSameProviderID(t *testing.T) {
	r := rig.Running(t).Moved()
	namesake := r.Saved().Machines()[0]
	id := namesake.Spec.ProviderID
	namesake.Spec.ProviderID = "another"
	r.Create(namesake)
	result, err := run(r)
	require.ErrorIs(t, err, restore.ErrConflict)
	assert.ErrorContains(t, err, namesake.Name)
	assert.Empty(t, result.Created)

	rig.Edit(r, namesake, func(m *machinev1alpha1.Machine) { m.Spec.ProviderID = id })
	result, err = run(r)
	require.NoError(t, err)
	assert.Equal(t, []state.Object{{Kind: "Machine", Name: namesake.Name}}, result.Existing)
}

func TestAHealthyMachineThatIsTerminatingHereIsAConflict(t *testing.T) {
	r := rig.Running(t).Moved()
	namesake := r.Saved().Machines()[0]
	namesake.Finalizers = []string{machines.Finalizer}
	r.Create(namesake)
	require.NoError(t, r.Client.Delete(t.Context(), namesake))
	_, err := run(r)
	assert.ErrorIs(t, err, restore.ErrConflict)
}

func TestADeletionIsFinishedAndNoHealthyVMGoes(t *testing.T) {
	for _, vmIsGone := range []bool{false, true} {
		source := rig.Running(t)
		heal := source.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		doomed := source.Objects().Machines[2]
		require.NoError(t, source.Client.Delete(t.Context(), doomed))
		want := source.Machines()
		delete(want, doomed.Name)

		r := source.Moved()
		heal()
		if vmIsGone {
			require.NoError(t, r.Cloud.DeleteVM(doomed.Spec.ProviderID))
		}
		result, err := run(r)
		require.NoError(t, err)
		assert.Equal(t, []string{doomed.Name}, result.Deleting)
		assert.Equal(t, want, r.Machines())
		require.Len(t, r.Cloud.Ledger().Deleted, 1)
		assert.Equal(t, doomed.Name, r.Cloud.Ledger().Deleted[0].Machine)
	}
}

func TestAMachineThatIsSurplusOnArrivalIsDrained(t *testing.T) {
	source := rig.Running(t)
	source.StopMCM()
	rig.Edit(source, source.Objects().Sets[0], func(s *machinev1alpha1.MachineSet) { s.Spec.Replicas = 2 })
	r := source.Moved()
	r.FailStartOfMCM()
	_, err := run(r)
	require.ErrorIs(t, err, rig.ErrInjected)
	assert.Len(t, kube.Filter(r.Objects().Machines, machines.Held), 3, "those of the set that is over, before MCM starts")
}

func TestMissingStateIsEmptyOnlyOnProof(t *testing.T) {
	garden := func(shootStates ...client.Object) []restore.Option {
		c := actuatortest.NewSeed().Client()
		for _, shootState := range shootStates {
			shootState.SetNamespace("garden-test")
			shootState.SetName("worker")
			require.NoError(t, c.Create(t.Context(), shootState))
		}
		return []restore.Option{restore.WithGardenReader(c)}
	}
	for why, c := range map[string]struct {
		prepare func(*rig.Rig)
		opts    []restore.Option
		empty   bool
	}{
		"no proof":                {prepare: func(*rig.Rig) {}},
		"{} is no proof":          {prepare: func(r *rig.Rig) { r.SetState([]byte("{}")) }},
		"no Cluster":              {prepare: func(r *rig.Rig) { r.Cluster = nil }, opts: garden()},
		"not asleep yet":          {prepare: func(r *rig.Rig) { r.Hibernate(true, false) }},
		"Gardener 1.133":          {prepare: func(r *rig.Rig) { r.UnderGardenlet("v1.133.9") }},
		"no ShootState":           {prepare: func(*rig.Rig) {}, opts: garden()},
		"Gardener 1.134":          {prepare: func(r *rig.Rig) { r.UnderGardenlet("v1.134.0") }, empty: true},
		"the ShootState confirms": {prepare: func(*rig.Rig) {}, opts: garden(&gardencorev1beta1.ShootState{}), empty: true},
		"explicitly empty":        {prepare: func(r *rig.Rig) { r.SetState([]byte(`{"machineDeployments":{}}`)) }, empty: true},
	} {
		r := rig.New(t).Destination(nil)
		c.prepare(r)
		_, err := run(r, c.opts...)
		if c.empty {
			assert.NoError(t, err, why)
			continue
		}
		assert.ErrorIs(t, err, restore.ErrMissingState, why)
		assert.Empty(t, r.Writes(), why)
	}

	source := rig.Running(t)
	want := source.Machines()
	require.NoError(t, source.Migrate())
	r := source.Destination(nil)
	_, err := run(r, garden(scenario.ShootState(workers.State(source.Worker())))...)
	require.NoError(t, err)
	assert.Equal(t, want, r.Machines(), "the ShootState's machines are restored")
}
