package actuator_test

import (
	"errors"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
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
