package controller_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestAPauseNeedsNoRequestAndCostsNoPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		e := start(r, nil)
		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		r.Request("reconcile")
		pass(time.Second)
		requireLast(r, "Reconcile/Processing")

		r.EditWorker(func(w *extensionsv1alpha1.Worker) {
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, actuator.PauseRollsAnnotation, "cpu")
		})
		pass(time.Second)
		assert.Contains(t, requireLast(r, "Reconcile/Error").Status.LastOperation.Description, "cannot finish: the roll is paused")
		calls, untouched := e.reconciles.Load(), r.Untouched()
		heal()
		pass(5 * time.Hour)
		assert.Equal(t, calls, e.reconciles.Load())
		untouched()

		r.EditWorker(func(w *extensionsv1alpha1.Worker) { delete(w.Annotations, actuator.PauseRollsAnnotation) })
		pass(time.Second)
		requireLast(r, "Reconcile/Succeeded")
		assert.Len(t, r.Cloud.Ledger().Deleted, 6)
	})
}

func TestAPauseIsAppliedWhenNothingElseCanBe(t *testing.T) {
	for name, spoil := range map[string]func(*rig.Rig){
		"the Shoot has failed": func(r *rig.Rig) {
			r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{State: gardencorev1beta1.LastOperationStateFailed}
			r.StoreCluster()
		},
		"the delegate fails": func(r *rig.Rig) {
			r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.MachineImage.Version = "unknown" })
		},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.New(t)
			start(r, nil)
			heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
			r.NewImage()
			r.Request("reconcile")
			pass(time.Second)
			spoil(r)
			r.EditWorker(func(w *extensionsv1alpha1.Worker) {
				metav1.SetMetaDataAnnotation(&w.ObjectMeta, actuator.PauseRollsAnnotation, "cpu")
			})
			pass(time.Second)
			heal()
			pass(time.Hour)
			assert.Empty(t, r.Cloud.Ledger().Deleted)
		})
	}
}

// Gardenlet gives up after 30 seconds on a Worker that has a last error, even if an operation is running.
func TestARollThatGoesOnIsNoLongerReportedAsHeldBack(t *testing.T) {
	annotate := func(key, value string) func(*rig.Rig) {
		return func(r *rig.Rig) {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, key, value) })
		}
	}
	pause := func(r *rig.Rig, _ *atomic.Int32) {
		annotate(actuator.PauseRollsAnnotation, "cpu")(r)
		r.NewImage()
	}
	hibernate := func(r *rig.Rig) {
		r.Hibernate(true, false)
		r.StoreCluster()
		r.Request("reconcile")
	}
	changeHash := func(_ *rig.Rig, release *atomic.Int32) { release.Add(1) }
	for name, test := range map[string]struct {
		hold   func(r *rig.Rig, release *atomic.Int32)
		report error
		remedy func(*rig.Rig)
	}{
		"a pause is removed":        {pause, actuator.ErrPaused, annotate(actuator.PauseRollsAnnotation, "")},
		"a paused Shoot hibernates": {pause, actuator.ErrPaused, hibernate},
		"a refused roll is allowed": {changeHash, actuator.ErrUnaskedRoll, annotate(actuator.AllowRollAnnotation, "cpu")},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r, release := rig.New(t), &atomic.Int32{}
			r.Options = []actuator.Option{actuator.WithRollGuard()}
			r.Factory = pools.NewFactory(r.SDK(), func(_ context.Context, z *pools.Zone[struct{}]) (map[string]string, error) {
				z.HashInputs = []string{z.Pool.MachineImage.Version, fmt.Sprint(release.Load())}
				return map[string]string{"zone": z.Name}, nil
			})
			start(r, nil)
			test.hold(r, release)
			r.Request("reconcile")
			pass(time.Minute)
			require.Contains(t, requireLast(r, "Reconcile/Error").Status.LastError.Description, test.report.Error())

			heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true, StallDrain: true})
			test.remedy(r)
			pass(5 * time.Second)
			assert.Nil(t, requireLast(r, "Reconcile/Processing").Status.LastError)
			heal()
			pass(time.Minute)
			requireLast(r, "Reconcile/Succeeded")
		})
	}
}

func TestAFailureStaysUntilAnOperationSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		var failed atomic.Bool
		r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		start(r, func(context.Context) error {
			if failed.Swap(true) {
				return nil
			}
			return errors.New("out of quota")
		})
		pass(time.Minute)
		status := requireLast(r, "Create/Processing").Status
		assert.Contains(t, status.LastOperation.Description, "waiting for")
		require.NotNil(t, status.LastError)
		assert.Contains(t, status.LastError.Description, "out of quota")
	})
}
