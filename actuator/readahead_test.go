package actuator_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestAReconcileWithNothingToDoAddsFourReadsToTheDelegates(t *testing.T) {
	r := rig.Running(t)
	a := staleActuator(r)
	require.NoError(t, a.Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster))
	var calls []string
	for _, call := range r.Calls() {
		if call.Kind != "Secret" {
			calls = append(calls, call.Verb+" "+call.Kind)
		}
	}
	assert.ElementsMatch(t, []string{"list Worker", "list MachineDeployment", "list MachineDeployment", "get Deployment", "list MachineClass", "list MachineClass", "patch Worker"}, calls)
}

func TestAReconcileWithNothingToDoPublishesOnlyForTheWorkerThatItRead(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*extensionsv1alpha1.Worker)
		want      error
	}{
		"a new label": {func(w *extensionsv1alpha1.Worker) { w.Labels = map[string]string{"a": "b"} }, nil},
		"a new spec":  {func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Maximum++ }, lifecycle.ErrOvertaken},
		"a migration": {func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/operation"] = "migrate" }, lifecycle.ErrOvertaken},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			before := r.Worker().Status.MachineDeploymentsLastUpdateTime
			whileClassesAreDeployed(r, 0, func() { r.EditWorker(c.meanwhile) })
			assert.ErrorIs(t, r.Reconcile(), c.want)
			assert.Equal(t, c.want != nil, before.Equal(r.Worker().Status.MachineDeploymentsLastUpdateTime))
		})
	}
}

type hooked struct {
	delegate.WorkerDelegate
	hook func()
}

func (h hooked) PreReconcileHook(context.Context) error {
	h.hook()
	return nil
}

func TestReconcileSeesWhatThePreReconcileHookChanged(t *testing.T) {
	for name, hook := range map[string]func(*rig.Rig){
		"it stops MCM": (*rig.Rig).StopMCM,
		"it edits a deployment": func(r *rig.Rig) {
			rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Spec.MinReadySeconds = 1 })
		},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			inner, want := r.Factory, r.Objects().Deployments[0].Spec
			r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
				d, err := inner.WorkerDelegate(ctx, worker, cluster)
				return hooked{d, func() {
					synctest.Wait() // A read that began too early has now ended.
					hook(r)
				}}, err
			})
			require.NoError(t, r.Reconcile())
			assert.Equal(t, mcm.Running, r.MCM())
			assert.Equal(t, want, r.Objects().Deployments[0].Spec)
		})
	}
}

// whileClassesAreDeployed delays the delegate's first list of secrets, and then calls change.
func whileClassesAreDeployed(r *rig.Rig, delay time.Duration, change func()) {
	var done atomic.Bool
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb == "list" && call.Kind == "Secret" && !done.Swap(true) {
			time.Sleep(delay)
			change()
		}
		return do()
	}
}

func TestReconcileRepairsWhatChangedDuringASlowDelegateCall(t *testing.T) {
	for name, change := range map[string]func(*rig.Rig){
		"MCM is stopped":              (*rig.Rig).StopMCM,
		"a deployment is scaled to 0": func(r *rig.Rig) { r.Autoscale(0) },
		"a deployment is deleted":     func(r *rig.Rig) { require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Objects().Deployments[0])) },
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			whileClassesAreDeployed(r, 2*time.Second, func() { change(r) })
			require.NoError(t, r.Reconcile())
			assert.Equal(t, mcm.Running, r.MCM())
			assert.Equal(t, []int32{3, 3}, r.Replicas())
		})
	}
}

// renamingFirst gives the first deployment another class, after it has called meanwhile.
type renamingFirst struct {
	delegate.WorkerDelegate
	meanwhile func()
}

func (d renamingFirst) GenerateMachineDeployments(ctx context.Context) (delegate.MachineDeployments, error) {
	d.meanwhile()
	all, err := d.WorkerDelegate.GenerateMachineDeployments(ctx)
	if err == nil {
		all[0].ClassName += "x"
	}
	return all, err
}

func TestTheGuardProtectsMachinesThatWereAddedWhileTheDelegateWorked(t *testing.T) {
	for name, whileGenerating := range map[string]bool{"on the deployments": true, "on the classes": false} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.New(t, rig.Pool("cpu", 0, 10, "a"), rig.Pool("system", 1, 1, "a"))
			r.Options = []actuator.Option{actuator.WithRollGuard()}
			require.NoError(t, r.Reconcile())
			inner, renamed := r.Factory, r.Objects().Classes[0].DeepCopy()
			renamed.ObjectMeta = r.Meta(renamed.Name + "x")
			r.Create(renamed)
			r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
				d, err := inner.WorkerDelegate(ctx, worker, cluster)
				return renamingFirst{d, func() {
					if whileGenerating {
						synctest.Wait()
						r.Autoscale(3)
					}
				}}, err
			})
			whileClassesAreDeployed(r, 0, func() { r.Autoscale(3) })
			assert.ErrorContains(t, r.Reconcile(), "pool cpu")
			assert.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
			assert.Empty(t, r.Cloud.Ledger().Deleted)
		})
	}
}
