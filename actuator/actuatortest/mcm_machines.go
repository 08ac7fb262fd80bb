package actuatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// sweep deletes the VMs that have no Machine, or whose settled Machine has another.
func (v *view) sweep() []action {
	if !v.canListVMs() {
		return nil
	}
	known := kube.ByName(v.Machines)
	var actions []action
	for _, vm := range v.vms {
		machine := known[vm.Machine]
		orphan := machine == nil || machine.Spec.ProviderID != vm.ID && !preserved(machine) &&
			phaseOf(machine) != "" && phaseOf(machine) != machinev1alpha1.MachineCrashLoopBackOff
		if orphan && v.cloud.FaultFor(vm.Machine).DeleteError == nil {
			actions = append(actions, func(ctx context.Context) error { return v.cloud.deleteVM(ctx, vm.ID) })
		}
	}
	return actions
}

func (v *view) runMachines() (actions []action) {
	vms := map[string]VM{}
	for _, vm := range v.vms {
		vms[vm.ID], vms[vm.Machine] = vm, vm
	}

	for _, machine := range v.Machines {
		vm, held := vms[cmp.Or(machine.Spec.ProviderID, machine.Name)], machines.Held(machine)
		class := v.access[machine.Spec.Class.Name]
		var next action
		switch {
		case !held && !deleted(machine):
			next = v.hold(machine, machines.Finalizer)
		case !held || !class.served:
		case deleted(machine):
			if class.credentials {
				next = v.terminate(machine, vm)
			}
		case machine.Spec.ProviderID != "":
			next = v.monitor(machine, vm)
		case class.userData && class.credentials:
			next = v.launch(machine, vm)
		case class.userData:
			next = v.enter(machine, machinev1alpha1.MachineCrashLoopBackOff, machinev1alpha1.MachineOperationCreate,
				fmt.Errorf("the driver got no credentials: they must be in a secret in namespace %s", v.namespace))
		}
		if next != nil {
			actions = append(actions, next)
		}
	}
	return actions
}

func (v *view) launch(machine *machinev1alpha1.Machine, vm VM) action {
	if err := v.cloud.FaultFor(machine.Name).CreateError; err != nil && vm.ID == "" {
		return v.enter(machine, machinev1alpha1.MachineCrashLoopBackOff, machinev1alpha1.MachineOperationCreate, err)
	}
	if vm.ID == "" {
		// A step of its own: MCM may stop before it has recorded the VM.
		return func(ctx context.Context) error { return v.createVM(ctx, machine) }
	}
	return edit(v.MCM, machine, func(m *machinev1alpha1.Machine) {
		m.Spec.ProviderID = vm.ID
		metav1.SetMetaDataLabel(&m.ObjectMeta, machinev1alpha1.NodeLabelKey, m.Name)
	})
}

func (v *view) createVM(ctx context.Context, machine *machinev1alpha1.Machine) error {
	if v.cloud.driver == nil {
		_, err := v.cloud.CreateVM(machine.Name, machine.Spec.Class.Name)
		return err
	}
	class := kube.ByName(v.Classes)[machine.Spec.Class.Name]
	secret, err := driverSecret(ctx, v.client, class)
	if err != nil {
		return err
	}
	return v.cloud.createThroughDriver(ctx, machine.Name, class, secret)
}

func (v *view) monitor(machine *machinev1alpha1.Machine, vm VM) action {
	switch {
	case vm.ID == "":
		return v.enter(machine, machinev1alpha1.MachineFailed, machinev1alpha1.MachineOperationHealthCheck, errors.New("the node has stopped reporting"))
	case v.cloud.Boot(vm):
		return v.enter(machine, machinev1alpha1.MachineRunning, machinev1alpha1.MachineOperationCreate, nil)
	default:
		return v.enter(machine, machinev1alpha1.MachinePending, machinev1alpha1.MachineOperationCreate, nil)
	}
}

func (v *view) terminate(machine *machinev1alpha1.Machine, vm VM) action {
	switch fault := v.cloud.FaultFor(machine.Name); {
	case fault.StallDrain:
		return v.enter(machine, machinev1alpha1.MachineTerminating, machinev1alpha1.MachineOperationDelete, nil)
	case vm.ID == "":
		return v.letGo(machine)
	case fault.DeleteError != nil:
		return v.enter(machine, machinev1alpha1.MachineTerminating, machinev1alpha1.MachineOperationDelete, fault.DeleteError)
	default:
		return func(ctx context.Context) error { return v.cloud.deleteVM(ctx, vm.ID) }
	}
}

// enter returns the action that records a phase, and nil if it is recorded.
func (v *view) enter(machine *machinev1alpha1.Machine, phase machinev1alpha1.MachinePhase, operation machinev1alpha1.MachineOperationType, failure error) action {
	last := machinev1alpha1.LastOperation{Type: operation, State: machinev1alpha1.MachineStateSuccessful}
	if failure != nil {
		last.State, last.Description = machinev1alpha1.MachineStateFailed, failure.Error()
	}
	if phaseOf(machine) == phase && machine.Status.LastOperation == last {
		return nil
	}
	return editStatus(v.MCM, machine, func(m *machinev1alpha1.Machine) { m.Status.CurrentStatus.Phase, m.Status.LastOperation = phase, last })
}

func phaseOf(machine *machinev1alpha1.Machine) machinev1alpha1.MachinePhase {
	return machine.Status.CurrentStatus.Phase
}

func available(machine *machinev1alpha1.Machine) bool {
	return phaseOf(machine) == machinev1alpha1.MachineRunning && !deleted(machine)
}

func preserved(machine *machinev1alpha1.Machine) bool {
	return machine.Status.CurrentStatus.PreserveExpiryTime != nil
}

func count[T any](items []T, match func(T) bool) int32 {
	return int32(len(kube.Filter(items, match)))
}
