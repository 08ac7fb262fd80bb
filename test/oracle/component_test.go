package oracle

import (
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	gardenerworker "github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/shoot"
)

// Each input is deployed over another, with new pools and machine types of the
// same few names, so that node templates are both kept and replaced.
func TestWorkerSpec(t *testing.T) {
	ours, theirs := actuatortest.NewSeed().Client(), actuatortest.NewSeed().Client()
	key := client.ObjectKey{Namespace: "shoot--a--b", Name: "worker"}
	seen := outcomes{}
	check(t, 10, func(t *rapid.T) {
		for _, c := range []client.Client{ours, theirs} {
			last := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
			require.NoError(t, client.IgnoreNotFound(c.Delete(t.Context(), last)))
		}
		fixed := component.Values{Namespace: key.Namespace, Name: key.Name, Type: text.Draw(t, "type"), Region: text.Draw(t, "region")}
		for range 2 {
			values := drawValues(t, fixed)
			require.NoError(t, component.New(ours, values).Deploy(t.Context()))
			require.NoError(t, gardenerworker.New(logr.Discard(), theirs, gardenersValues(values), time.Second, time.Second, time.Second).Deploy(t.Context()))

			var got, want extensionsv1alpha1.Worker
			require.NoError(t, ours.Get(t.Context(), key, &got))
			require.NoError(t, theirs.Get(t.Context(), key, &want))
			require.Empty(t, cmp.Diff(want.Spec, got.Spec, cmpopts.EquateEmpty()))
			require.Empty(t, cmp.Diff(want.Annotations, got.Annotations,
				cmpopts.IgnoreMapEntries(func(key, _ string) bool { return key == v1beta1constants.GardenerTimestamp })))
			for _, pool := range got.Spec.Pools {
				seen[templateSource(pool, values.MachineTypes)]++
			}
		}
	})
	seen.requireAll(t, "no template", "template from the profile", "template kept")
}

func templateSource(pool extensionsv1alpha1.WorkerPool, types []gardencorev1beta1.MachineType) string {
	switch {
	case pool.NodeTemplate == nil:
		return "no template"
	case cmp.Equal(pool.NodeTemplate.Capacity, shoot.Capacity(types, pool.MachineType)):
		return "template from the profile"
	default:
		return "template kept"
	}
}

// drawValues overwrites only what Gardener's API server would reject.
func drawValues(t *rapid.T, fixed component.Values) component.Values {
	values := component.Values{
		Namespace: fixed.Namespace, Name: fixed.Name, Type: fixed.Type, Region: fixed.Region, Pools: []gardencorev1beta1.Worker{},
		KubernetesVersion: version.Draw(t, "version"), KubeletConfig: draw[*gardencorev1beta1.KubeletConfig](t),
		NodeLocalDNS: draw[bool](t), SSHPublicKey: draw[[]byte](t), InfrastructureProviderStatus: draw[*runtime.RawExtension](t),
		OperatingSystemConfigs: map[string]component.OperatingSystemConfig{},
	}
	for _, name := range someOf(t, 0, "small", "large") {
		machineType := draw[gardencorev1beta1.MachineType](t)
		machineType.Name = name
		values.MachineTypes = append(values.MachineTypes, machineType)
	}
	for _, name := range someOf(t, pick(t, 1, 1, 0), "a", "b") {
		pool := draw[gardencorev1beta1.Worker](t)
		pool.Name, pool.Machine.Type = name, pick(t, "small", "large")
		if pool.Machine.Image == nil {
			pool.Machine.Image = &gardencorev1beta1.ShootMachineImage{}
		}
		pool.Machine.Image.Version = new(version.Draw(t, "image version"))
		if own := pool.Kubernetes; own != nil && own.Version != nil {
			own.Version = new(version.Draw(t, "pool version"))
		}
		values.Pools = append(values.Pools, pool)
		values.OperatingSystemConfigs[name] = component.OperatingSystemConfig{
			UserDataSecretName: text.Draw(t, "user data"), NodeAgentSecretName: text.Draw(t, "node agent"),
		}
	}
	return values
}

// gardenersValues copies the pools, because Gardener's component writes to them.
func gardenersValues(v component.Values) *gardenerworker.Values {
	configs := map[string]*operatingsystemconfig.OperatingSystemConfigs{}
	for pool, config := range v.OperatingSystemConfigs {
		configs[pool] = &operatingsystemconfig.OperatingSystemConfigs{Init: operatingsystemconfig.Data{
			SecretName: &config.UserDataSecretName, GardenerNodeAgentSecretName: config.NodeAgentSecretName,
		}}
	}
	return &gardenerworker.Values{
		Namespace: v.Namespace, Name: v.Name, Type: v.Type, Region: v.Region,
		Workers:           (&gardencorev1beta1.Provider{Workers: v.Pools}).DeepCopy().Workers,
		KubernetesVersion: semver.MustParse(v.KubernetesVersion), KubeletConfig: v.KubeletConfig,
		MachineTypes: v.MachineTypes, NodeLocalDNSEnabled: v.NodeLocalDNS,
		SSHPublicKey: v.SSHPublicKey, InfrastructureProviderStatus: v.InfrastructureProviderStatus,

		WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}
}
