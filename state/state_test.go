package state_test

import (
	"context"
	"errors"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

func capture(r *rig.Rig) *state.Snapshot {
	snapshot, err := state.Capture(r.T.Context(), r.Client, r.Key.Namespace)
	require.NoError(r.T, err)
	return snapshot
}

func TestCaptureKeepsOnlyWhatHoldsInAnotherCluster(t *testing.T) {
	r := rig.Running(t)
	live, snapshot := r.Objects().Machines[0], capture(r)
	require.Len(t, snapshot.MachineDeployments, 2)
	assert.Equal(t, r.Machines(), rig.IDs(snapshot.Machines()))
	assert.Equal(t, &machinev1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: live.Name, Namespace: live.Namespace, Labels: live.Labels}, Spec: live.Spec,
	}, snapshot.Machines()[0])
}

func TestAnOwnerlessMachineUnderTwoSetsAppearsOnce(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
	r.StopMCM()
	live := r.Objects()
	name := map[string]string{"name": live.Deployments[0].Name}
	second := &machinev1alpha1.MachineSet{ObjectMeta: r.Meta("second")}
	second.Labels = name
	r.Create(second)
	rig.Edit(r, live.Machines[0], func(m *machinev1alpha1.Machine) { m.OwnerReferences = nil })

	saved := capture(r).MachineDeployments[live.Deployments[0].Name]
	assert.Len(t, saved.MachineSets, 2)
	assert.Len(t, saved.Machines, 1)
}

func TestCaptureReportsWhatItLeavesOut(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 2, "a"))
	r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("no capacity")})
	r.Autoscale(2)
	r.Create(&machinev1alpha1.Machine{ObjectMeta: r.Meta("stray"), Spec: machinev1alpha1.MachineSpec{ProviderID: "id"}})

	snapshot := capture(r)
	assert.Len(t, snapshot.Machines(), 1)
	assert.Equal(t, []state.Omission{
		{Machine: r.Objects().Machines[1].Name, Reason: "it has neither a provider ID nor a node"},
		{Machine: "stray", ProviderID: "id", Reason: "it belongs to no MachineDeployment"},
	}, snapshot.LeftOut)
}

func TestAnUnchangedStateCausesNoWrite(t *testing.T) {
	r := rig.Running(t)
	require.NoError(t, r.SaveState())
	assert.Equal(t, []string{"patch Worker worker status"}, r.Writes())
	assert.Equal(t, r.Machines(), rig.IDs(r.Saved().Machines()))
	require.NoError(t, r.SaveState())
	assert.Empty(t, r.Writes())
}

func TestNoStateIsWrittenDuringAMoveOrADeletion(t *testing.T) {
	last := func(operation gardencorev1beta1.LastOperationType, outcome gardencorev1beta1.LastOperationState) func(*rig.Rig) {
		return func(r *rig.Rig) { r.SetLastOperation(operation, outcome) }
	}
	for name, enter := range map[string]func(*rig.Rig){
		"migrate":            func(r *rig.Rig) { r.Request("migrate") },
		"unfinished Migrate": last("Migrate", "Processing"),
		"succeeded Migrate":  last("Migrate", "Succeeded"),
		"sealed":             func(r *rig.Rig) { r.SetState(encode(t, &state.Snapshot{Sealed: true})) },
		"under a gardenlet":  func(r *rig.Rig) { r.UnderGardenlet("v1.155.2") },
		"deletion": func(r *rig.Rig) {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{"a/b"} })
			require.NoError(t, r.Client.Delete(t.Context(), r.Worker()))
		},
	} {
		r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
		stale := r.Worker()
		enter(r)
		require.NoError(t, state.NewActuator(r.SDK()).Save(t.Context(), stale, r.Cluster), name)
		assert.Empty(t, r.Writes(), name)
	}
}

func TestNoStateIsWrittenWhileARestoreIsDue(t *testing.T) {
	for name, enter := range map[string]func(*rig.Rig){
		"wait-for-state":     func(r *rig.Rig) { r.Request("wait-for-state") },
		"restore":            func(r *rig.Rig) { r.Request("restore") },
		"unfinished Restore": func(r *rig.Rig) { r.SetLastOperation("Restore", "Error") },
	} {
		handedOver := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
		handedOver.SetState(encode(t, rig.Fleet(1, 1)))
		for _, r := range []*rig.Rig{rig.New(t), handedOver} {
			stale := r.Worker()
			enter(r)
			require.NoError(t, state.NewActuator(r.SDK()).Save(t.Context(), stale, r.Cluster), name)
			assert.Empty(t, r.Writes(), name)
		}

		// Until another snapshot arrives, the machines that run here are all that there is.
		r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
		enter(r)
		require.NoError(t, r.SaveState(), name)
		assert.Equal(t, r.Machines(), rig.IDs(r.Saved().Machines()), name)
	}
}

func TestAStateWriteLosesToASealThatOvertakesIt(t *testing.T) {
	r := rig.Running(t)
	sealed := encode(t, &state.Snapshot{Sealed: true})
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Writes() {
			r.SetState(sealed)
		}
		return do()
	}
	require.NoError(t, r.SaveState())
	assert.Equal(t, sealed, workers.State(r.Worker()))
}

func TestOwnerFollowsTheClusterUnlessPinned(t *testing.T) {
	bySeed := &delegate.Cluster{Seed: &gardencorev1beta1.Seed{Status: gardencorev1beta1.SeedStatus{Gardener: &gardencorev1beta1.Gardener{Version: "v1"}}}}
	byShoot := &delegate.Cluster{Shoot: &gardencorev1beta1.Shoot{Status: gardencorev1beta1.ShootStatus{Gardener: gardencorev1beta1.Gardener{Version: "v1"}}}}
	assert.Equal(t, state.OwnerGardenlet, state.OwnerAuto.Resolve(bySeed))
	assert.Equal(t, state.OwnerGardenlet, state.OwnerAuto.Resolve(byShoot))
	assert.Equal(t, state.OwnerExtension, state.OwnerAuto.Resolve(&delegate.Cluster{}))
	assert.Equal(t, state.OwnerExtension, state.OwnerExtension.Resolve(bySeed))
	assert.Equal(t, state.OwnerGardenlet, state.OwnerGardenlet.Resolve(nil))
}

func TestFromShootStatePrefersTheNewerEntry(t *testing.T) {
	live, periodic, sealed := wrapText(t, plainNew), encode(t, rig.Fleet(1, 1)), encode(t, &state.Snapshot{Sealed: true})
	with := func(gardener, own []byte) []byte {
		shootState := scenario.ShootState(gardener)
		shootState.Spec.Extensions = []gardencorev1beta1.ExtensionResourceState{
			{Kind: "Worker", Name: new("other"), State: &runtime.RawExtension{Raw: []byte("not this")}},
			{Kind: "Worker", Name: new("worker"), State: &runtime.RawExtension{Raw: own}},
		}
		return state.FromShootState(shootState, "worker")
	}
	assert.Equal(t, live, with(live, periodic))
	assert.Equal(t, sealed, with(live, sealed))
	assert.Equal(t, periodic, with(nil, periodic))
	assert.Nil(t, state.FromShootState(nil, "worker"))
}

func TestDiff(t *testing.T) {
	before, after := rig.Fleet(1, 3), rig.Fleet(1, 3)
	const deployment = "shoot--test--demo-pool-000-z1"
	saved, names := after.MachineDeployments[deployment], kube.Names(before.Machines())
	saved.Replicas = 4
	saved.MachineSets[0].Spec.MinReadySeconds++
	saved.Machines[0].Spec.ProviderID = "other"
	saved.Machines[0].Namespace = "elsewhere"
	saved.Machines[1].Spec.NodeTemplateSpec.Spec.Taints = nil
	saved.Machines[1].Labels["new"] = ""
	saved.Machines[2].Name = "z"

	var lines []string
	for _, difference := range state.Diff(before, after) {
		lines = append(lines, difference.String())
	}
	assert.Equal(t, []string{
		"MachineDeployment " + deployment + ": replicas 3 -> 4",
		"MachineSet " + saved.MachineSets[0].Name + ": spec changed",
		"Machine " + names[0] + ": provider ID " + before.Machines()[0].Spec.ProviderID + " -> other",
		"Machine " + names[1] + `: label new (none) -> ""`,
		"Machine " + names[1] + ": spec changed",
		"Machine " + names[2] + ": removed",
		"Machine z: added",
	}, lines)
	assert.Len(t, state.Diff(nil, before), 5)
}
