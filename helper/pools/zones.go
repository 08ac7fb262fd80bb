package pools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// movedZones returns an error for each deployment whose class names another zone, although
// nothing shows that it is of a removed one. Its machines might pass for the wrong zone's.
func (d *poolsDelegate) movedZones(ctx context.Context, classes []*machinev1alpha1.MachineClass) (map[string]error, error) {
	moved := map[string]error{}
	for _, g := range d.groups {
		i := slices.IndexFunc(classes, g.hadOtherZoneIn)
		if !d.naming.numbersZones() || i < 0 {
			continue
		}
		live, err := machines.Read(ctx, d.client, d.worker.Namespace, machines.Machines, client.MatchingLabels{machines.NameLabel: g.deployment.Name})
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(live.Machines, machines.HasVM) {
			moved[g.deployment.Name] = delegate.WithCodes(fmt.Errorf("pool %q lists zone %q where it had %q, in which the machines of %s run: "+
				"add the new zone first, and remove the old one afterwards; or correct nodeTemplate.zone of %s, if that is wrong",
				g.pool.Name, g.zone, classes[i].NodeTemplate.Zone, g.deployment.Name, kube.Describe(classes[i])), gardencorev1beta1.ErrorConfigurationProblem)
		}
	}
	return moved, nil
}

// hadOtherZoneIn reports whether the class is that of machines that the group
// would keep, and names another zone. A new class replaces a rolling pool's machines.
func (g group) hadOtherZoneIn(class *machinev1alpha1.MachineClass) bool {
	hash, ours := strings.CutPrefix(class.Name, g.deployment.Name+"-")
	kept := class.Name == g.class.Name || helper.UpdatesInPlace(g.pool) && ours && !strings.Contains(hash, "-")
	zone := machines.ZoneOf(class.NodeTemplate)
	return kept && g.zone != "" && zone != "" && zone != g.class.NodeTemplate.Zone && !machines.IsZone(zone, g.zone)
}
