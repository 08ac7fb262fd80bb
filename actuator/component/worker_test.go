package component_test

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

func shootValues() component.Values {
	return component.Values{
		Namespace: "shoot--test--demo", Name: "worker", Type: provider.Type, Region: "region-1", KubernetesVersion: "1.34.0",
		Pools:                  []gardencorev1beta1.Worker{scenario.Pool("cpu", 1, 2, "a")},
		MachineTypes:           []gardencorev1beta1.MachineType{{Name: "medium", CPU: resource.MustParse("2"), Memory: resource.MustParse("8Gi")}},
		OperatingSystemConfigs: map[string]component.OperatingSystemConfig{"cpu": {UserDataSecretName: "user-data-cpu", NodeAgentSecretName: "agent"}},
	}
}

// serve runs the operation that is due, as the extension would.
func serve(r *rig.Rig) {
	_, _ = controller.NewReconciler(r.Client, provider.Type, actuator.New(r.Client, r.Factory, r.Options...)).
		Reconcile(r.T.Context(), reconcile.Request{NamespacedName: r.Key}) // The status has the outcome.
}

func TestDeployMapsThePools(t *testing.T) {
	r, values := rig.New(t), shootValues()
	values.OperatingSystemConfigs = nil
	values.Pools[0].Labels = map[string]string{"team": "a"}
	values.Pools[0].CRI = &gardencorev1beta1.CRI{Name: "containerd", ContainerRuntimes: []gardencorev1beta1.ContainerRuntime{{Type: "gvisor"}}}
	values.MachineTypes[0].MachineControllerManager = &gardencorev1beta1.CloudProfileMachineControllerManagerSettings{MachineCreationTimeout: &metav1.Duration{Duration: time.Hour}}
	c := component.New(r.SDK(), values)
	require.ErrorContains(t, c.Deploy(t.Context()), `pool "cpu" of Worker shoot--test--demo/worker has no operating system config`)
	require.Empty(t, r.Writes())

	values.OperatingSystemConfigs = shootValues().OperatingSystemConfigs
	values.SSHPublicKey = []byte("key")
	values.InfrastructureProviderStatus = &runtime.RawExtension{Raw: []byte(`{"vpc":"1"}`)}
	c = component.New(r.SDK(), values)
	require.NoError(t, c.Deploy(t.Context()))
	worker := r.Worker()
	assert.Equal(t, "reconcile", workers.Request(worker))
	assert.Equal(t, []byte("key"), worker.Spec.SSHPublicKey)
	assert.JSONEq(t, `{"vpc":"1"}`, string(worker.Spec.InfrastructureProviderStatus.Raw))
	pool := worker.Spec.Pools[0]
	assert.Equal(t, map[string]string{
		"team": "a", "node.kubernetes.io/role": "node", "kubernetes.io/arch": "amd64",
		"worker.gardener.cloud/pool": "cpu", "worker.garden.sapcloud.io/group": "cpu",
		"worker.gardener.cloud/gardener-node-agent-secret-name": "agent", "networking.gardener.cloud/node-local-dns-enabled": "false",
		"worker.gardener.cloud/system-components": "true", "worker.gardener.cloud/cri-name": "containerd",
		"containerruntime.worker.gardener.cloud/gvisor": "true",
	}, pool.Labels)
	assert.Equal(t, time.Hour, pool.MachineControllerManagerSettings.MachineCreationTimeout.Duration)
	assert.Nil(t, values.Pools[0].MachineControllerManagerSettings, "the input is not changed")
	assert.Equal(t, "4", pool.NodeTemplate.Capacity.Cpu().String(), "the template stays while the machine type does")
}

func TestWaitNeverTrustsACopyFromBeforeTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		require.NoError(t, component.New(r.Client, shootValues()).Deploy(t.Context()))
		serve(r)
		stale := fake.NewClientBuilder().WithScheme(r.Client.Scheme()).WithObjects(r.Worker()).Build()

		c := component.New(kube.Split(stale, r.Client), shootValues())
		require.NoError(t, c.Wait(t.Context()), "the copy is a ready one")
		require.NoError(t, c.Deploy(t.Context()))
		assert.ErrorIs(t, c.Wait(t.Context()), delegate.ErrTimeout)
	})
}

func TestWaitBearsWithAnErrorAndThenReturnsItsCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.Options = []actuator.Option{actuator.WithErrorClassifier(helper.ClassifyByMessage(map[gardencorev1beta1.ErrorCode]*regexp.Regexp{
			gardencorev1beta1.ErrorInfraQuotaExceeded: regexp.MustCompile("quota"),
		}))}
		heal := r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("out of quota")})
		c := component.New(r.Client, shootValues())
		require.NoError(t, c.Deploy(t.Context()))
		serve(r)

		require.NoError(t, c.WaitMachineDeployments(t.Context()), "they are published although a machine fails")
		assert.Len(t, c.MachineDeployments(), 1)
		err := c.Wait(t.Context())
		assert.ErrorContains(t, err, "out of quota")
		assert.NotErrorIs(t, err, delegate.ErrTimeout)
		assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, delegate.Codes(err))

		time.AfterFunc(25*time.Second, func() { heal(); serve(r) })
		assert.NoError(t, c.Wait(t.Context()))

		require.NoError(t, c.Deploy(t.Context()))
		assert.ErrorIs(t, c.WaitMachineDeployments(t.Context()), delegate.ErrTimeout, "the earlier publication does not count")
	})
}

func TestWaitKeepsStateThatTheExtensionOwns(t *testing.T) {
	r := rig.New(t)
	c := component.New(r.Client, shootValues())
	require.NoError(t, c.Deploy(t.Context()))
	serve(r)
	require.NoError(t, r.SaveState())
	require.NoError(t, c.Wait(t.Context()))
	assert.Len(t, r.Saved().Machines(), 1)
}

func TestRestoreReplacesOnlyStaleState(t *testing.T) {
	present, err := state.Encode(rig.Fleet(1, 1))
	require.NoError(t, err)
	newer, err := state.Encode(rig.Fleet(1, 2))
	require.NoError(t, err)
	for why, c := range map[string]struct {
		present    []byte
		migrated   bool
		shootState *gardencorev1beta1.ShootState
		want       int
	}{
		"no state yet":              {nil, false, scenario.ShootState(newer), 2},
		"state that is there stays": {present, false, scenario.ShootState(newer), 1},
		"stale state goes":          {present, true, scenario.ShootState(newer), 2},
		"also for none at all":      {present, true, &gardencorev1beta1.ShootState{}, 0},
		"a migration is undone":     {present, true, nil, 1},
	} {
		r := rig.New(t)
		r.SetState(c.present)
		if c.migrated {
			r.SetLastOperation("Migrate", "Succeeded")
		}
		var requests []string
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Subresource == "status" {
				requests = append(requests, workers.Request(r.Worker()))
			}
			return do()
		}
		require.NoError(t, component.New(r.SDK(), shootValues()).Restore(t.Context(), c.shootState), why)
		assert.Len(t, r.Saved().Machines(), c.want, why)
		assert.Subset(t, []string{"wait-for-state"}, requests, why)
		assert.Equal(t, "restore", workers.Request(r.Worker()), why)
	}
}

func TestRestoreDoesNotEraseTheOnlySealedSnapshot(t *testing.T) {
	r := rig.Running(t)
	require.NoError(t, r.Migrate())
	r.SetLastOperation("Migrate", "Succeeded")
	assert.ErrorIs(t, component.New(r.Client, shootValues()).Restore(t.Context(), &gardencorev1beta1.ShootState{}), restore.ErrMissingState)
	assert.Len(t, r.Saved().Machines(), 6)
}

func TestMoveKeepsAWithdrawnImageResolvable(t *testing.T) {
	s := scenario.NewShoot(t, scenario.NewSimulated(t), scenario.Pool("cpu", 1, 1, "a"))
	from := s.In(scenario.SeedA)
	from.Deploy()
	s.Cluster.CloudProfile.Spec.MachineImages = nil
	_, err := component.Move(t.Context(), from.Key().Name, from.Location, s.In(scenario.SeedB).Location, component.WithErrorTolerance(0))
	assert.NoError(t, err)
}

func TestDeployAfterAnInterruptedRestoreSweepsNothing(t *testing.T) {
	source := rig.Running(t)
	untouched := source.Untouched()
	require.NoError(t, source.Migrate())
	r := source.Destination(nil)
	r.Request("wait-for-state")
	require.NoError(t, component.New(r.Client, shootValues()).Deploy(t.Context()))
	serve(r)
	untouched()
	assert.Contains(t, r.Worker().Status.LastError.Description, "is being moved")
}

func TestRestoreBringsReferencedResources(t *testing.T) {
	r := rig.New(t)
	ref := autoscalingv1.CrossVersionObjectReference{APIVersion: "v1", Kind: "ConfigMap", Name: "extra"}
	shootState := &gardencorev1beta1.ShootState{Spec: gardencorev1beta1.ShootStateSpec{
		Extensions: []gardencorev1beta1.ExtensionResourceState{{
			Kind: "Worker", Name: new("worker"), Resources: []gardencorev1beta1.NamedResourceReference{{Name: "x", ResourceRef: ref}},
		}},
		Resources: []gardencorev1beta1.ResourceData{{
			CrossVersionObjectReference: ref, Data: runtime.RawExtension{Raw: []byte(`{"metadata":{"namespace":"old","resourceVersion":"9"},"data":{"k":"v"}}`)},
		}},
	}}
	for range 2 {
		require.NoError(t, component.New(r.Client, shootValues()).Restore(t.Context(), shootState))
	}
	extra := &corev1.ConfigMap{ObjectMeta: r.Meta("extra")}
	require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(extra), extra))
	assert.Equal(t, map[string]string{"k": "v"}, extra.Data)
	assert.Len(t, r.Worker().Status.Resources, 1)

	err := component.New(r.SDK(), shootValues()).Restore(t.Context(), scenario.ShootState([]byte(`[]`)))
	assert.ErrorIs(t, err, state.ErrUnreadable)
	assert.Empty(t, r.Writes())
}

func TestAMissingWorkerIsMigratedAndDestroyed(t *testing.T) {
	c := component.New(actuatortest.NewSeed().Client(), shootValues())
	for _, step := range []func(context.Context) error{c.Migrate, c.WaitMigrate, c.Destroy, c.WaitCleanup} {
		assert.NoError(t, step(t.Context()))
	}
}

func TestWaitCleanupEndsWithTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		serve(r)
		r.Cloud.Inject(actuatortest.Fault{DeleteError: errors.New("VM is locked")})
		c := component.New(r.Client, shootValues())
		require.NoError(t, c.Destroy(t.Context()))
		assert.Equal(t, "true", r.Worker().Annotations[v1beta1constants.ConfirmationDeletion])
		serve(r)
		err := c.WaitCleanup(t.Context())
		assert.ErrorIs(t, err, delegate.ErrTimeout)
		assert.ErrorContains(t, err, "VM is locked")
	})
}

func TestIncompleteValuesLeaveTheSpecAlone(t *testing.T) {
	for want, spoil := range map[string]func(*component.Values){
		"no type or no region": func(v *component.Values) { *v = component.Values{Namespace: v.Namespace, Name: v.Name} },
		"pass all Values":      func(v *component.Values) { v.Region = "" },
		"cannot change":        func(v *component.Values) { v.Type = "other" },
		"pass those":           func(v *component.Values) { v.Region = "other" },
		"have no pools":        func(v *component.Values) { v.Pools = nil },
	} {
		r, values := rig.Running(t), shootValues()
		spoil(&values)
		r.Calls()
		c := component.New(r.SDK(), values)
		assert.ErrorContains(t, c.Deploy(t.Context()), want)
		assert.ErrorContains(t, c.Restore(t.Context(), nil), want)
		assert.Empty(t, r.Writes())
	}
}

func TestWaitExpectsNoRequestThatWasNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		c := component.New(r.SDK(), shootValues())
		require.NoError(t, c.Deploy(t.Context()))
		serve(r)
		r.FailFrom(1, "patch", "Worker")
		require.ErrorIs(t, c.Deploy(t.Context()), rig.ErrInjected)
		assert.NoError(t, c.Wait(t.Context()))
	})
}
