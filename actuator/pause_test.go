package actuator_test

import (
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const pauseKey = actuator.PauseRollsAnnotation

func annotate(r *rig.Rig, key, value string) {
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, key, value) })
}

func removeAnnotation(r *rig.Rig, key string) {
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { delete(w.Annotations, key) })
}

func annotateShoot(r *rig.Rig, key, value string) {
	metav1.SetMetaDataAnnotation(&r.Cluster.Shoot.ObjectMeta, key, value)
}

// heldBack returns why Plan says that each deployment is held back.
func heldBack(r *rig.Rig) (reasons []string) {
	r.T.Helper()
	plan, err := actuator.New(r.Client, r.Factory, r.Options...).Plan(r.T.Context(), logr.Discard(), r.Worker(), r.Cluster)
	require.NoError(r.T, err)
	for _, change := range plan.Changes {
		reasons = append(reasons, change.Held)
		assert.Contains(r.T, plan.String(), change.Held)
	}
	return reasons
}

// requestRollout does what gardenlet does for the operation rollout-workers.
func requestRollout(r *rig.Rig) {
	for _, d := range r.Objects().Deployments {
		rig.Edit(r, d, func(d *machinev1alpha1.MachineDeployment) {
			metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, v1beta1constants.OperationRolloutWorkers, "today")
		})
	}
}

func TestAPauseHoldsOnlyItsPoolsAndSaysHowToResume(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"), rig.Pool("arm", 1, 1, "a"))
	old, reasons := r.Cloud.VMs(), record(r)
	annotate(r, pauseKey, " cpu , arm ")
	r.EditWorker(func(w *extensionsv1alpha1.Worker) {
		for i := range w.Spec.Pools {
			w.Spec.Pools[i].MachineImage.Version = "2.0.0"
		}
	})
	assert.Equal(t, []string{"pool cpu is paused by " + pauseKey, "", "pool arm is paused by " + pauseKey}, heldBack(r))

	err := r.Reconcile()
	require.ErrorIs(t, err, actuator.ErrPaused)
	assert.ErrorContains(t, err, "to resume, remove the Worker's annotation "+pauseKey)
	require.Len(t, r.Cloud.Ledger().Deleted, 1)
	assert.Contains(t, r.Cloud.Ledger().Deleted[0].Machine, "-gpu-")
	assert.Len(t, r.Objects().Classes, 5, "the old classes of the paused pools stay")
	assert.Equal(t, []string{"Normal RollStarted", "Normal RollPaused"}, reasons())

	removeAnnotation(r, pauseKey)
	require.NoError(t, r.Reconcile())
	assert.ElementsMatch(t, old, r.Cloud.Ledger().Deleted)
	assert.Equal(t, []string{"Normal RollResumed", "Normal RollFinished"}, reasons())
}

func TestTheWorkersPauseWinsOverTheShoots(t *testing.T) {
	r := rig.Running(t)
	annotateShoot(r, pauseKey, "*")
	r.NewImage()
	assert.ErrorContains(t, r.Reconcile(), "remove the Shoot's annotation")
	annotate(r, pauseKey, "cpu")
	assert.ErrorContains(t, r.Reconcile(), "to an empty value, because the Shoot has it too")
	assert.Empty(t, r.Cloud.Ledger().Deleted)
	annotate(r, pauseKey, "")
	require.NoError(t, r.Reconcile())
	assert.Len(t, r.Cloud.Ledger().Deleted, 6)
}

func TestAPauseWithNothingToHoldSucceedsAndStopsARequestedRollout(t *testing.T) {
	r := rig.New(t)
	annotate(r, pauseKey, "*")
	require.NoError(t, r.Reconcile(), "a new pool gets its machines")
	require.NoError(t, r.Reconcile())
	require.Len(t, r.Cloud.VMs(), 6)

	untouched := r.Untouched()
	requestRollout(r)
	require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
	untouched()
}

func TestAPauseInARollAddsNoMachineAndScalesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := rig.Pool("cpu", 4, 8, "a")
		p.MaxSurge, p.MaxUnavailable = intstr.FromString("25%"), intstr.FromInt32(0)
		r := rig.Running(t, p)
		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
		annotate(r, pauseKey, "cpu")
		require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
		heal()
		require.Len(t, r.Cloud.VMs(), 5)

		r.EditPool(func(p *pool) { p.Minimum = 6 })
		require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
		assert.Len(t, r.Cloud.VMs(), 7)
		assert.Empty(t, r.Cloud.Ledger().Deleted)
	})
}

func TestAPauseByHandIsNeverLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
		rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Spec.Paused = true })
		untouched := r.Untouched()
		r.NewImage()
		for _, key := range []string{pauseKey, actuator.StagedRollsAnnotation} {
			annotate(r, key, "*")
			require.Error(t, r.Reconcile())
			removeAnnotation(r, key)
			assert.ErrorContains(t, r.Reconcile(), "set spec.paused to false")
		}
		untouched()
	})
}

func TestAPausedPoolIsNotRemoved(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"))
	reasons, untouched := record(r), r.Untouched()
	annotate(r, pauseKey, "gpu")
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
	require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
	assert.Equal(t, []string{"Normal RollPaused"}, reasons(), "the removed pool is still known")
	untouched()

	removeAnnotation(r, pauseKey)
	require.NoError(t, r.Reconcile())
	assert.Len(t, r.Cloud.VMs(), 1)
}

func TestAPausedUpdateInPlaceIsNotRecordedAsDone(t *testing.T) {
	p := rig.Pool("cpu", 2, 2, "a")
	p.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	r := rig.Running(t, p)
	before := r.Worker().Status.InPlaceUpdates
	annotate(r, pauseKey, "cpu")
	r.NewImage()
	require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
	assert.Equal(t, before, r.Worker().Status.InPlaceUpdates)

	removeAnnotation(r, pauseKey)
	require.NoError(t, r.Reconcile())
	assert.NotEqual(t, before, r.Worker().Status.InPlaceUpdates)
}

func TestAPauseThatNoReconcileHasSeenSurvivesAMove(t *testing.T) {
	source := rig.Running(t)
	untouched := source.Untouched()
	annotate(source, pauseKey, "cpu")
	r := source.Moved()
	r.NewImage()
	require.ErrorIs(t, r.Restore(), actuator.ErrPaused)
	assert.Equal(t, "cpu", r.Worker().Annotations[pauseKey])
	untouched()
}

func TestAControlThatNamesNoPoolIsAWarning(t *testing.T) {
	for _, key := range []string{pauseKey, actuator.StagedRollsAnnotation, actuator.AllowRollAnnotation} {
		r := rig.Running(t)
		reasons := record(r)
		annotateShoot(r, key, "cpu, gpu")
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []string{"Warning UnknownPool"}, reasons(), key)
	}
}

func TestAPausedZoneKeepsItsShareBesideANewZone(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 6, "a"))
	r.Autoscale(6)
	annotate(r, pauseKey, "cpu")
	r.EditPool(func(p *pool) { p.Zones = []string{"a", "b"} })
	for range 2 {
		require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)
		assert.Equal(t, []int32{6, 0}, r.Replicas())
	}
	removeAnnotation(r, pauseKey)
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []int32{3, 0}, r.Replicas())
}
