package helper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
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
// CloudProfile's capabilities and of their values decides. After that, a flavor
// that names the architecture wins over one that does not. A tie is an error.
//
// If the CloudProfile lacks the machine type, its capabilities are unknown. Only
// the pool's architecture and the recorded flavors can then decide.
func FindImage[Ref any](pool extensionsv1alpha1.WorkerPool, cluster *delegate.Cluster, offered, recorded []Image[Ref]) (Image[Ref], error) {
	definitions, machine := capabilitiesOf(pool.MachineType, cluster)
	architecture := ptr.Deref(pool.Architecture, v1beta1constants.ArchitectureAMD64)
	known := machine.Name != ""
	fits := func(image Image[Ref]) bool {
		return image.Name == pool.MachineImage.Name && image.Version == pool.MachineImage.Version &&
			cmp.Or(image.Architecture, architecture) == architecture &&
			compatible(image.Capabilities, machine.Capabilities, definitions) &&
			(known || runsOn(image.Capabilities, architecture))
	}
	best, recorded := kube.Filter(offered, fits), kube.Filter(recorded, fits)
	if len(best) == 0 {
		best = recorded
	}
	remedy := "give them distinct capabilities in the CloudProfile"
	if known {
		best = preferred(best, definitions)
	} else {
		remedy = "add the machine type to the CloudProfile, and give them distinct capabilities there"
		best = narrow(best, func(image Image[Ref]) bool { return slices.ContainsFunc(recorded, image.sameCapabilities) })
	}
	best = narrow(best, func(image Image[Ref]) bool { return image.Architecture != "" })

	wanted := fmt.Sprintf("%s %s for pool %q (%s, %s)", pool.MachineImage.Name, pool.MachineImage.Version, pool.Name, pool.MachineType, architecture)
	var err error
	switch len(best) {
	case 0:
		err = fmt.Errorf("%w: %s is neither in the CloudProfile nor in the Worker's status; add it there, or choose another", ErrImageNotFound, wanted)
	case 1:
		return best[0], nil
	default:
		err = fmt.Errorf("%d flavors of image %s fit equally well: %s", len(best), wanted, remedy)
	}
	return Image[Ref]{}, delegate.WithCodes(err, gardencorev1beta1.ErrorConfigurationProblem)
}

// DefaultArchitecture returns a copy of images in which those with neither an
// architecture nor capabilities have the given architecture. Without it, they fit
// any pool. Use it on both lists of [FindImage].
func DefaultArchitecture[Ref any](images []Image[Ref], architecture string) []Image[Ref] {
	images = slices.Clone(images)
	for i, image := range images {
		if image.Architecture == "" && len(image.Capabilities) == 0 {
			images[i].Architecture = architecture
		}
	}
	return images
}

// narrow returns the images that pass the test, or all of them if none does.
func narrow[Ref any](images []Image[Ref], test func(Image[Ref]) bool) []Image[Ref] {
	if passed := kube.Filter(images, test); len(passed) > 0 {
		return passed
	}
	return images
}

func (i Image[Ref]) sameCapabilities(other Image[Ref]) bool {
	return equality.Semantic.DeepEqual(i.Capabilities, other.Capabilities)
}
