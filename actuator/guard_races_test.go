package actuator_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
)

// These tests hold the roll guard while others write to the machine objects.

func guardedUnderBothOwners(t *testing.T, test func(*testing.T, *rig.Rig), all ...pool) {
	rig.UnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		r.ListVMs().Options = []actuator.Option{actuator.WithRollGuard()}
		require.NoError(t, r.Reconcile())
		test(t, r)
	}, all...)
}

type listingDelegate interface {
	delegate.WorkerDelegate
	delegate.VMLister
}

type editedOutput struct {
	listingDelegate
	edit func(*delegate.MachineDeployment)
}

func (d editedOutput) GenerateMachineDeployments(ctx context.Context) (edited delegate.MachineDeployments, _ error) {
	all, err := d.listingDelegate.GenerateMachineDeployments(ctx)
	for _, deployment := range all {
		d.edit(&deployment)
		edited = append(edited, deployment)
	}
	return edited, err
}

// releaseThat edits the provider's deployments until it is taken back.
func releaseThat(r *rig.Rig, edit func(*delegate.MachineDeployment)) (takeBack func()) {
	earlier := r.Factory
	r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		d, err := earlier.WorkerDelegate(ctx, worker, cluster)
		listing, _ := d.(listingDelegate)
		return editedOutput{listing, edit}, err
	})
	return func() { r.Factory = earlier }
}

func releaseWithOtherClasses(r *rig.Rig) (takeBack func()) {
	for _, class := range r.Objects().Classes {
		class.ObjectMeta = r.Meta(class.Name + "x")
		r.Create(class)
	}
	return releaseThat(r, func(d *delegate.MachineDeployment) { d.ClassName += "x" })
}

func TestALabelThatWasAddedToATemplateRollsNothingAndBlocksNoOtherPool(t *testing.T) {
	guardedUnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		rig.Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Spec.Template.Labels["rolled"] = "by-hand" })
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[1].Minimum = 4 })
		before := r.Cloud.Ledger()
		assert.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
		assert.Equal(t, []int32{2, 4}, r.Replicas())
		assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)

		r.Request("restore")
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[workers.RequireListAnnotation] = "true" })
		assert.ErrorIs(t, r.Restore(), actuator.ErrUnaskedRoll)
		assert.Empty(t, r.Cloud.Ledger().Since(before).Deleted)
	}, rig.Pool("cpu", 2, 4, "a"), rig.Pool("gpu", 2, 4, "a"))
}

func TestAFaultyReleaseIsTakenBackDespiteAConflict(t *testing.T) {
	guardedUnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		good := r.Objects().Deployments[1].Spec.Template.Spec.Class.Name
		takeBack := releaseWithOtherClasses(r)
		// z2 finishes the faulty roll, and z1 stays in the middle of it.
		annotate(r, actuator.AllowRollAnnotation, "*")
		heal := r.Cloud.Inject(actuatortest.Fault{Match: "z1", StallBoot: true})
		require.Error(t, r.Reconcile())
		annotate(r, actuator.AllowRollAnnotation, "")
		takeBack()
		conflicted := stallBefore(r, func(call intercept.Call) bool {
			return call.Verb == "patch" && call.Kind == "MachineDeployment" && strings.HasSuffix(call.Name, "z2")
		}, func() {
			synctest.Wait()
			heal()
			rig.Edit(r, r.Objects().Deployments[1], func(d *machinev1alpha1.MachineDeployment) { d.Annotations["touched"] = "true" })
		})
		assert.NoError(t, r.Reconcile())
		assert.True(t, conflicted())
		assert.Equal(t, good, r.Objects().Deployments[1].Spec.Template.Spec.Class.Name)
	})
}

func TestTheGuardKeepsMachinesThatARenamedDeploymentGetsDuringTheWait(t *testing.T) {
	guardedUnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		releaseThat(r, func(d *delegate.MachineDeployment) { d.Name = strings.Replace(d.Name, "cpu-z1", "cpu-z1x", 1) })
		var created atomic.Bool
		scaled := stallBefore(r, func(call intercept.Call) bool {
			return created.Swap(call.Verb == "create" && call.Kind == "MachineDeployment")
		}, func() { r.Autoscale(3) })
		assert.Error(t, r.Reconcile())
		assert.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
		assert.True(t, scaled())
		assert.Empty(t, r.Cloud.Ledger().Deleted)
	}, rig.Pool("cpu", 0, 10, "a"), rig.Pool("system", 1, 1, "a"))
}

func TestTheGuardHoldsWhenASeedsOwnObjectsAreComparedWithTheCloud(t *testing.T) {
	guardedUnderBothOwners(t, func(t *testing.T, r *rig.Rig) {
		releaseWithOtherClasses(r)
		require.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
		r.StopMCM()
		annotate(r, workers.RequireListAnnotation, "true")
		r.Request("restore")
		assert.ErrorIs(t, r.Restore(), actuator.ErrUnaskedRoll)
		assert.Empty(t, r.Cloud.Ledger().Deleted)
	})
}
