package actuator_test

import (
	"errors"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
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
			loseMachineObjects(r)
			_ = operation(stale, t.Context(), logr.Discard(), r.Worker(), r.Cluster) // It may refuse.
			assert.Equal(t, want, rig.IDs(r.Saved().Machines()))
			assert.Empty(t, r.Cloud.Ledger().Deleted)
		})
	}
}

func TestARemovedPoolStaysIfOnlyTheCacheShowsTheOthersReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("new", 2, 4, "a"), rig.Pool("old", 2, 4, "a"))
		stale := staleActuator(r)
		r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("quota exceeded")})
		require.NoError(t, kube.Delete(t.Context(), r.Client, r.Objects().Machines[:2]))
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
		assert.ErrorContains(t, stale.Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster), "quota exceeded")
		assert.Len(t, r.Cloud.VMs(), 2)
	})
}

func TestARollAfterACancelledHibernationDrainsThoughTheCacheLacksTheLabels(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		stale := staleActuator(r)
		require.NoError(t, machines.SkipDrain(t.Context(), r.Client, r.Objects().Machines))
		r.NewImage()
		rolled := stallBefore(r, func(call intercept.Call) bool { return call.Writes() && call.Kind == "MachineDeployment" }, func() {
			assert.Empty(t, undrained(r))
		})
		_ = stale.Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster) // Its cache never shows the end of the roll.
		assert.True(t, rolled())
	})
}
