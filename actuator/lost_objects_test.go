package actuator_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// loseMachineObjects removes them with their finalizers, so that the VMs stay.
func loseMachineObjects(r *rig.Rig) {
	r.StopMCM()
	for _, stage := range r.Objects().Stages() {
		for _, object := range stage {
			rig.Edit(r, object, func(o client.Object) { o.SetFinalizers(nil) })
			require.NoError(r.T, client.IgnoreNotFound(r.Client.Delete(r.T.Context(), object)))
		}
	}
}

func TestAWorkerThatHasLostItsMachineObjectsIsRefusedUntilItIsRestored(t *testing.T) {
	for name, lists := range map[string]bool{"from the cloud's list": true, "from a snapshot": false} {
		t.Run(name, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
				require.NoError(t, r.SaveState())
				snapshot, err := state.Capture(t.Context(), r.Client, r.Key.Namespace)
				require.NoError(t, err)
				saved, err := state.Encode(snapshot)
				require.NoError(t, err)
				want, before := r.Machines(), r.Cloud.Ledger()
				loseMachineObjects(r)
				r.StartMCM()
				assert.ErrorContains(t, r.Reconcile(), "restore")

				r.Request("restore")
				if lists {
					r.ListVMs()
				} else if r.Worker().Status.State == nil {
					require.ErrorIs(t, r.Restore(), restore.ErrMissingState)
					r.SetState(saved)
				}
				require.NoError(t, r.Restore())
				assert.Equal(t, want, r.Machines())
				assert.Equal(t, before, r.Cloud.Ledger())
			})
		})
	}
}

func TestAWorkerThatHasLostItsObjectsAndHasNoVMsIsRestoredWithAnEmptyState(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.SaveState())
		loseMachineObjects(r)
		for _, vm := range r.Cloud.VMs() {
			require.NoError(t, r.Cloud.DeleteVM(vm.ID))
		}
		const empty = `{"machineDeployments":{}}`
		require.ErrorContains(t, r.Reconcile(), empty)
		r.SetState([]byte(empty))
		r.Request("restore")
		require.NoError(t, r.Restore())
		assert.Len(t, r.Cloud.VMs(), 6)
	})
}
