package component

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

// readSnapshot finds what was handed over, if an earlier call has done that.
func (m *move) readSnapshot() (err error) {
	from := &m.destination
	if m.source.end.Record.To != "" {
		from = &m.source
	}
	if m.result.Snapshot, err = state.Decode(workers.State(from.worker)); err != nil {
		return fmt.Errorf("%s in the %s: %w", kube.Describe(from.worker), from.role, err)
	}
	return nil
}

// verify compares the destination with the snapshot that the source has handed over. A
// source that has lost to a newer state has handed over none.
func (m *move) verify(ctx context.Context) error {
	if m.source.end.Record.To == "" {
		return nil
	}
	if err := m.readSnapshot(); err != nil {
		return err
	}
	live, err := machines.Read(ctx, m.destination.client, m.destination.values.Namespace, machines.Tree)
	if err != nil {
		return err
	}
	found := compare(m.result.Snapshot, arrival{
		live: live, published: m.destination.worker.Status.MachineDeployments, restoredAgain: m.destination.end.RestoredAgain(m.source.end),
	}, func(deployment string) bool { return workers.Abandons(m.source.worker, deployment) })
	m.result.Kept, m.result.Retired = found.kept, found.retired
	if len(found.lost) > 0 {
		return fmt.Errorf("the destination lacks the Machines %s, or has them on other VMs, and no deletion, roll or scale-down explains that, so the source keeps its snapshot; "+
			"if they were rightly replaced, annotate the source's Worker with %s=%s",
			prose.List(found.lost), restore.AbandonAnnotation, strings.Join(found.deployments, ","))
	}
	m.progress(fmt.Sprintf("Verified the destination: %s kept, %d retired", prose.Count(len(found.kept), "machine"), len(found.retired)))
	return nil
}

// arrival is what the destination has.
type arrival struct {
	live      *machines.Objects
	published []extensionsv1alpha1.MachineDeployment
	// restoredAgain says that its deployments have been created anew since they arrived.
	restoredAgain bool
}

// resized reports whether a deployment may have had any size since it arrived.
func (a arrival) resized(now *machinev1alpha1.MachineDeployment) bool {
	return a.restoredAgain || now.Generation > 2
}

// comparison sorts the saved Machines by what has become of them.
type comparison struct {
	kept, retired, lost []string
	// deployments are those of the lost ones.
	deployments []string
}

// compare takes a deployment for removed only if the Worker no longer publishes it.
func compare(snapshot *state.Snapshot, a arrival, givenUp func(deployment string) bool) comparison {
	var c comparison
	present, deployments := kube.ByName(a.live.Machines), kube.ByName(a.live.Deployments)
	for _, name := range slices.Sorted(maps.Keys(snapshot.MachineDeployments)) {
		saved, now := snapshot.MachineDeployments[name], deployments[name]
		removed := (now == nil || now.DeletionTimestamp != nil) &&
			!slices.ContainsFunc(a.published, func(d extensionsv1alpha1.MachineDeployment) bool { return d.Name == name })
		var gone, lost []string
		for _, machine := range kube.Pointers(saved.Machines) {
			twin := present[machine.Name]
			switch {
			case twin != nil && twin.Spec.ProviderID != machine.Spec.ProviderID && twin.Labels[machines.RecoveredLabel] == machines.Replaced:
				c.retired = append(c.retired, machine.Name) // The cloud had lost its VM.
			case twin != nil && machine.Spec.ProviderID != "" && twin.Spec.ProviderID != machine.Spec.ProviderID:
				lost = append(lost, machine.Name)
			case twin != nil && twin.DeletionTimestamp == nil:
				c.kept = append(c.kept, machine.Name)
			case removed, deletionIsExpected(machine, now):
				c.retired = append(c.retired, machine.Name)
			default:
				gone = append(gone, machine.Name)
			}
		}
		if now != nil && (a.resized(now) || len(gone) <= scaledDown(saved, now, c.kept)) {
			c.retired, gone = append(c.retired, gone...), nil
		}
		lost = append(lost, gone...)
		switch {
		case givenUp(name):
			c.retired = append(c.retired, lost...)
		case len(lost) > 0:
			c.lost, c.deployments = append(c.lost, lost...), append(c.deployments, name)
		}
	}
	slices.Sort(c.kept)
	slices.Sort(c.retired)
	return c
}

// scaledDown counts the saved Machines that a scale-down may have taken. MCM may choose
// a saved Machine over a newer one. Those with a reason of their own do not count, because
// it must not explain another Machine too.
func scaledDown(saved *state.Deployment, now *machinev1alpha1.MachineDeployment, kept []string) int {
	// The sets and Machines may not have followed a scale-down when they were saved.
	class := now.Spec.Template.Spec.Class.Name
	largest, inSets := int(saved.Replicas), 0
	for _, set := range saved.MachineSets {
		if sized, err := strconv.Atoi(set.Annotations[machines.DesiredReplicasAnnotation]); err == nil && set.Spec.Replicas > 0 {
			largest = max(largest, sized)
		}
		if set.Spec.Template.Spec.Class.Name == class {
			inSets += int(set.Spec.Replicas)
		}
	}
	surplus := max(largest, inSets) - int(min(saved.Replicas, now.Spec.Replicas))
	members := kube.Filter(kube.Pointers(saved.Machines), func(m *machinev1alpha1.Machine) bool {
		return m.Annotations[state.DeletingAnnotation] == "" && m.Spec.Class.Name == class
	})
	if len(saved.MachineSets) > 0 {
		surplus += max(len(members)-inSets, 0)
	}
	picked := kube.Filter(members, func(m *machinev1alpha1.Machine) bool {
		return deletionIsExpected(m, now) && !slices.Contains(kept, m.Name)
	})
	return max(surplus-len(picked), 0)
}

// deletionIsExpected reports whether a saved Machine was being deleted or picked for that, or has
// another class than its deployment.
func deletionIsExpected(saved *machinev1alpha1.Machine, now *machinev1alpha1.MachineDeployment) bool {
	return saved.Annotations[state.DeletingAnnotation] != "" || saved.Annotations[machines.PriorityAnnotation] == "1" ||
		now != nil && now.Spec.Template.Spec.Class.Name != saved.Spec.Class.Name
}
