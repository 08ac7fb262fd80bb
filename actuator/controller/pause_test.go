package controller_test

import (
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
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
