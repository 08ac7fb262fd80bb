package actuator_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// useRelease gives the rig a guarded provider whose hash depends on its version.
func useRelease(r *rig.Rig, version string, opts ...pools.Option) *rig.Rig {
	r.Options = []actuator.Option{actuator.WithRollGuard()}
	r.Factory = pools.NewFactory(r.SDK(), func(_ context.Context, z *pools.Zone[map[string]string]) (map[string]string, error) {
		z.HashInputs = []string{version, z.Pool.MachineImage.Version, z.Config["disk"]}
		z.InPlaceHashInputs = []string{version}
		return map[string]string{"zone": z.Name}, nil
	}, opts...)
	return r
}

// reconcileAndObserve notes the generation afterwards, as a controller does after any outcome.
func reconcileAndObserve(r *rig.Rig) error {
	err, generation := r.Reconcile(), r.Worker().Generation
	r.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) { s.ObservedGeneration = generation })
	return err
}

// earlierRuns are the ways in which release 1 has come to run the machines.
var earlierRuns = map[string]func(*testing.T, ...pool) *rig.Rig{
	"guarded": func(t *testing.T, all ...pool) *rig.Rig {
		r := useRelease(rig.New(t, all...), "1")
		require.NoError(t, reconcileAndObserve(r))
		return r
	},
	"taken over": func(t *testing.T, all ...pool) *rig.Rig {
		r := useRelease(rig.New(t, all...), "1")
		r.Options = nil
		require.NoError(t, reconcileAndObserve(r))
		return useRelease(r, "1")
	},
}

func TestTheGuardRefusesAReleaseThatWouldReplaceNodes(t *testing.T) {
	for run, start := range earlierRuns {
		for mistake, upgrade := range map[string]func(*rig.Rig){
			"hash":  func(r *rig.Rig) { useRelease(r, "2") },
			"names": func(r *rig.Rig) { useRelease(r, "1", pools.WithNaming(pools.ZoneName)) },
		} {
			t.Run(run+"/"+mistake, func(t *testing.T) {
				r := start(t)
				old := r.Objects().Classes[0].Name
				upgrade(r)
				assert.Contains(t, heldBack(r)[0], "the roll guard refuses it")
				r.Calls()
				err := reconcileAndObserve(r)
				require.ErrorIs(t, err, actuator.ErrUnaskedRoll)
				assert.Empty(t, r.Writes())

				annotate(r, actuator.AllowRollAnnotation, "cpu")
				require.NoError(t, r.Reconcile())
				assert.Len(t, r.Cloud.Ledger().Deleted, 6)
				for _, part := range []string{"pool cpu", old, r.Objects().Classes[0].Name, actuator.AllowRollAnnotation + "=cpu"} {
					assert.ErrorContains(t, err, part)
				}
			})
		}
	}
}

func TestTheGuardLetsEveryRequestedRollPass(t *testing.T) {
	inPlace := rig.Pool("cpu", 2, 2, "a")
	inPlace.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	for run, start := range earlierRuns {
		for name, c := range map[string]struct {
			pools []pool
			ask   func(*rig.Rig)
		}{
			"image":          {ask: (*rig.Rig).NewImage},
			"image in place": {[]pool{inPlace}, (*rig.Rig).NewImage},
			"rollout":        {ask: requestRollout},
			"rename":         {ask: func(r *rig.Rig) { r.EditPool(func(p *pool) { p.Name = "general" }) }},
			"zone":           {ask: func(r *rig.Rig) { r.EditPool(func(p *pool) { p.Zones = p.Zones[1:] }) }},
			"rotation":       {ask: func(r *rig.Rig) { r.EditPool(func(p *pool) { p.NodeAgentSecretName = new("rotated") }) }},
			"provider config": {ask: func(r *rig.Rig) {
				r.EditPool(func(p *pool) { p.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"disk":"fast"}`)} })
			}},
			"rotation in place": {[]pool{inPlace}, func(r *rig.Rig) {
				r.Cluster.Shoot.Status.Credentials = &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
					CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: new(metav1.Unix(1e9, 0))},
				}}
			}},
		} {
			t.Run(run+"/"+name, func(t *testing.T) {
				r := start(t, c.pools...)
				old := r.Objects().Sets[0].Name
				c.ask(r)
				r.FailFrom(1, "list", "MachineClass")
				require.ErrorIs(t, reconcileAndObserve(r), rig.ErrInjected)
				r.Around = nil
				require.NoError(t, r.Reconcile(), "a retry passes too")
				for _, set := range r.Objects().Sets {
					assert.NotEqual(t, old, set.Name)
				}
			})
		}
	}
}

func TestARefusedRollDelaysNoOtherPoolAndNoScaling(t *testing.T) {
	r := earlierRuns["guarded"](t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"))
	kept := r.Objects().Machines[1]
	useRelease(r, "2").NewImage()
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[1].Minimum, w.Spec.Pools[1].Maximum = 2, 2 })
	err := r.Reconcile()
	require.ErrorIs(t, err, actuator.ErrUnaskedRoll)
	assert.ErrorContains(t, err, "of pool gpu of")
	require.Len(t, r.Cloud.Ledger().Deleted, 1)
	assert.Contains(t, r.Machines(), kept.Name)
	assert.Equal(t, kept.Spec.Class, r.Objects().Machines[2].Spec.Class)
}

func TestTheGuardHoldsInARestore(t *testing.T) {
	for run, start := range earlierRuns {
		t.Run(run, func(t *testing.T) {
			source := start(t)
			want, untouched := source.Machines(), source.Untouched()
			r := useRelease(source.Moved(), "2")
			require.ErrorIs(t, r.Restore(), actuator.ErrUnaskedRoll)
			assert.Equal(t, want, r.Machines())
			require.NoError(t, useRelease(r, "1").Restore(), "going back to the last release works")
			untouched()
		})
	}
}

func TestGoingBackToTheLastReleaseKeepsItsMachines(t *testing.T) {
	r := earlierRuns["guarded"](t)
	untouched := r.Untouched()
	annotate(r, pauseKey, "cpu")
	useRelease(r, "2").EditPool(func(p *pool) { p.Labels = map[string]string{"team": "shop"} })
	require.ErrorIs(t, r.Reconcile(), actuator.ErrPaused)

	removeAnnotation(useRelease(r, "1"), pauseKey)
	require.NoError(t, r.Reconcile())
	untouched()
}

func TestARefusalCoversThePoolsEmptyZones(t *testing.T) {
	r := earlierRuns["guarded"](t, rig.Pool("cpu", 1, 6, "a", "b", "c"))
	useRelease(r, "1", pools.WithNaming(pools.ZoneName)).Calls()
	require.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
	assert.Empty(t, r.Writes())

	useRelease(r, "2").EditPool(func(p *pool) { p.Maximum = 9 })
	r.Cluster.Shoot.Spec.Kubernetes.ClusterAutoscaler = &gardencorev1beta1.ClusterAutoscaler{}
	require.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
	r.EditPool(func(p *pool) { p.Minimum = 2 })
	require.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
	require.Len(t, r.Cloud.VMs(), 2)
	require.NoError(t, useRelease(r, "1").Reconcile(), "the new machine has the last release's class")
	assert.Empty(t, r.Cloud.Ledger().Deleted)
}

func TestARefusalLetsANewMaximumReachTheAutoscaler(t *testing.T) {
	r := useRelease(earlierRuns["guarded"](t, rig.Pool("cpu", 1, 2, "a")), "2")
	r.EditPool(func(p *pool) { p.Maximum = 10 })
	require.ErrorIs(t, r.Reconcile(), actuator.ErrUnaskedRoll)
	assert.Equal(t, int32(10), r.Worker().Status.MachineDeployments[0].Maximum)
	assert.Empty(t, r.Cloud.Ledger().Deleted)
}

func TestGoingBackInAStagedRollTakesTheFinishedZonesAlong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := earlierRuns["guarded"](t, pacedPool(3, "1", "0", "a", "b", "c"))
		others := kube.Filter(r.Cloud.VMs(), func(vm actuatortest.VM) bool { return !strings.Contains(vm.Machine, "-z1-") })
		annotate(r, actuator.StagedRollsAnnotation, "cpu")
		heal := r.Cloud.Inject(actuatortest.Fault{Match: "-z2-", StallBoot: true})
		useRelease(r, "2").EditPool(func(p *pool) { p.Labels = map[string]string{"team": "shop"} })
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)

		require.NoError(t, useRelease(r, "1").Reconcile())
		heal()
		assert.Subset(t, r.Cloud.VMs(), others)
	})
}
