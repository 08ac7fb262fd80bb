package migrate

import (
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/internal/carry"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// decision is the snapshot to hand over.
type decision struct {
	snapshot *state.Snapshot
	// encoded is nil if the snapshot is the stored one, which stays as it is.
	encoded []byte
}

func decide(seen observation) (decision, error) {
	worker := seen.Worker()
	if seen.captured == nil {
		stored, err := storedSnapshot(worker)
		if err != nil {
			return decision{}, err
		}
		return decision{snapshot: stored}, requireSaved(worker, stored, needingSnapshot(seen.View, seen.maybeUnsaved), restoreFirst)
	}
	sealed := *seen.captured
	sealed.Sealed, sealed.LeftOut = true, nil // as it will be read back
	if err := requireSaved(worker, &sealed, seen.maybeUnsaved, giveAnOwner); err != nil {
		return decision{}, err
	}
	if seen.Phase() == lifecycle.Sealed {
		if err := keepClasses(&sealed, worker); err != nil {
			return decision{}, err
		}
	}
	encoded, err := state.Encode(&sealed)
	if err == nil {
		encoded, err = seen.Stamp(encoded)
	}
	if err != nil {
		return decision{}, fmt.Errorf("%s: %w", kube.Describe(worker), err)
	}
	return decision{&sealed, encoded}, state.CheckSize(worker, encoded)
}

// keepClasses is for a snapshot that is sealed again after the classes were released.
func keepClasses(snapshot *state.Snapshot, worker *extensionsv1alpha1.Worker) error {
	stored, err := storedSnapshot(worker)
	if err != nil {
		return err
	}
	for name, saved := range snapshot.MachineDeployments {
		if earlier := stored.MachineDeployments[name]; earlier != nil {
			carry.KeepClasses(saved.MachineSets, earlier.MachineSets)
		}
	}
	return nil
}

func storedSnapshot(worker *extensionsv1alpha1.Worker) (*state.Snapshot, error) {
	stored, err := state.Decode(workers.State(worker))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kube.Describe(worker), err)
	}
	return stored, nil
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

// The remedies for [ErrUnsaved].
const (
	giveAnOwner  = "give each an existing MachineSet as its owner, or delete it while machine-controller-manager runs"
	restoreFirst = "they appeared after the final snapshot was saved, so restore the Worker in this seed, and then migrate it again"
)

// needingSnapshot leaves out the Machines that a stale replica has replayed from an older
// snapshot, beside a Worker that cannot be restored, and those that an unfinished replay
// has adopted from the cloud's list, as the next one will. No MCM has served either.
func needingSnapshot(view *lifecycle.View, live []*machinev1alpha1.Machine) []*machinev1alpha1.Machine {
	return kube.Filter(live, func(m *machinev1alpha1.Machine) bool {
		adopted := m.Labels[machines.RecoveredLabel] != "" && !view.Active()
		return m.Status.CurrentStatus.Phase != "" || view.Phase() != lifecycle.Standby && !adopted
	})
}

func requireSaved(worker *extensionsv1alpha1.Worker, snapshot *state.Snapshot, live []*machinev1alpha1.Machine, remedy string) error {
	lost := kube.Filter(unsaved(snapshot, live), machines.HasVM)
	if len(lost) == 0 {
		return nil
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
