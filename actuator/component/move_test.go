package component_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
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
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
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

	// writes are those of the last Move, which fail once cut says so.
	writes []string
	cut    func() bool
	// served runs when an extension has had its turn.
	served func(*scenario.Site)
}

var errMoveCut = errors.New("the connection is cut")

func onJourney(t *testing.T, test func(*testing.T, *journey)) {
	synctest.Test(t, func(t *testing.T) {
		j := &journey{t: t, served: func(*scenario.Site) {}}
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
			if j.cut != nil && j.cut() {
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

// A stage is what the two Workers show when a move has come that far.
type stage func(from, to *extensionsv1alpha1.Worker) bool

var (
	migrated = stage(func(from, _ *extensionsv1alpha1.Worker) bool { return workers.Migrated(from) })
	restored = stage(func(_, to *extensionsv1alpha1.Worker) bool { return to != nil && workers.Finished(to, "Restore") })

	moveStages = map[string]stage{
		"claimed":        func(from, _ *extensionsv1alpha1.Worker) bool { return from.Annotations[lifecycle.MoveAnnotation] != "" },
		"migrated":       migrated,
		"Worker created": func(_, to *extensionsv1alpha1.Worker) bool { return to != nil },
		"granted": func(from, _ *extensionsv1alpha1.Worker) bool {
			return strings.Contains(from.Annotations[lifecycle.MoveAnnotation], "grant")
		},
		"state handed over": func(_, to *extensionsv1alpha1.Worker) bool { return to != nil && workers.HasState(to) },
		"taken": func(_, to *extensionsv1alpha1.Worker) bool {
			return to != nil && !strings.Contains(to.Annotations[lifecycle.MoveAnnotation], "standby")
		},
		"restored": restored,
		"deletion confirmed": func(from, _ *extensionsv1alpha1.Worker) bool {
			return from.Annotations[v1beta1constants.ConfirmationDeletion] != ""
		},
		"source deleted": func(from, _ *extensionsv1alpha1.Worker) bool { return from == nil },
	}
)

// begun is the stage after the first write of a move.
func (j *journey) begun(_, _ *extensionsv1alpha1.Worker) bool { return len(j.writes) > 0 }

func (j *journey) moveUntil(reached stage, from, to *scenario.Site) {
	j.cut = func() bool { return reached(j.find(from), j.find(to)) }
	_, err := j.move(from, to)
	require.ErrorIs(j.t, err, errMoveCut)
	require.ErrorContains(j.t, err, "run the move again to resume")
	j.cut = nil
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
		j.moveUntil(j.begun, j.away, j.home)
		j.requireMoved(j.home, j.away)
	})
}

func TestMoveKeepsTheNewerStateWhenItGoesOn(t *testing.T) {
	onJourney(t, func(_ *testing.T, j *journey) {
		j.moveUntil(restored, j.home, j.away)
		j.away.Autoscale("cpu-z2", 3)
		j.ids, j.ledger = j.away.Machines(), j.Cloud.Ledger()
		j.moveUntil(migrated, j.away, j.home)
		j.moveUntil(j.begun, j.home, j.away)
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
		"no Machine and no reason": func(j *journey, machine *machinev1alpha1.Machine) {
			require.NoError(j.t, j.away.Client.Delete(j.t.Context(), machine))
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
				assert.True(t, lifecycle.Glance(j.home.Worker()).HasSealedSnapshot())
			})
		})
	}
}

func TestASourceThatHasHandedOverCannotBeRestored(t *testing.T) {
	onJourney(t, func(t *testing.T, j *journey) {
		j.moveUntil(restored, j.home, j.away)
		require.NoError(t, j.home.Component().Restore(t.Context(), nil))
		r := controller.NewReconciler(j.home.Client, provider.Type, actuator.New(j.home.Client, provider.NewFactory(j.home.Client)))
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: j.home.Key()})
		require.ErrorIs(t, err, state.ErrSealed)
		assert.Equal(t, mcm.Stopped, j.home.MCM())
		j.requireMoved(j.home, j.away)
	})
}
