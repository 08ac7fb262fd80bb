package actuator_test

import (
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestACacheThatStillHasLostMachineObjectsCostsNoVM(t *testing.T) {
	for name, operation := range map[string]rig.Operation{
		"SaveState": (*actuator.Actuator).SaveState, "Reconcile": (*actuator.Actuator).Reconcile, "Migrate": (*actuator.Actuator).Migrate,
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			require.NoError(t, r.SaveState())
			stale, want := staleActuator(r), r.Machines()
			r.StopMCM()
			for _, stage := range r.Objects().Stages() {
				for _, object := range stage {
					rig.Edit(r, object, func(o client.Object) { o.SetFinalizers(nil) })
					require.NoError(t, client.IgnoreNotFound(r.Client.Delete(t.Context(), object)))
				}
			}
			_ = operation(stale, t.Context(), logr.Discard(), r.Worker(), r.Cluster) // It may refuse.
			assert.Equal(t, want, rig.IDs(r.Saved().Machines()))
			assert.Empty(t, r.Cloud.Ledger().Deleted)
		})
	}
}
