package helper

import (
	"bytes"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/shoot"
)

// SharedCapabilities returns, for each capability that the CloudProfile defines,
// the values that both an image and the pool's machine type support. They are in
// the CloudProfile's order, so the first is the preferred one. The result is
// empty if the CloudProfile lacks the machine type.
func SharedCapabilities(pool extensionsv1alpha1.WorkerPool, cluster *delegate.Cluster, image gardencorev1beta1.Capabilities) gardencorev1beta1.Capabilities {
	shared := gardencorev1beta1.Capabilities{}
	definitions, machine := capabilitiesOf(pool.MachineType, cluster)
	if machine.Name == "" {
		return shared
	}
	for _, definition := range definitions {
		shared[definition.Name] = kube.Filter(definition.Values, func(value string) bool {
			return slices.Contains(valuesOf(image, definition), value) && slices.Contains(valuesOf(machine.Capabilities, definition), value)
		})
	}
	return shared
}

// capabilitiesOf returns the CloudProfile's definitions, and its machine type or an empty one.
func capabilitiesOf(machineType string, cluster *delegate.Cluster) ([]gardencorev1beta1.CapabilityDefinition, gardencorev1beta1.MachineType) {
	if cluster == nil || cluster.CloudProfile == nil {
		return nil, gardencorev1beta1.MachineType{}
	}
	spec := &cluster.CloudProfile.Spec
	return spec.MachineCapabilities, shoot.MachineType(spec.MachineTypes, machineType)
}

func runsOn(image gardencorev1beta1.Capabilities, architecture string) bool {
	values, set := image[v1beta1constants.ArchitectureName]
	return !set || slices.Contains(values, architecture)
}

// valuesOf treats a capability that is not mentioned as having all values.
func valuesOf(capabilities gardencorev1beta1.Capabilities, definition gardencorev1beta1.CapabilityDefinition) []string {
	if values, set := capabilities[definition.Name]; set {
		return values
	}
	return definition.Values
}

func compatible(image, machine gardencorev1beta1.Capabilities, definitions []gardencorev1beta1.CapabilityDefinition) bool {
	return !slices.ContainsFunc(definitions, func(definition gardencorev1beta1.CapabilityDefinition) bool {
		return !sets.New(valuesOf(image, definition)...).HasAny(valuesOf(machine, definition)...)
	})
}

// preferred returns the candidates that rank first. A rank has one digit for
// each defined value, so that an earlier value outweighs all later ones.
func preferred[Ref any](candidates []Image[Ref], definitions []gardencorev1beta1.CapabilityDefinition) []Image[Ref] {
	var (
		best []Image[Ref]
		top  []byte
	)
	for _, image := range candidates {
		var rank []byte
		for _, definition := range definitions {
			for _, value := range definition.Values {
				rank = append(rank, 0)
				if slices.Contains(valuesOf(image.Capabilities, definition), value) {
					rank[len(rank)-1] = 1
				}
			}
		}
		switch bytes.Compare(rank, top) {
		case 1:
			best, top = []Image[Ref]{image}, rank
		case 0:
			best = append(best, image)
		}
	}
	return best
}
