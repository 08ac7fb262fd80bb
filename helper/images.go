package helper

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/shoot"
)

// ErrImageNotFound means that no image fits a pool.
var ErrImageNotFound = errors.New("machine image not found")

// Image is one flavor of a machine image in one cloud. Ref is the provider's
// way to refer to it, such as an AMI.
type Image[Ref any] struct {
	Name, Version string
	// Architecture, if set, limits the flavor to pools of that architecture.
	Architecture string
	// Capabilities limit the flavor to machine types that share a value of each.
	Capabilities gardencorev1beta1.Capabilities
	Ref          Ref
}

// FindImage picks a pool's image from those that the CloudProfile offers. If
// none fits, it falls back on those recorded in the Worker's status, so that a
// withdrawn image keeps working.
//
// If several flavors fit the pool's machine type, the order of the
// CloudProfile's capabilities and of their values decides. A tie is an error.
func FindImage[Ref any](pool extensionsv1alpha1.WorkerPool, cluster *delegate.Cluster, offered, recorded []Image[Ref]) (Image[Ref], error) {
	definitions, machine := capabilitiesOf(pool.MachineType, cluster)
	architecture := ptr.Deref(pool.Architecture, v1beta1constants.ArchitectureAMD64)
	fits := func(image Image[Ref]) bool {
		return image.Name == pool.MachineImage.Name && image.Version == pool.MachineImage.Version &&
			cmp.Or(image.Architecture, architecture) == architecture && compatible(image.Capabilities, machine, definitions)
	}
	candidates := kube.Filter(offered, fits)
	if len(candidates) == 0 {
		candidates = kube.Filter(recorded, fits)
	}
	wanted := fmt.Sprintf("%s %s for pool %q (%s, %s)", pool.MachineImage.Name, pool.MachineImage.Version, pool.Name, pool.MachineType, architecture)
	var err error
	switch best := preferred(candidates, definitions); len(best) {
	case 0:
		err = fmt.Errorf("%w: %s is neither in the CloudProfile nor in the Worker's status; add it there, or choose another", ErrImageNotFound, wanted)
	case 1:
		return best[0], nil
	default:
		err = fmt.Errorf("%d flavors of image %s fit equally well: give them distinct capabilities in the CloudProfile", len(best), wanted)
	}
	return Image[Ref]{}, delegate.WithCodes(err, gardencorev1beta1.ErrorConfigurationProblem)
}

func capabilitiesOf(machineType string, cluster *delegate.Cluster) ([]gardencorev1beta1.CapabilityDefinition, gardencorev1beta1.Capabilities) {
	if cluster == nil || cluster.CloudProfile == nil {
		return nil, nil
	}
	spec := &cluster.CloudProfile.Spec
	return spec.MachineCapabilities, shoot.MachineType(spec.MachineTypes, machineType).Capabilities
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
