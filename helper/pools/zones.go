package pools

import (
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
)

// zoneAnnotation on a class names the zone that it was made for. Its node template
// cannot serve, because the provider may name the zone otherwise there.
const zoneAnnotation = "workerkit.github.io/zone"

// refuseMovedZones finds a class whose name now stands for another zone, as
// happens under [ZoneIndex] when a zone is removed or the list reordered. Its
// machines would stay where they are, and pass for those of the other zone.
func refuseMovedZones(groups []group, live map[string]*machinev1alpha1.MachineClass) error {
	for _, g := range groups {
		class := live[g.class.Name]
		if class == nil || class.DeletionTimestamp != nil {
			continue
		}
		if before, now := class.Annotations[zoneAnnotation], g.class.Annotations[zoneAnnotation]; before != "" && before != now {
			return delegate.WithCodes(fmt.Errorf("pool %q lists zone %q where it had %q, in which the machines of %s run: only append zones, and leave one by adding a new pool",
				g.pool.Name, now, before, g.deployment.Name), gardencorev1beta1.ErrorConfigurationProblem)
		}
	}
	return nil
}
