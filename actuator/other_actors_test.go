package actuator_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const meltdown = "dependency-watchdog.gardener.cloud/meltdown-protection-active"

func stopByWatchdog(r *rig.Rig) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: r.Meta(mcm.Name)}
	r.StopMCM()
	rig.Edit(r, deployment, func(d *appsv1.Deployment) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, meltdown, "") })
	return deployment
}

func TestAnMCMThatTheWatchdogStoppedStaysStopped(t *testing.T) {
	for _, version := range []string{"", "v1.155.2"} {
		rig.Test(t, "Gardener "+version, func(t *testing.T) {
			r := rig.Running(t)
			r.UnderGardenlet(version)
			deployment := stopByWatchdog(r)
			r.EditPool(func(p *pool) { p.Minimum, p.Maximum = 8, 20 })
			assert.ErrorContains(t, r.Reconcile(), "dependency-watchdog has stopped machine-controller-manager")
			assert.Equal(t, mcm.Stopped, r.MCM())
			assert.Equal(t, int32(10), r.Worker().Status.MachineDeployments[0].Maximum, "the autoscaler still learns its bounds")

			rig.Edit(r, deployment, func(d *appsv1.Deployment) { delete(d.Annotations, meltdown) })
			if version != "" {
				r.StartMCM()
			}
			require.NoError(t, r.Reconcile())
			assert.Len(t, r.Cloud.VMs(), 8)
		})
	}
}

func TestTheWatchdogDoesNotHoldUpTheDeletionOfAllVMs(t *testing.T) {
	for name, run := range map[string]func(*rig.Rig) error{
		"Delete":      (*rig.Rig).Delete,
		"hibernation": func(r *rig.Rig) error { r.Hibernate(true, false); return r.Reconcile() },
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			stopByWatchdog(r)
			require.NoError(t, run(r))
			assert.Empty(t, r.Cloud.VMs())
		})
	}
}

// deafMCM shows the SDK a running MCM, while the simulated one is stopped.
type deafMCM struct{ client.Client }

func (c deafMCM) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	err := c.Client.Get(ctx, key, object, opts...)
	if deployment, ok := object.(*appsv1.Deployment); ok {
		deployment.Spec.Replicas = new(int32(1))
	}
	return err
}

func createMCMPod(r *rig.Rig) {
	pod := &corev1.Pod{ObjectMeta: r.Meta("deaf")}
	pod.Labels = map[string]string{"role": mcm.Name}
	r.Create(pod)
}

func TestOnlyAnMCMThatIgnoresAChangeForTwoMinutesIsRestarted(t *testing.T) {
	for name, c := range map[string]struct {
		retries         int
		paused, stopped bool
		restarts        int
	}{
		"a change that is a minute old": {retries: 1},
		"one that is three minutes old": {retries: 3, restarts: 1},
		"a paused deployment":           {retries: 3, paused: true},
		"a stopped MCM":                 {retries: 3, stopped: true},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
			r.UnderGardenlet("v1.155.2")
			r.StopMCM()
			createMCMPod(r)
			time.Sleep(time.Hour) // The age of the deployment and of the pod does not count.
			rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Spec.Paused = c.paused })
			r.NewImage()
			seed := r.SDK()
			if !c.stopped {
				seed = deafMCM{seed}
			}
			reasons := record(r)
			a := actuator.New(seed, r.Factory, append(r.Options, actuator.WithTimeout(time.Minute))...)
			for range c.retries {
				require.Error(t, a.Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster))
			}
			assert.Len(t, kube.Filter(r.Writes(), func(write string) bool { return write == "delete Pod deaf" }), c.restarts)
			assert.Equal(t, c.restarts > 0, slices.Contains(reasons(), "Warning MCMRestarted"))
		})
	}
}

func TestHibernationFinishesWhenMCMCannotSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
		r.Hibernate(true, false)
		require.NoError(t, r.Reconcile())
		r.StopMCM()
		r.EditPool(func(p *pool) { p.Labels = map[string]string{"a": "new-generation"} })
		require.NoError(t, actuator.New(deafMCM{r.SDK()}, r.Factory).Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster))
		deployment := r.Objects().Deployments[0]
		assert.Less(t, deployment.Status.ObservedGeneration, deployment.Generation)
	})
}

func TestASecondWorkerTouchesNoMachine(t *testing.T) {
	for name, pools := range map[string][]pool{"no pools": nil, "other pools": {rig.Pool("gpu", 1, 1, "a")}} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			untouched, before := r.Untouched(), r.Machines()
			second := actuatortest.NewWorker("other", pools...)
			second.Name = "a-second" // first by name, and as old
			r.Create(second)
			a := actuator.New(r.SDK(), r.Factory)
			run := func(operation rig.Operation) error {
				return operation(a, t.Context(), logr.Discard(), second, r.Cluster)
			}

			_, planErr := a.Plan(t.Context(), logr.Discard(), second, r.Cluster)
			for _, err := range []error{planErr, run((*actuator.Actuator).Reconcile), run((*actuator.Actuator).Migrate), run((*actuator.Actuator).Restore)} {
				assert.ErrorContains(t, err, "belong to Worker worker, so delete Worker a-second")
			}
			assert.NoError(t, run((*actuator.Actuator).Delete))
			assert.NoError(t, run((*actuator.Actuator).ForceDelete))
			assert.Empty(t, r.Writes())

			require.NoError(t, r.Reconcile(), "the first one is served as before")
			assert.Equal(t, before, r.Machines())
			untouched()
		})
	}
}

func TestASecondWorkerDoesNotDeleteWhatTheFirstHasLeft(t *testing.T) {
	r := rig.Running(t)
	untouched, second := r.Untouched(), actuatortest.NewWorker("other")
	second.Name = "second"
	r.Create(second)
	require.NoError(t, r.Client.Delete(t.Context(), r.Worker()))
	assert.ErrorContains(t, actuator.New(r.Client, r.Factory).Reconcile(t.Context(), logr.Discard(), second, r.Cluster), "give it their pools")
	untouched()
}

func TestAShootWakesThatHibernatedUnderTheWatchdog(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 0, 2, "a"))
	stopByWatchdog(r)
	r.Hibernate(true, false)
	require.NoError(t, r.Reconcile())
	r.Hibernate(false, true)
	require.NoError(t, r.Reconcile())
	assert.Equal(t, mcm.Running, r.MCM())
}
