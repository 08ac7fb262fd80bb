package helper_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
)

type (
	images       = []helper.Image[string]
	capabilities = gardencorev1beta1.Capabilities
)

func linux(ref, architecture string, c capabilities) helper.Image[string] {
	return helper.Image[string]{Name: "linux", Version: "1.0.0", Architecture: architecture, Capabilities: c, Ref: ref}
}

func profileWith(types ...gardencorev1beta1.MachineType) *delegate.Cluster {
	return &delegate.Cluster{CloudProfile: &gardencorev1beta1.CloudProfile{Spec: gardencorev1beta1.CloudProfileSpec{
		MachineTypes: types,
		MachineCapabilities: []gardencorev1beta1.CapabilityDefinition{
			{Name: "architecture", Values: []string{"arm64", "amd64"}}, {Name: "boot", Values: []string{"secure", "uefi", "bios"}},
		},
	}}}
}

func TestTheImageThatNamesTheArchitectureWins(t *testing.T) {
	pool := actuatortest.NewPool("cpu", 1, 1)
	pool.Architecture = new("arm64")
	cluster := actuatortest.NewCluster(actuatortest.NewWorker("x", pool))
	both := images{linux("any", "", nil), linux("arm", "arm64", nil)}
	for _, lists := range [][2]images{{both, nil}, {nil, both}} {
		got, err := helper.FindImage(pool, cluster, lists[0], lists[1])
		require.NoError(t, err)
		assert.Equal(t, "arm", got.Ref)
	}
}

func TestDefaultArchitectureFillsOnlyImagesThatSayNothing(t *testing.T) {
	given := images{linux("a", "", nil), linux("b", "arm64", nil), linux("c", "", capabilities{"architecture": {"arm64"}})}
	assert.Equal(t, images{linux("a", "amd64", nil), given[1], given[2]}, helper.DefaultArchitecture(given, "amd64"))
	assert.Empty(t, given[0].Architecture)
}

func TestNoFlavorIsGuessedForAnUnknownMachineType(t *testing.T) {
	pool := actuatortest.NewPool("cpu", 1, 1)
	arm := linux("arm", "", capabilities{"architecture": {"arm64"}})
	uefi := linux("uefi", "", capabilities{"architecture": {"amd64"}, "boot": {"uefi"}})
	bios := linux("bios", "", capabilities{"architecture": {"amd64"}, "boot": {"bios"}})
	for name, cluster := range map[string]*delegate.Cluster{"no Cluster": nil, "a withdrawn type": profileWith()} {
		t.Run(name, func(t *testing.T) {
			_, err := helper.FindImage(pool, cluster, nil, images{arm})
			assert.ErrorIs(t, err, helper.ErrImageNotFound)

			got, err := helper.FindImage(pool, cluster, images{arm, uefi, bios}, images{bios})
			require.NoError(t, err)
			assert.Equal(t, "bios", got.Ref)

			_, err = helper.FindImage(pool, cluster, images{arm, uefi, bios}, nil)
			assert.ErrorContains(t, err, "add the machine type to the CloudProfile")
		})
	}
	_, err := helper.FindImage(pool, profileWith(gardencorev1beta1.MachineType{Name: pool.MachineType}), images{uefi, bios}, nil)
	assert.NoError(t, err, "the remedy")
}

func TestSharedCapabilitiesAreInTheProfilesOrder(t *testing.T) {
	pool := actuatortest.NewPool("cpu", 1, 1)
	cluster := profileWith(gardencorev1beta1.MachineType{Name: pool.MachineType, Capabilities: capabilities{"boot": {"bios", "uefi"}}})
	image := capabilities{"architecture": {"amd64"}}
	assert.Equal(t, capabilities{"architecture": {"amd64"}, "boot": {"uefi", "bios"}}, helper.SharedCapabilities(pool, cluster, image))
	assert.Empty(t, helper.SharedCapabilities(pool, profileWith(), image))
	assert.Empty(t, helper.SharedCapabilities(pool, nil, image))
}
