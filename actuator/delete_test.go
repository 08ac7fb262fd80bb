package actuator_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestDeleteRemovesEveryVMAndObject(t *testing.T) {
	for name, prepare := range map[string]func(*rig.Rig){
		"running": func(*rig.Rig) {},
		"hibernated": func(r *rig.Rig) {
			r.Hibernate(true, true)
			require.NoError(r.T, r.Reconcile())
		},
		"with a Machine of no deployment": func(r *rig.Rig) {
			r.Create(&machinev1alpha1.Machine{ObjectMeta: r.Meta("stray"), Spec: machinev1alpha1.MachineSpec{Class: r.Objects().Machines[0].Spec.Class}})
		},
		"whose user data is gone": func(r *rig.Rig) {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{controller.Finalizer} })
			require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Worker()))
			require.NoError(r.T, r.Client.Delete(r.T.Context(), &corev1.Secret{ObjectMeta: r.Meta("user-data-cpu")}))
		},
		"whose credentials have the class label": func(r *rig.Rig) {
			rig.Edit(r, r.Credentials(), func(s *corev1.Secret) { s.Labels = machines.ClassSecretLabels() })
		},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			prepare(r)
			require.NoError(t, r.Delete())
			assert.Empty(t, r.Cloud.VMs())
			left, err := machines.ReadOwned(t.Context(), r.Client, r.Worker(), machines.All)
			require.NoError(t, err)
			assert.Empty(t, left.Summary())
			assert.Empty(t, r.Credentials().Finalizers)
		})
	}
}

func TestDeleteSkipsTheDrainAndReportsAVMThatCannotGo(t *testing.T) {
	r := rig.Running(t)
	r.Options = []actuator.Option{classifyQuota()}
	r.Cloud.Inject(actuatortest.Fault{DeleteError: errors.New("API quota used up")})
	assert.Equal(t, quota, delegate.Codes(r.Delete()))
	assert.Equal(t, "True", r.Objects().Machines[0].Labels["force-deletion"])
	assert.Len(t, r.Objects().Classes, 2)
}

func TestALateFinalizerIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		r.UnderGardenlet("v1.155.2")
		r.StopMCM()
		rig.Edit(r, r.Credentials(), func(s *corev1.Secret) { s.Finalizers = nil })
		time.AfterFunc(time.Minute, func() {
			assert.Empty(t, r.Writes(), "nothing is deleted before the finalizer is there")
			r.StartMCM()
		})
		require.NoError(t, r.Delete())
		assert.Empty(t, r.Credentials().Finalizers)
	})
}

func TestAStrandedFinalizerIsHandedBackToMCM(t *testing.T) {
	r := rig.New(t)
	rig.Edit(r, r.Credentials(), func(s *corev1.Secret) { s.Finalizers = []string{machines.SecretFinalizer} })
	require.NoError(t, r.Delete())
	assert.Empty(t, r.Credentials().Finalizers)
}

func TestAWorkerThatNeverHadAClassDeletesAtOnce(t *testing.T) {
	r := rig.New(t)
	r.EditPool(func(p *pool) { p.MachineImage.Name = "unknown" })
	require.Error(t, r.Reconcile())
	r.Calls()
	require.NoError(t, r.Delete())
	assert.Empty(t, r.Writes())
}

func TestCredentialsThatAreRotatedMidRollBlockNothing(t *testing.T) {
	for name, finish := range map[string]func(*rig.Rig) error{"Delete": (*rig.Rig).Delete, "Reconcile": (*rig.Rig).Reconcile} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t)
			old := r.Cloud.VMs()
			heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
			r.NewImage()
			require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)

			r.StopMCM()
			heal()
			revoked := r.Credentials()
			rig.Edit(r, revoked, func(s *corev1.Secret) { s.Finalizers = nil })
			require.NoError(t, r.Client.Delete(t.Context(), revoked))
			r.Create(&corev1.Secret{ObjectMeta: r.Meta("rotated")})
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.SecretRef.Name = "rotated" })

			require.NoError(t, finish(r))
			assert.Subset(t, r.Cloud.Ledger().Deleted, old)
		})
	}
}

func TestAStaleCacheDoesNotEndDeleteEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		a := staleActuator(r)
		require.NoError(t, r.Reconcile())
		heal := r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		assert.ErrorContains(t, a.Delete(t.Context(), logr.Discard(), r.Worker(), r.Cluster), "6 Machines")

		class := r.Objects().Classes[0]
		assert.Nil(t, class.DeletionTimestamp, "a class stays until the server has no Machine")
		rig.Edit(r, class, func(c *machinev1alpha1.MachineClass) { c.Finalizers = append(c.Finalizers, "other/keep") })
		heal()
		assert.ErrorContains(t, a.Delete(t.Context(), logr.Discard(), r.Worker(), r.Cluster), "1 MachineClass ("+class.Name)
	})
}

func TestDeleteRightAfterAReplayLeavesNoVMBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t).Moved()
		r.UnderGardenlet("v1.155.2")
		r.FailStartOfMCM()
		require.Error(t, r.Restore())
		r.Around = nil
		time.AfterFunc(time.Minute, r.StartMCM)
		require.NoError(t, r.Delete())
		assert.Empty(t, r.Cloud.VMs())
	})
}

func TestForceDeleteReleasesOnlyWhatTheExtensionOwns(t *testing.T) {
	for version, left := range map[string]int{"": 0, "v1.155.2": 6} {
		r := rig.Running(t)
		r.UnderGardenlet(version)
		untouched := r.Untouched()
		require.NoError(t, r.Run((*actuator.Actuator).ForceDelete))
		assert.Len(t, r.Machines(), left)
		untouched()
	}
}
