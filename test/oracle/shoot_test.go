package oracle

import (
	"testing"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	v1beta1helper "github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
)

func TestPodNetworks(t *testing.T) {
	check(t, 3, func(t *rapid.T) {
		shoot := &gardencorev1beta1.Shoot{}
		shoot.Spec.Networking = pick(t, nil, &gardencorev1beta1.Networking{}, &gardencorev1beta1.Networking{Pods: new("10.1.0.0/16")})
		shoot.Status.Networking = pick(t, nil, &gardencorev1beta1.NetworkingStatus{Pods: someOf(t, 0, "10.1.0.0/16", "10.2.0.0/16", "fd00::/64")})
		require.Equal(t, extensionscontroller.GetPodNetwork(&extensionscontroller.Cluster{Shoot: shoot}), helper.PodNetworks(&delegate.Cluster{Shoot: shoot}))
	})
}

func TestSharedCapabilities(t *testing.T) {
	check(t, 10, func(t *rapid.T) {
		pool := actuatortest.NewPool("cpu", 1, 1)
		var definitions []gardencorev1beta1.CapabilityDefinition
		for _, name := range someOf(t, 0, "architecture", "boot", "network") {
			definitions = append(definitions, gardencorev1beta1.CapabilityDefinition{Name: name, Values: []string{"x", "y", "z"}})
		}
		image, machine := drawCapabilities(t), drawCapabilities(t)
		got := helper.SharedCapabilities(pool, &delegate.Cluster{CloudProfile: &gardencorev1beta1.CloudProfile{Spec: gardencorev1beta1.CloudProfileSpec{
			MachineCapabilities: definitions, MachineTypes: []gardencorev1beta1.MachineType{{Name: pool.MachineType, Capabilities: machine}},
		}}}, image)

		want := v1beta1helper.GetCapabilitiesIntersection(
			gardencorev1beta1.GetCapabilitiesWithAppliedDefaults(image, definitions),
			gardencorev1beta1.GetCapabilitiesWithAppliedDefaults(machine, definitions))
		require.Len(t, got, len(want))
		for name, values := range want {
			require.ElementsMatch(t, values, got[name], name)
		}
	})
}
