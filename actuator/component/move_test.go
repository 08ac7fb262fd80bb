package component_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/intercept"
	"github.com/workerkit/workerkit/internal/scenario"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

// journey is a Shoot with three machines in the seed home, and a place in the
// seed away. The extensions work while Move waits.
type journey struct {
	*scenario.Shoot
	t          *testing.T
	home, away *scenario.Site
	// ids and ledger are from before any move.
	ids    map[string]string
	ledger actuatortest.Ledger

	// writes are those of the last Move, which may make only allowed of them.
	writes  []string
	allowed int
	// served runs when an extension has had its turn.
	served func(*scenario.Site)
}

var errMoveCut = errors.New("the connection is cut")

func onJourney(t *testing.T, test func(*testing.T, *journey)) {
	synctest.Test(t, func(t *testing.T) {
		j := &journey{t: t, allowed: -1, served: func(*scenario.Site) {}}
		j.Shoot = scenario.NewShoot(t, j, scenario.Pool("cpu", 3, 6, "a", "b"))
		j.home, j.away = j.In(scenario.SeedA), j.In(scenario.SeedB)
		j.home.Request()
		j.serve(j.home)
		j.ids, j.ledger = j.home.Machines(), j.Cloud.Ledger()
		require.Len(t, j.ids, 3)
		test(t, j)
	})
}

// Host gives each site a seed of its own.
func (*journey) Host(t *testing.T, _ scenario.Seed, namespace string, cloud *actuatortest.Cloud) client.Client {
	seed := actuatortest.NewSeed()
	require.NoError(t, seed.Host(t.Context(), namespace, cloud))
	return seed.Client()
}

func (*journey) Eventually(t *testing.T, check func() error) { require.NoError(t, check()) }

func (j *journey) find(s *scenario.Site) *extensionsv1alpha1.Worker {
	worker, err := workers.Find(j.t.Context(), s.Client, s.Key())
	require.NoError(j.t, err)
	return worker
}

func (j *journey) serve(s *scenario.Site) {
	if worker := j.find(s); worker != nil && workers.Request(worker) != "" {
		r := controller.NewReconciler(s.Client, provider.Type, actuator.New(s.Client, provider.NewFactory(s.Client)))
		_, err := r.Reconcile(j.t.Context(), reconcile.Request{NamespacedName: s.Key()})
		require.NoError(j.t, err)
		j.served(s)
	}
}

type whileMoveWaits func()

func (f whileMoveWaits) Waiting(wait.Status)         { f() }
func (whileMoveWaits) Working(context.Context) error { return nil }

func (j *journey) location(s *scenario.Site) component.Location {
	return component.Location{Namespace: s.Namespace, Client: intercept.Client(s.Client, func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Writes() {
			if len(j.writes) == j.allowed {
				return errMoveCut
			}
			j.writes = append(j.writes, call.String())
		}
		return do()
	})}
}

func (j *journey) move(from, to *scenario.Site, opts ...component.Option) (*component.MoveResult, error) {
	j.writes = nil
	ctx := wait.WithObserver(j.t.Context(), whileMoveWaits(func() { j.serve(from); j.serve(to) }))
	return component.Move(ctx, "worker", j.location(from), j.location(to), opts...)
}

// The writes of a whole move, each named after the stage that it completes.
const (
	migrated = iota + 1
	workerCreated
	stateHandedOver
	restored
	deletionConfirmed
	sourceDeleted
)

var moveStages = map[string]int{
	"migrated": migrated, "Worker created": workerCreated, "state handed over": stateHandedOver,
	"restored": restored, "deletion confirmed": deletionConfirmed, "source deleted": sourceDeleted,
}

func (j *journey) moveUntil(stage int, from, to *scenario.Site) {
	j.allowed = stage
	_, err := j.move(from, to)
	require.ErrorIs(j.t, err, errMoveCut)
	require.ErrorContains(j.t, err, "run the move again to resume")
	j.allowed = -1
}

func (j *journey) requireMoved(from, to *scenario.Site) *component.MoveResult {
	j.t.Helper()
	result, err := j.move(from, to)
	require.NoError(j.t, err)
	to.Settle()
	j.RequireUntouched(j.ledger)
	require.Equal(j.t, j.ids, to.Machines())
	require.Nil(j.t, j.find(from))
	require.Empty(j.t, from.Objects().Summary())
	return result
}

func (j *journey) edit(s *scenario.Site, change func(*extensionsv1alpha1.Worker)) {
	worker := s.Worker()
	change(worker)
	require.NoError(j.t, s.Client.Update(j.t.Context(), worker))
}

func atEachMoveStage(t *testing.T, test func(*testing.T, *journey)) {
	for name, stage := range moveStages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onJourney(t, func(t *testing.T, j *journey) {
				j.moveUntil(stage, j.home, j.away)
				test(t, j)
			})
		})
	}
}

func TestCheckMoveWritesNothing(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		result, err := component.CheckMove(t.Context(), "worker", j.location(j.home), j.location(j.away))
		require.NoError(t, err)
		assert.Len(t, result.Snapshot.Machines(), 3)
		assert.False(t, result.Resumed)
		assert.Empty(t, j.writes)
	})
}

func TestMoveReportsItsStepsAndItsResult(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		var steps []string
		result, err := j.move(j.home, j.away, component.WithProgress(func(line string) { steps = append(steps, strings.Fields(line)[0]) }))
		require.NoError(t, err)
		assert.Equal(t, []string{"Checking", "Migrating", "Handing", "Restoring", "Verified", "Deleting"}, steps)
		assert.Equal(t, slices.Sorted(maps.Keys(j.ids)), result.Kept)
		assert.Empty(t, result.Retired)
		assert.False(t, result.Resumed)
		assert.True(t, result.Snapshot.Sealed)
	})
}

func TestMoveThatIsCompleteWritesNothing(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.requireMoved(j.home, j.away)
		assert.Nil(t, j.requireMoved(j.home, j.away).Snapshot)
		assert.Empty(t, j.writes)
	})
}

func TestMoveToAnotherNamespace(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.edit(j.home, func(w *extensionsv1alpha1.Worker) { w.Spec.SecretRef.Namespace = w.Namespace })
		other := j.InNamespace(scenario.SeedB, "elsewhere")
		j.requireMoved(j.home, other)
		assert.Equal(t, "elsewhere", other.Worker().Spec.SecretRef.Namespace)
	})
}

func TestMoveResumesFromEveryStage(t *testing.T) {
	atEachMoveStage(t, func(t *testing.T, j *journey) { assert.True(t, j.requireMoved(j.home, j.away).Resumed) })
}

func TestMoveGoesBackFromEveryStage(t *testing.T) {
	atEachMoveStage(t, func(_ *testing.T, j *journey) { j.requireMoved(j.away, j.home) })
}

func TestMoveGoesOnAfterTheWayBackHasBegun(t *testing.T) {
	atEachMoveStage(t, func(_ *testing.T, j *journey) {
		j.moveUntil(1, j.away, j.home)
		j.requireMoved(j.home, j.away)
	})
}

func TestMoveKeepsTheNewerStateWhenItGoesOn(t *testing.T) {
	onJourney(t, func(_ *testing.T, j *journey) {
		j.moveUntil(restored, j.home, j.away)
		j.away.Autoscale("cpu-z2", 3)
		j.ids, j.ledger = j.away.Machines(), j.Cloud.Ledger()
		j.moveUntil(migrated, j.away, j.home)
		j.moveUntil(1, j.home, j.away)
		j.requireMoved(j.home, j.away)
	})
}

func TestMoveToAThirdSeedIsRefusedUntilTheFirstIsFinished(t *testing.T) {
	atEachMoveStage(t, func(t *testing.T, j *journey) {
		third := j.In(scenario.SeedB)
		for _, from := range []*scenario.Site{j.home, j.away} {
			_, err := j.move(from, third)
			require.ErrorIs(t, err, component.ErrMoveRefused)
			assert.Empty(t, j.writes)
		}
		j.requireMoved(j.home, j.away)
		j.requireMoved(j.away, third)
	})
}

func TestMoveKeepsTheSourceIfVerificationFails(t *testing.T) {
	for name, damage := range map[string]func(*journey, *machinev1alpha1.Machine){
		"another VM": func(j *journey, machine *machinev1alpha1.Machine) {
			machine.Spec.ProviderID = "sim:///other"
			require.NoError(j.t, j.away.Client.Update(j.t.Context(), machine))
		},
		"no Machine and no marker": func(j *journey, machine *machinev1alpha1.Machine) {
			require.NoError(j.t, j.away.Client.Delete(j.t.Context(), machine))
			j.edit(j.away, func(w *extensionsv1alpha1.Worker) { delete(w.Annotations, seal.Annotation) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onJourney(t, func(t *testing.T, j *journey) {
				var machine *machinev1alpha1.Machine
				j.served = func(s *scenario.Site) {
					if s == j.away {
						s.StopMCM()
						machine = s.Objects().Machines[0]
						damage(j, machine)
					}
				}
				_, err := j.move(j.home, j.away)
				require.ErrorContains(t, err, "the destination lacks the Machines "+machine.Name)
				assert.True(t, seal.Sealed(j.home.Worker()))
			})
		})
	}
}

func TestMoveKeepsASourceThatIsInUseAgain(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		_, err := j.move(j.home, j.away, component.WithProgress(func(line string) {
			if strings.HasPrefix(line, "Deleting") {
				j.home.Request()
			}
		}))
		require.ErrorContains(t, err, "is in use again")
		assert.Nil(t, j.home.Worker().DeletionTimestamp)
	})
}
