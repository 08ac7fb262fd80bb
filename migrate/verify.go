package migrate

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// verify holds invariant 1. It runs before each round of releases.
func (m *migration) verify(ctx context.Context, live []*machinev1alpha1.Machine) error {
	if err := workers.Refresh(ctx, m.client, m.worker); err != nil {
		return err
	}
	if !seal.Sealed(m.worker) {
		return fmt.Errorf("%w: the state of %s lost its seal before the release; stop whatever else writes status.state, and migrate again",
			ErrUnsaved, kube.Describe(m.worker))
	}
	stored, err := storedSnapshot(m.worker)
	if err != nil {
		return err
	}
	if err := requireSaved(m.worker, stored, live); err != nil {
		return err
	}
	if m.result.Snapshot == nil {
		m.result.Snapshot, m.result.LeftOut = stored, leftOut(stored, live)
	}
	return nil
}

// leftOut returns the Machines that may be released unsaved.
func leftOut(snapshot *state.Snapshot, live []*machinev1alpha1.Machine) (omissions []state.Omission) {
	for _, machine := range unsaved(snapshot, live) {
		if !machines.HasVM(machine) {
			omissions = append(omissions, state.Omission{Machine: machine.Name, Reason: "it has neither a provider ID nor a node"})
		}
	}
	return omissions
}

func requireSaved(worker *extensionsv1alpha1.Worker, snapshot *state.Snapshot, live []*machinev1alpha1.Machine) error {
	lost := kube.Filter(unsaved(snapshot, live), machines.HasVM)
	if len(lost) == 0 {
		return nil
	}
	remedy := "give each an existing MachineSet as its owner, or delete it while machine-controller-manager runs"
	if seal.Sealed(worker) {
		remedy = "they appeared after the state was sealed, so restore the Worker in this seed, and then migrate it again"
	}
	return fmt.Errorf("%w: the snapshot of %s lacks %s (%s), whose VMs the next seed would delete; %s",
		ErrUnsaved, kube.Describe(worker), prose.Count(len(lost), "Machine"), prose.List(kube.Names(lost)), remedy)
}

// unsaved returns the Machines that the snapshot lacks, or has with another VM.
func unsaved(snapshot *state.Snapshot, live []*machinev1alpha1.Machine) []*machinev1alpha1.Machine {
	saved := kube.ByName(snapshot.Machines())
	return kube.Filter(live, func(machine *machinev1alpha1.Machine) bool {
		twin := saved[machine.Name]
		return twin == nil || machine.Spec.ProviderID != "" && machine.Spec.ProviderID != twin.Spec.ProviderID
	})
}
