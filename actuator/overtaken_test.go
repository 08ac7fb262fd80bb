package actuator_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestAnOvertakenReconcileWritesNothing(t *testing.T) {
	rig.Test(t, "to an old class after a request to migrate", func(t *testing.T) {
		r := rig.Running(t)
		old := r.Objects().Classes[0].DeepCopy()
		old.ObjectMeta, old.CredentialsSecretRef = r.Meta("old"), &corev1.SecretReference{Name: "other", Namespace: r.Key.Namespace}
		r.Create(old)
		whileClassesAreDeployed(r, 0, func() { r.Request("migrate") })
		assert.ErrorIs(t, r.Reconcile(), lifecycle.ErrOvertaken)
		assert.Empty(t, r.Writes())
	})
	rig.Test(t, "to the Machines that a newer hibernation has labelled", func(t *testing.T) {
		r := rig.Running(t)
		whileClassesAreDeployed(r, 0, func() {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/timestamp"] = "later" })
			require.NoError(t, machines.SkipDrain(t.Context(), r.Client, r.Objects().Machines))
		})
		assert.ErrorIs(t, r.Reconcile(), lifecycle.ErrOvertaken)
		assert.Empty(t, r.Writes())
	})
}

// stallBefore lets overtake run before the first call that matches, and reports whether there was one.
func stallBefore(r *rig.Rig, matches func(intercept.Call) bool, overtake func()) (stalled func() bool) {
	var done atomic.Bool
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if !done.Load() && matches(call) && !done.Swap(true) {
			overtake()
		}
		return do()
	}
	return done.Load
}

func TestAnOvertakenHibernationLeavesMCMRunning(t *testing.T) {
	// The hibernation stalls before each of its reads of these kinds after the last VM is gone.
	for _, kind := range []string{"MachineSet", "Deployment"} {
		for n, reached := int32(1), true; reached; n++ {
			synctest.Test(t, func(t *testing.T) {
				r := rig.Running(t)
				awake := &delegate.Cluster{CloudProfile: r.Cluster.CloudProfile, Seed: r.Cluster.Seed, Shoot: r.Cluster.Shoot.DeepCopy()}
				r.Hibernate(true, false)
				var reads atomic.Int32
				stalled := stallBefore(r, func(call intercept.Call) bool {
					return !call.Writes() && call.Kind == kind && len(r.Cloud.VMs()) == 0 && reads.Add(1) == n
				}, func() {
					r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/timestamp"] = "later" })
					require.NoError(t, actuator.New(r.Client, r.Factory).Reconcile(t.Context(), logr.Discard(), r.Worker(), awake))
				})
				err := r.Reconcile()
				reached = stalled()
				if reached {
					assert.Equal(t, mcm.Running, r.MCM(), "read %d of a %s: %v", n, kind, err)
				} else {
					assert.Greater(t, n, int32(1))
				}
			})
		}
	}
}

func TestAnOvertakenReconcileDoesNotDeleteAPoolThatIsBack(t *testing.T) {
	for name, back := range map[string]pool{"unchanged": rig.Pool("old", 2, 4, "a"), "larger": rig.Pool("old", 3, 4, "a")} {
		t.Run(name, func(t *testing.T) {
			rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
				r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
				stallBefore(r, func(call intercept.Call) bool { return call.Verb == "delete" && call.Kind == "MachineDeployment" }, func() {
					r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = append(w.Spec.Pools, back) })
					require.NoError(t, r.Reconcile())
				})
				assert.ErrorIs(t, r.Reconcile(), lifecycle.ErrOvertaken)
				assert.Empty(t, r.Cloud.Ledger().Deleted)
			}, rig.Pool("new", 2, 4, "a"), rig.Pool("old", 2, 4, "a"))
		})
	}
}

// undrained names the Machines that MCM would delete without a drain.
func undrained(r *rig.Rig) []string {
	return kube.Names(kube.Filter(r.Objects().Machines, machines.SkipsDrain))
}

func TestAnOvertakenHibernationTakesItsLabelsBack(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		r.Hibernate(true, false)
		stallBefore(r, func(call intercept.Call) bool { return call.Writes() && call.Kind == "Machine" }, func() {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/timestamp"] = "later" })
		})
		assert.ErrorIs(t, r.Reconcile(), lifecycle.ErrOvertaken)
		assert.Empty(t, undrained(r))
		assert.Empty(t, r.Cloud.Ledger().Deleted)
	})
}

func TestAnOvertakenReconcileKeepsTheInputsThatTheRollGuardHasRecorded(t *testing.T) {
	const inputs = "workerkit.github.io/inputs"
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		r.Options = []actuator.Option{actuator.WithRollGuard()}
		r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.Maximum++ })
		first := r.Objects().Deployments[0].Name
		var recorded map[string]string
		stalled := stallBefore(r, func(call intercept.Call) bool { return call.Writes() && call.Name == first }, func() {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/timestamp"] = "later" })
			require.NoError(t, actuator.New(r.Client, r.Factory, r.Options...).Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster))
			recorded = r.Objects().Deployments[0].Annotations
		})
		assert.ErrorIs(t, r.Reconcile(), lifecycle.ErrOvertaken)
		require.True(t, stalled())
		require.NotEmpty(t, recorded[inputs])
		assert.Equal(t, recorded[inputs], r.Objects().Deployments[0].Annotations[inputs])
	})
}

func TestARollThatWasAskedForPassesTheGuardAfterAnOvertakenReconcile(t *testing.T) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		require.NoError(t, reconcileAndObserve(r))
		r.Options = []actuator.Option{actuator.WithRollGuard()}
		r.NewImage()
		stallBefore(r, func(call intercept.Call) bool { return call.Verb == "list" && call.Kind == "MachineDeployment" }, func() {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/timestamp"] = "later" })
		})
		require.ErrorIs(t, reconcileAndObserve(r), lifecycle.ErrOvertaken)
		assert.NoError(t, r.Reconcile())
	})
}
