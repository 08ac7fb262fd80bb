package oracle

import (
	"strings"
	"testing"

	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
)

type flavor helper.Image[int]

func (f flavor) GetCapabilities() gardencorev1beta1.Capabilities { return f.Capabilities }

func TestImageChoice(t *testing.T) {
	seen := outcomes{}
	check(t, 100, func(t *rapid.T) {
		pool := actuatortest.NewPool("cpu", 1, 1)
		var profile gardencorev1beta1.CloudProfileSpec
		for _, name := range someOf(t, 0, "architecture", "boot", "network") {
			profile.MachineCapabilities = append(profile.MachineCapabilities, gardencorev1beta1.CapabilityDefinition{Name: name, Values: someOf(t, 1, "x", "y", "z")})
		}
		machine := drawCapabilities(t)
		profile.MachineTypes = []gardencorev1beta1.MachineType{{Name: "other", Capabilities: drawCapabilities(t)}, {Name: pool.MachineType, Capabilities: machine}}
		var (
			theirs []flavor
			// Gardener's callers leave out other images and versions themselves.
			ours = []helper.Image[int]{{Name: "other", Version: pool.MachineImage.Version}, {Name: pool.MachineImage.Name, Version: "0.1.0"}}
		)
		for i := range rapid.IntRange(0, 6).Draw(t, "flavors") {
			image := helper.Image[int]{Name: pool.MachineImage.Name, Version: pool.MachineImage.Version, Capabilities: drawCapabilities(t), Ref: i}
			ours, theirs = append(ours, image), append(theirs, flavor(image))
		}
		offered, recorded := ours, []helper.Image[int](nil)
		if rapid.Bool().Draw(t, "withdrawn") {
			offered, recorded = nil, ours
		}

		want, wantErr := worker.FindBestImageFlavor(theirs, machine, profile.MachineCapabilities)
		got, err := helper.FindImage(pool, &delegate.Cluster{CloudProfile: &gardencorev1beta1.CloudProfile{Spec: profile}}, offered, recorded)
		switch {
		case wantErr == nil:
			require.NoError(t, err)
			require.Equal(t, want, flavor(got))
			seen["choice"]++
		case strings.Contains(wantErr.Error(), "no compatible flavor"):
			require.ErrorIs(t, err, helper.ErrImageNotFound)
			seen["no fit"]++
		default:
			require.ErrorContains(t, err, "fit equally well", "Gardener: %v", wantErr)
			require.NotErrorIs(t, err, helper.ErrImageNotFound)
			seen["tie"]++
		}
	})
	seen.requireAll(t, "choice", "no fit", "tie")
}

// drawCapabilities also has names and values that are not defined, and empty lists.
func drawCapabilities(t *rapid.T) gardencorev1beta1.Capabilities {
	capabilities := gardencorev1beta1.Capabilities{}
	for _, name := range someOf(t, 0, "architecture", "boot", "network") {
		capabilities[name] = someOf(t, pick(t, 2, 1, 1, 0), "x", "y", "z")
	}
	return capabilities
}

// someOf returns at least so many of all, in any order.
func someOf(t *rapid.T, least int, all ...string) []string {
	return rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(least, len(all)).Draw(t, "count")]
}
