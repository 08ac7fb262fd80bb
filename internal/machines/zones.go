package machines

import (
	"context"
	"maps"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
)

// NoZone fills the zone of a class's node template, which MCM requires, if there is none.
const NoZone = "no-zone"

// ZoneOf returns the zone of a node template, which may be nil, or "" if it names none.
func ZoneOf(template *machinev1alpha1.NodeTemplate) string {
	if template == nil || template.Zone == NoZone {
		return ""
	}
	return template.Zone
}

// ZoneIn returns the zone in a node's labels, or "". Providers set their CSI driver's label for it.
func ZoneIn(nodeLabels map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(nodeLabels)) {
		if strings.HasPrefix(key, "topology.") && strings.HasSuffix(key, "/zone") {
			return nodeLabels[key]
		}
	}
	return ""
}

// IsZone reports whether a class's or a node's zone is the one that a pool lists. On Azure,
// zone "1" of a pool is "westeurope-1" there.
func IsZone(found, listed string) bool {
	return found == listed || strings.HasSuffix(found, "-"+listed)
}

type savedClassesKey struct{}

// WithSavedClasses tells a delegate of package pools, during a restore, which classes the
// former seed had. They show which deployment stands for which zone.
func WithSavedClasses(ctx context.Context, classes []*machinev1alpha1.MachineClass) context.Context {
	return context.WithValue(ctx, savedClassesKey{}, classes)
}

// SavedClasses returns what [WithSavedClasses] was given.
func SavedClasses(ctx context.Context) []*machinev1alpha1.MachineClass {
	classes, _ := ctx.Value(savedClassesKey{}).([]*machinev1alpha1.MachineClass)
	return classes
}
