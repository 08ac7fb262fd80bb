package adversary

import (
	"fmt"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// judge reads the cloud's ledger, and fails the run for each deleted VM that nobody
// has asked to delete. It reads no annotation and no state.
type judge struct {
	w *world
	// nodes has the VMs that have become nodes. MCM may stop before it has recorded
	// a new VM, and such a VM is rightly swept.
	nodes sets.Set[string]
	// named has the Machines that the autoscaler or the operator has asked to delete.
	named sets.Set[string]
	// outdated has the classes whose VMs a roll or a pool's removal is to delete.
	outdated sets.Set[string]
	// paused suspends that.
	paused bool
	// nameless counts the scale-downs whose victim's name cannot reach the destination.
	nameless int
	seen     actuatortest.Ledger
}

func newJudge(w *world) *judge {
	return &judge{w: w, nodes: sets.New[string](), named: sets.New[string](), outdated: sets.New[string]()}
}

func (j *judge) joined(providerID string) { j.nodes.Insert(providerID) }

// outdate permits the deletion of a deployment's VMs, as its class is now.
func (j *judge) outdate(deployment string) {
	for _, vm := range j.w.cloud.VMs() {
		if strings.HasPrefix(vm.Machine, deployment) {
			j.outdated.Insert(vm.Class)
		}
	}
}

// readLedger judges what a seed's MCM has just done, and reports whether the cloud has changed.
func (j *judge) readLedger(s *seed) bool {
	ledger := j.w.cloud.Ledger()
	news := ledger.Since(j.seen)
	j.seen = ledger
	for _, vm := range news.Deleted {
		j.w.note("MCM in %s: deleted the VM of %s", s.name, vm.Machine)
		switch {
		case !j.nodes.Has(vm.ID), j.named.Has(vm.Machine), j.outdated.Has(vm.Class) && !j.paused:
		case j.nameless > 0 && strings.HasPrefix(vm.Machine, mainDeployment):
			j.nameless--
		default:
			j.w.fail("lost VM: nobody asked to delete %s, and the MCM in %s did", vm.Machine, s.name)
		}
	}
	return len(news.Created)+len(news.Deleted) > 0
}

// unsettled says why the Shoot does not have one running Worker, or is "".
func (j *judge) unsettled() string {
	homes := j.w.seedsWhere((*seed).hasWorker)
	if len(homes) != 1 {
		return fmt.Sprintf("%d seeds have a Worker", len(homes))
	}
	home := homes[0]
	if !ready(home.worker()) || home.worker().DeletionTimestamp != nil || !home.mcmRuns() {
		return "the Worker in " + home.name + " does not run"
	}
	if len(home.worker().Finalizers) != 1 {
		return fmt.Sprintf("the Worker in %s has the finalizers %q", home.name, home.worker().Finalizers)
	}
	running := sets.New[string]()
	for _, machine := range home.machines() {
		if machine.Status.CurrentStatus.Phase != machinev1alpha1.MachineRunning || machine.DeletionTimestamp != nil {
			return machine.Name + " does not run"
		}
		running.Insert(machine.Spec.ProviderID)
	}
	for _, vm := range j.w.cloud.VMs() {
		if !running.Has(vm.ID) || j.outdated.Has(vm.Class) {
			return "the VM of " + vm.Machine + " is left over"
		}
	}
	return ""
}
