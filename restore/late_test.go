package restore_test

import (
	"fmt"
	"slices"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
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
func createLate(r *rig.Rig, objects ...[]client.Object) {
	for _, object := range slices.Concat(objects...) {
		object.SetResourceVersion("")
		object.SetUID("")
		object.SetDeletionTimestamp(nil)
		r.Create(object)
	}
}

// movedByAnyOwner stops MCM itself, as a gardenlet would.
func movedByAnyOwner(source *rig.Rig) *rig.Rig {
	source.StopMCM()
	return source.Destination(captured(source))
}

func TestLateObjectsOfASmallerPoolDeleteNoVM(t *testing.T) {
	for name, late := range map[string]func(*machines.Objects) []client.Object{
		"deployments": func(o *machines.Objects) []client.Object { return kube.Objects(o.Deployments) },
		"sets": func(o *machines.Objects) []client.Object {
			return slices.Concat(kube.Objects(o.Machines), kube.Objects(o.Sets))
		},
	} {
		for _, lists := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/lists=%t", name, lists), func(t *testing.T) {
				rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
					earlier := replayedObjects(source)
					source.Autoscale(4)
					want, r := source.Machines(), movedByAnyOwner(source)
					if lists {
						r.ListVMs()
					}
					createLate(r, late(earlier))
					untouched := r.Untouched()
					require.NoError(t, r.Restore())
					untouched()
					assert.Equal(t, want, r.Machines())
				}, rig.Pool("cpu", 2, 5, "a"))
			})
		}
	}
}

func TestLateObjectsOfALargerPoolTouchNoVMIfTheProviderLists(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		source.Autoscale(4)
		earlier := replayedObjects(source)
		source.Autoscale(2)
		want, r := source.Machines(), movedByAnyOwner(source).ListVMs()
		createLate(r, kube.Objects(earlier.Machines), kube.Objects(earlier.Sets))
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
		assert.Equal(t, want, r.Machines())
	}, rig.Pool("cpu", 2, 5, "a"))
}

func TestLateMachinesOfADrainedPoolAreRemoved(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, source *rig.Rig) {
		heal := source.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		source.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
		require.Error(t, source.Reconcile())
		earlier := replayedObjects(source)
		heal()
		require.NoError(t, source.Reconcile())
		want, r := source.Machines(), movedByAnyOwner(source)
		require.Greater(t, len(earlier.Machines), len(want))
		createLate(r, kube.Objects(earlier.Machines))
		untouched := r.Untouched()
		require.NoError(t, r.Restore())
		untouched()
		assert.Equal(t, want, r.Machines())
	}, rig.Pool("cpu", 2, 2, "a"), rig.Pool("gpu", 2, 2, "a"))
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
