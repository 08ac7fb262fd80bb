package component_test

import (
	"context"
	"errors"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// outage is a journey whose home has died, with one VM more than its backup has.
type outage struct {
	*journey
	backup component.Backup
	// blind takes the lister away from the destination's provider.
	blind bool
	// around sees each call of Recover, of the extension and of the lister.
	around intercept.Around
}

func newOutage(j *journey) *outage {
	require.NoError(j.t, state.NewActuator(j.home.Client).Save(j.t.Context(), j.home.Worker(), j.Cluster))
	o := &outage{journey: j, backup: component.Backup{Worker: j.home.Worker()}}
	o.around = func(_ context.Context, _ intercept.Call, do func() error) error { return do() }
	j.home.Autoscale("cpu-z2", 2)
	j.home.StopMCM()
	j.ids, j.ledger = j.home.Machines(), j.Cloud.Ledger()
	return o
}

func inOutage(t *testing.T, test func(*testing.T, *outage)) {
	onJourney(t, func(t *testing.T, j *journey) { test(t, newOutage(j)) })
}

func (o *outage) recover(opts ...component.Option) (*component.RecoveryResult, error) {
	ctx, c := steps.WithLimit(o.t.Context(), 1), intercept.Client(o.away.Client, o.around)
	factory := provider.NewListingFactory(c, func(ctx context.Context, _ string) (listed map[string]string, err error) {
		err = o.around(ctx, intercept.Call{Verb: "list", Kind: "VM"}, func() (err error) {
			listed, err = o.Cloud.ListVMs(ctx)
			return err
		})
		return listed, err
	})
	if o.blind {
		factory = provider.NewFactory(c)
	}
	serve := whileMoveWaits(func() {
		// Recover finds an error in the Worker's status.
		_, _ = controller.NewReconciler(c, provider.Type, actuator.New(c, factory)).Reconcile(ctx, reconcile.Request{NamespacedName: o.away.Key()})
	})
	return component.Recover(wait.WithObserver(ctx, serve), o.backup, component.Location{Client: c, Namespace: o.away.Namespace},
		append(opts, component.WithFencedSource(), component.WithErrorTolerance(0))...)
}

func (o *outage) requireRecovered() {
	o.t.Helper()
	o.away.Settle()
	o.RequireUntouched(o.ledger)
	require.Equal(o.t, o.ids, o.away.Machines())
	require.NotContains(o.t, o.away.Worker().Annotations, workers.RequireListAnnotation)
}

var backups = map[string]func(*outage){
	"a Worker":                 func(*outage) {},
	"a Worker without a state": func(o *outage) { o.backup.Worker.Status = extensionsv1alpha1.WorkerStatus{} },
	"a ShootState": func(o *outage) {
		o.backup = component.Backup{Values: new(o.home.Values()), ShootState: scenario.ShootState(workers.State(o.backup.Worker))}
		o.UnderGardenlet()
		o.away.Supply()
	},
}

func TestRecoverCanBeCutAtEveryCall(t *testing.T) {
	for name, prepare := range backups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			step := 1
			if testing.Short() {
				step = 13
			}
			cuts := 0
			for at, reached := 0, true; reached; at += step {
				for _, lands := range []bool{false, true} {
					inOutage(t, func(_ *testing.T, o *outage) {
						prepare(o)
						reached = o.cutAndResume(at, lands)
					})
					cuts++
				}
			}
			t.Logf("%d cuts", cuts)
			assert.Greater(t, cuts*step, 100)
		})
	}
}

// cutAndResume fails every call from the given one on, which itself may still land.
func (o *outage) cutAndResume(at int, lands bool) (reached bool) {
	uncut, calls := o.around, make(chan int, 1)
	calls <- 0
	o.around = func(_ context.Context, _ intercept.Call, do func() error) error {
		n := <-calls
		calls <- n + 1
		switch {
		case n < at:
			return do()
		case n == at && lands:
			return errors.Join(do(), errMoveCut)
		default:
			return errMoveCut
		}
	}
	_, err := o.recover()
	reached = <-calls > at
	require.Equal(o.t, reached, err != nil, "cut at %d: %v", at, err)
	o.RequireUntouched(o.ledger)
	o.around = uncut
	_, err = o.recover()
	require.NoError(o.t, err, "cut at %d", at)
	o.requireRecovered()
	return reached
}

func TestRecoverReportsAndCanBeRepeated(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		checked, err := component.CheckRecover(t.Context(), o.backup, o.location(o.away))
		require.NoError(t, err)
		assert.Len(t, checked.Snapshot.Machines(), 3)
		assert.Empty(t, o.writes)

		for _, resumed := range []bool{false, true} {
			result, err := o.recover()
			require.NoError(t, err)
			assert.Equal(t, resumed, result.Resumed)
			assert.Len(t, result.Kept, 3)
			assert.Len(t, result.Adopted, 1)
			o.requireRecovered()
		}
	})
}

func TestARecoveredWorkerMovesOnAndIsNotRecoveredBehindItsMove(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		_, err := o.recover()
		require.NoError(t, err)
		third := o.In(scenario.SeedA)
		_, err = o.move(o.away, third)
		require.NoError(t, err)
		assert.NotContains(t, third.Worker().Annotations, lifecycle.RecoveryAnnotation)
		_, err = component.CheckRecover(t.Context(), o.backup, third.Location)
		assert.ErrorContains(t, err, "no part of this recovery")
		o.RequireUntouched(o.ledger)
	})
}

func TestRecoverNeedsAListerOrACompleteBackup(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		o.blind = true
		_, err := o.recover()
		require.ErrorContains(t, err, "its provider cannot list VMs")
		require.Empty(t, o.away.Objects().Summary())

		require.NoError(t, state.NewActuator(o.home.Client).Save(t.Context(), o.home.Worker(), o.Cluster))
		o.backup.Worker = o.home.Worker()
		_, err = o.recover(component.WithCompleteBackup())
		require.NoError(t, err)
		o.requireRecovered()
	})
}

func TestRecoverTakesACorrectedBackup(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		zones := &o.backup.Worker.Spec.Pools[0].Zones
		*zones, o.backup.Worker.Status.State = []string{"a"}, nil
		_, err := o.recover()
		require.ErrorContains(t, err, restore.AbandonVMsAnnotation)
		*zones = []string{"a", "b"}
		o.backup.Worker.Spec.Pools[0].Minimum = 2
		_, err = o.recover()
		require.NoError(t, err)
		o.requireRecovered()
	})
}

func TestRecoverRefusesBeforeItWrites(t *testing.T) {
	for want, spoil := range map[string]func(*outage){
		"a backup whose Worker or Values have a name": func(o *outage) { o.backup.Worker = nil },
		"no spec.type":         func(o *outage) { o.backup.Worker.Spec = extensionsv1alpha1.WorkerSpec{} },
		"take another":         func(o *outage) { o.backup.Worker.Status.State = &runtime.RawExtension{Raw: []byte(`{"state":"AAAA"}`)} },
		"taken during a move":  func(o *outage) { o.backup.Worker.Annotations[lifecycle.MoveAnnotation] = `{"to":"elsewhere"}` },
		"status.technicalID":   func(o *outage) { o.Cluster.Shoot.Status.TechnicalID = "shoot--other"; o.away.Supply() },
		"no part of this":      func(o *outage) { o.away.Request() },
		"asks for hibernation": func(o *outage) { o.SetHibernation(true); o.away.Supply() },
		"has no Cluster": func(o *outage) {
			o.remove(&extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: o.away.Namespace}})
		},
		"lacks the credentials": func(o *outage) {
			o.remove(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: o.away.Namespace, Name: "cloudprovider"}})
		},
	} {
		t.Run(want, func(t *testing.T) {
			inOutage(t, func(t *testing.T, o *outage) {
				spoil(o)
				_, err := component.Recover(t.Context(), o.backup, o.location(o.away), component.WithFencedSource())
				assert.ErrorIs(t, err, component.ErrRecoveryRefused)
				assert.ErrorContains(t, err, want)
				assert.Empty(t, o.writes)
			})
		})
	}
	inOutage(t, func(t *testing.T, o *outage) {
		_, err := component.Recover(t.Context(), o.backup, o.location(o.away))
		assert.ErrorContains(t, err, "revoke its credentials")
		o.backup.Worker.Status.State = nil
		_, err = component.Recover(t.Context(), o.backup, o.location(o.away), component.WithFencedSource(), component.WithCompleteBackup())
		assert.ErrorIs(t, err, restore.ErrMissingState)
		assert.Empty(t, o.writes)
	})
}

func (o *outage) remove(object client.Object) {
	require.NoError(o.t, o.away.Client.Delete(o.t.Context(), object))
}

func TestAMoveReplacesAVMThatTheCloudHasLost(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		o.home.StartMCM()
		lost := o.Cloud.VMs()[0]
		factory := provider.NewListingFactory(o.away.Client, func(ctx context.Context, _ string) (map[string]string, error) {
			require.NoError(t, o.Cloud.DeleteVM(lost.ID))
			return o.Cloud.ListVMs(ctx)
		})
		ctx := wait.WithObserver(t.Context(), whileMoveWaits(func() {
			o.serve(o.home)
			_, err := controller.NewReconciler(o.away.Client, provider.Type, actuator.New(o.away.Client, factory)).Reconcile(t.Context(), reconcile.Request{NamespacedName: o.away.Key()})
			require.NoError(t, err)
		}))
		result, err := component.Move(ctx, "worker", o.home.Location, o.away.Location)
		require.NoError(t, err)
		assert.Equal(t, []string{lost.Machine}, result.Retired)
		assert.Len(t, o.Cloud.Ledger().Since(o.ledger).Deleted, 1)
	})
}

func TestAWorkerCanBeDeletedInTheMiddleOfItsRecovery(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		uncut := o.around
		o.around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Verb == "create" && call.Kind == "MachineDeployment" {
				return errMoveCut
			}
			return do()
		}
		_, err := o.recover()
		require.Error(t, err)
		require.NoError(t, o.away.Component().Destroy(t.Context()))
		o.serve(o.away)
		require.Nil(t, o.find(o.away))

		o.around = uncut
		_, err = o.recover()
		require.NoError(t, err)
		o.requireRecovered()
	})
}
