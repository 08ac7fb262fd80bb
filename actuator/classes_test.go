package actuator_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// forceAway deletes an object in spite of its finalizers.
func forceAway(r *rig.Rig, object client.Object) {
	r.StopMCM()
	rig.Edit(r, object, func(o client.Object) { o.SetFinalizers(nil) })
	require.NoError(r.T, r.Client.Delete(r.T.Context(), object))
}

// midRoll returns a Worker whose roll has begun, and the class that it leaves.
func midRoll(t *testing.T) (r *rig.Rig, old *machinev1alpha1.MachineClass, heal func()) {
	r = rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
	old = r.Objects().Classes[0]
	heal = r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	r.NewImage()
	require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
	return r, old, heal
}

func TestAMissingClassThatMachinesUseIsRebuilt(t *testing.T) {
	for name, finish := range map[string]func(*rig.Rig) error{"Reconcile": (*rig.Rig).Reconcile, "Delete": (*rig.Rig).Delete} {
		rig.Test(t, name, func(t *testing.T) {
			r, old, heal := midRoll(t)
			forceAway(r, old)
			heal()
			reasons := record(r)
			require.NoError(t, finish(r))
			assert.Contains(t, reasons(), "Warning ClassRebuilt")
			assert.NotContains(t, kube.Names(r.Objects().Classes), old.Name, "it is cleaned up after its last machine")
			for _, vm := range r.Cloud.VMs() {
				assert.NotEqual(t, old.Name, vm.Class)
			}
		})
	}
}

func TestAClassThatCannotBeRebuiltIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"))
		kept, lost := r.Objects().Classes[0], r.Objects().Classes[1]
		forceAway(r, lost)
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
		assert.ErrorContains(t, r.Reconcile(), "the missing MachineClass "+lost.Name)
		assert.ErrorContains(t, r.Delete(), "the missing MachineClass "+lost.Name)

		r.Create(machines.StandIn(lost.Name, kept))
		require.NoError(t, r.Delete())
		assert.Empty(t, r.Cloud.VMs())
	})
}

func TestAnOldClassWhoseSecretIsMissingGetsItsSuccessors(t *testing.T) {
	for name, finish := range map[string]func(*rig.Rig) error{"Reconcile": (*rig.Rig).Reconcile, "Delete": (*rig.Rig).Delete} {
		rig.Test(t, name, func(t *testing.T) {
			r, old, heal := midRoll(t)
			forceAway(r, &corev1.Secret{ObjectMeta: r.Meta(old.Name)})
			heal()
			assert.NoError(t, finish(r))
		})
	}
}

func TestATerminatingClassThatAnotherFinalizerHoldsKeepsWorking(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
	class := r.Objects().Classes[0]
	rig.Edit(r, class, func(c *machinev1alpha1.MachineClass) { c.Finalizers = append(c.Finalizers, "example.com/backup") })
	require.NoError(t, r.Client.Delete(t.Context(), class))
	require.NoError(t, r.Reconcile())
	assert.True(t, machines.Held(r.Objects().Classes[0]), "MCM serves no machine through a class without its finalizer")
}

func TestTheClassOfAMachineThatWaitsForItsUpdateStays(t *testing.T) {
	p := rig.Pool("cpu", 1, 1, "a")
	p.UpdateStrategy = new(gardencorev1beta1.ManualInPlaceUpdate)
	r := rig.Running(t, p)
	r.NewImage()
	require.NoError(t, r.Reconcile())
	live := r.Objects()
	require.Len(t, live.Classes, 2)
	for _, object := range slices.Concat(kube.Objects(live.Classes), kube.Objects(live.Secrets)) {
		assert.Nil(t, object.GetDeletionTimestamp(), kube.Describe(object))
	}
}

func TestAWantedClassIsNotLeftTerminating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
		untouched, before := r.Untouched(), r.Objects()
		require.NoError(t, r.Client.Delete(t.Context(), before.Classes[0]))
		require.NoError(t, r.Client.Delete(t.Context(), before.Secrets[0]))
		require.NoError(t, r.Reconcile())

		after := r.Objects()
		require.Equal(t, kube.Names(before.Classes), kube.Names(after.Classes))
		require.Equal(t, kube.Names(before.Secrets), kube.Names(after.Secrets))
		assert.Nil(t, after.Classes[0].DeletionTimestamp)
		assert.Nil(t, after.Secrets[0].DeletionTimestamp)
		untouched()
	})
}

func TestAMissingClassIsNotRebuiltFromOneOfAnotherZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inZone := func(zone string) func(*pool) {
			return func(p *pool) { p.Zones, p.Labels = []string{zone}, map[string]string{corev1.LabelTopologyZone: zone} }
		}
		r := rig.New(t, rig.Pool("cpu", 1, 1))
		r.EditPool(inZone("a"))
		require.NoError(t, r.Reconcile())
		old := r.Objects().Classes[0]
		forceAway(r, old)
		r.NewImage()
		r.EditPool(inZone("b"))
		assert.ErrorContains(t, r.Reconcile(), "the missing MachineClass "+old.Name)
	})
}

func TestAClassThatMCMWouldIgnoreIsRefusedBeforeAnyDeploymentChanges(t *testing.T) {
	r := rig.Running(t)
	untouched, inner := r.Untouched(), r.Factory
	r.Factory = delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		d, err := inner.WorkerDelegate(ctx, worker, cluster)
		return distantUserData{d, r}, err
	})
	r.NewImage()
	err := r.Reconcile()
	assert.ErrorIs(t, err, delegate.ErrInvalidOutput)
	assert.ErrorContains(t, err, `has its user data in namespace "elsewhere"`)
	assert.Len(t, r.Objects().Sets, 2)
	untouched()
}

type distantUserData struct {
	delegate.WorkerDelegate
	rig *rig.Rig
}

func (d distantUserData) DeployMachineClasses(ctx context.Context) error {
	err := d.WorkerDelegate.DeployMachineClasses(ctx)
	for _, class := range d.rig.Objects().Classes {
		rig.Edit(d.rig, class, func(c *machinev1alpha1.MachineClass) { c.SecretRef.Namespace = "elsewhere" })
	}
	return err
}
