package component_test

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
)

// leaveBehind undoes a move from a stage, but stops before the Worker in away is removed.
func (j *journey) leaveBehind(stage string) {
	j.moveUntil(moveStages[stage], j.home, j.away)
	j.moveUntil(restored, j.away, j.home)
}

func TestAWorkerThatWasLeftBehindGetsTheCurrentSpec(t *testing.T) {
	for _, stage := range []string{"Worker created", "granted", "state handed over", "taken"} {
		for direction, finish := range map[string]func(*journey){
			"on": func(j *journey) { j.requireMoved(j.home, j.away) },
			"back after the grant": func(j *journey) {
				j.moveUntil(moveStages["granted"], j.home, j.away)
				j.requireMoved(j.away, j.home)
			},
		} {
			t.Run(stage+"/"+direction, func(t *testing.T) {
				t.Parallel()
				onJourney(t, func(t *testing.T, j *journey) {
					j.leaveBehind(stage)
					j.Pools = append(j.Pools, scenario.Pool("gpu", 2, 2, "a"))
					j.home.Request()
					j.serve(j.home)
					j.away.Supply()
					j.ids, j.ledger = j.home.Machines(), j.Cloud.Ledger()
					require.Len(t, j.ids, 5)
					finish(j)
				})
			})
		}
	}
}

func TestAWorkerThatWasLeftBehindHasTheCurrentSpecBeforeTheGrant(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.leaveBehind("taken")
		j.Pools[0].Maximum = 8
		j.home.Request()
		j.serve(j.home)
		j.moveUntil(moveStages["granted"], j.home, j.away)
		assert.Equal(t, j.home.Worker().Spec, j.away.Worker().Spec)
	})
}

func TestAWorkerThatWasLeftBehindDoesNotRepeatWhatWasGivenUp(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.edit(j.home, func(w *extensionsv1alpha1.Worker) { w.Annotations[workers.AbandonVMsAnnotation] = "*" })
		j.leaveBehind("Worker created")
		require.NotContains(t, j.home.Worker().Annotations, workers.AbandonVMsAnnotation)
		require.Contains(t, j.away.Worker().Annotations, workers.AbandonVMsAnnotation)
		j.moveUntil(moveStages["taken"], j.home, j.away)
		assert.NotContains(t, j.away.Worker().Annotations, workers.AbandonVMsAnnotation)
	})
}

func TestUnreadableStateThatWasLeftBehindIsRefusedBeforeAnyWrite(t *testing.T) {
	for _, stage := range []string{"state handed over", "taken"} {
		onJourney(t, func(t *testing.T, j *journey) {
			setState := func(saved *runtime.RawExtension) {
				worker := j.away.Worker()
				worker.Status.State = saved
				require.NoError(t, j.away.Client.Status().Update(t.Context(), worker))
			}
			j.leaveBehind(stage)
			setState(&runtime.RawExtension{Raw: []byte(`{"state":"AAAA"}`)})

			_, err := j.move(j.home, j.away)
			require.ErrorIs(t, err, component.ErrMoveRefused, stage)
			require.ErrorContains(t, err, "remove that state")
			assert.Empty(t, j.writes)

			setState(nil)
			j.requireMoved(j.home, j.away)
		})
	}
}
