package health_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/health"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

// pass moves the test's own clock on, and returns when all goroutines have come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func checked(t *testing.T) *rig.Rig {
	r := rig.Running(t, rig.Pool("cpu", 2, 4, "a"))
	mgr, err := r.Seed.NewManager()
	require.NoError(t, err)
	require.NoError(t, health.Add(mgr, provider.Type, "extension", health.WithManagersCache(), health.WithErrorClassifier(provider.ClassifyError)))
	scenario.Start(t, mgr)
	pass(time.Minute)
	return r
}

func condition(r *rig.Rig) gardencorev1beta1.Condition {
	r.T.Helper()
	all := r.Worker().Status.Conditions
	require.NotEmpty(r.T, all)
	require.Equal(r.T, gardencorev1beta1.ShootEveryNodeReady, all[0].Type)
	return all[0]
}

func editStatus(r *rig.Rig, change func(*machinev1alpha1.MachineDeploymentStatus)) {
	r.StopMCM()
	d := r.Objects().Deployments[0]
	change(&d.Status)
	require.NoError(r.T, r.Client.Status().Update(r.T.Context(), d))
}

func TestTheConditionNamesTheCause(t *testing.T) {
	const healthy, unhealthy = "True HealthCheckSuccessful", "False HealthCheckUnsuccessful"
	for name, c := range map[string]struct {
		cause            func(*rig.Rig)
		verdict, message string
		codes            []gardencorev1beta1.ErrorCode
	}{
		"nothing":       {cause: func(*rig.Rig) {}, verdict: healthy, message: "All MachineDeployments are healthy."},
		"a stopped MCM": {cause: (*rig.Rig).StopMCM, verdict: healthy, message: "machine-controller-manager is stopped"},
		"the cloud": {func(r *rig.Rig) {
			r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("quota exceeded")})
			r.Autoscale(3)
		}, unhealthy, "quota exceeded", []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}},
		"a pause": {cause: func(r *rig.Rig) {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[actuator.PauseRollsAnnotation] = "cpu" })
			require.NoError(r.T, r.Reconcile())
		}, verdict: unhealthy, message: "is paused by the annotation " + actuator.PauseRollsAnnotation},
		"a freeze": {cause: func(r *rig.Rig) {
			editStatus(r, func(s *machinev1alpha1.MachineDeploymentStatus) {
				s.Conditions = append(s.Conditions, machinev1alpha1.MachineDeploymentCondition{Type: machinev1alpha1.MachineDeploymentFrozen, Status: "True", Message: "overshooting"})
			})
		}, verdict: unhealthy, message: "is frozen, so its machines are not scaled: overshooting"},
		"a preserved machine": {cause: func(r *rig.Rig) {
			editStatus(r, func(s *machinev1alpha1.MachineDeploymentStatus) { s.PreservedFailedReplicas = 1 })
		}, verdict: healthy, message: "1 machine failed and preserved"},
		"a hibernation that has not begun": {cause: func(r *rig.Rig) {
			r.Hibernate(true, false)
			r.StoreCluster()
			r.StopMCM()
		}, verdict: healthy, message: "machine-controller-manager is stopped"},
		"hibernation": {cause: func(r *rig.Rig) {
			r.Hibernate(true, false)
			r.StoreCluster()
			require.NoError(r.T, r.Reconcile())
		}, verdict: healthy, message: "hibernated"},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := checked(t)
			c.cause(r)
			pass(6 * time.Second)
			got := condition(r)
			assert.Equal(t, c.verdict, string(got.Status)+" "+got.Reason)
			assert.Contains(t, got.Message, c.message)
			assert.Equal(t, c.codes, got.Codes)
		})
	}
}

func TestTheWorkerIsWrittenOnlyOnChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := checked(t)
		other := gardencorev1beta1.Condition{Type: "Other", Status: gardencorev1beta1.ConditionTrue}
		r.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) { s.Conditions = append(s.Conditions, other) })
		before := r.Worker()
		r.Autoscale(3)
		pass(time.Hour)
		assert.Equal(t, before.ResourceVersion, r.Worker().ResourceVersion)

		r.StopMCM()
		pass(time.Minute)
		after := condition(r)
		assert.Equal(t, before.Status.Conditions[0].LastTransitionTime, after.LastTransitionTime)
		assert.NotEqual(t, before.Status.Conditions[0].LastUpdateTime, after.LastUpdateTime)
		assert.Equal(t, other, r.Worker().Status.Conditions[1])
	})
}

func TestMCMHasTimeToSeeAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := checked(t)
		r.StopMCM()
		r.Autoscale(3)
		pass(10 * time.Second)
		assert.Equal(t, gardencorev1beta1.ConditionTrue, condition(r).Status)
		pass(10 * time.Second)
		assert.Equal(t, gardencorev1beta1.ConditionFalse, condition(r).Status)
		r.StartMCM()
		pass(10 * time.Second)
		assert.Equal(t, gardencorev1beta1.ConditionTrue, condition(r).Status)
	})
}

func TestOtherWorkersAndThoseThatLeaveAreNotChecked(t *testing.T) {
	for name, edit := range map[string]func(*extensionsv1alpha1.Worker){
		"another type":  func(w *extensionsv1alpha1.Worker) { w.Spec.Type = "other" },
		"another class": func(w *extensionsv1alpha1.Worker) { w.Spec.Class = new(extensionsv1alpha1.ExtensionClassSeed) },
		"migrating":     func(w *extensionsv1alpha1.Worker) { w.Annotations["gardener.cloud/operation"] = "migrate" },
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := checked(t)
			r.EditWorker(edit)
			before := condition(r)
			r.StopMCM()
			pass(time.Minute)
			assert.Equal(t, before, condition(r))
		})
	}
}

func TestTheHeartbeatIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := checked(t)
		pass(time.Hour)
		var lease coordinationv1.Lease
		require.NoError(t, r.Client.Get(t.Context(), client.ObjectKey{Namespace: "extension", Name: "gardener-extension-heartbeat"}, &lease))
		assert.LessOrEqual(t, time.Since(lease.Spec.RenewTime.Time), 30*time.Second)
		assert.Equal(t, "provider-sim", *lease.Spec.HolderIdentity)
	})
}
