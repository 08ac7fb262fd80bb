package adversary

import (
	"fmt"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/apistore"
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
	// removed has the Machines that MCM has removed after their VM, since the ledger was read.
	removed sets.Set[string]
	seen    actuatortest.Ledger

	// The rest is empty until a seed dies.

	// surplus counts by deployment the VMs over its maximum.
	surplus map[string]int
	// unmarked has the Machines whose deletion a restored snapshot shows only as one too many.
	unmarked sets.Set[string]
	// replaced has those of them in whose place MCM has deleted another.
	replaced sets.Set[string]
	// unverified has the VMs that were adopted without a snapshot.
	unverified sets.Set[string]
}

func newJudge(w *world) *judge {
	return &judge{
		w: w, nodes: sets.New[string](), named: sets.New[string](), outdated: sets.New[string](), removed: sets.New[string](),
		surplus: map[string]int{}, unmarked: sets.New[string](), replaced: sets.New[string](), unverified: sets.New[string](),
	}
}

func (j *judge) joined(providerID string) { j.nodes.Insert(providerID) }

func (j *judge) machineRemoved(name string) {
	if !j.hasVM(name) {
		j.removed.Insert(name)
	}
}

func (j *judge) hasVM(machine string) bool {
	return slices.ContainsFunc(j.w.cloud.VMs(), func(vm actuatortest.VM) bool { return vm.Machine == machine })
}

// swept reports whether a VM that was just deleted had no terminating Machine.
func (j *judge) swept(s *seed, vm actuatortest.VM) bool {
	machine := apistore.Peek[*machinev1alpha1.Machine](s.store, vm.Machine)
	return !j.removed.Has(vm.Machine) && (machine == nil || machine.DeletionTimestamp == nil)
}

// missedByGardenlet reports whether the VM is of a removed pool, which gardenlet's snapshot
// may lack, while no lister could find it.
func (j *judge) missedByGardenlet(vm actuatortest.VM) bool {
	w := j.w
	return w.gardenlet != nil && !w.lists && w.deaths == 0 && len(w.spec.Pools) == 1 && deploymentOf(vm.Machine) == sideDeployment
}

func deploymentOf(machine string) string {
	if strings.HasPrefix(machine, mainDeployment) {
		return mainDeployment
	}
	return sideDeployment
}

// allowSurplus permits draining as many VMs as each deployment now has over its maximum.
func (j *judge) allowSurplus() {
	j.surplus = map[string]int{mainDeployment: -mainMaximum, sideDeployment: -sideSize}
	for _, vm := range j.w.cloud.VMs() {
		j.surplus[deploymentOf(vm.Machine)]++
	}
}

// allowForgetting permits what follows from the gaps of a state that is restored after a death.
func (j *judge) allowForgetting(saved contents, exists bool) {
	j.paused = j.paused && saved.pause
	j.unmarked.Insert(filter(saved.unmarked, j.hasVM)...)
	if !exists {
		for _, vm := range j.w.cloud.VMs() {
			j.unverified.Insert(vm.ID)
		}
	}
}

// takesPlaceOfUnmarked lets one VM be deleted for each unmarked Machine of its deployment.
func (j *judge) takesPlaceOfUnmarked(vm actuatortest.VM) bool {
	for _, name := range sets.List(j.unmarked.Difference(j.replaced)) {
		if deploymentOf(name) == deploymentOf(vm.Machine) && j.hasVM(name) {
			j.replaced.Insert(name)
			return true
		}
	}
	return false
}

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
		case !j.nodes.Has(vm.ID):
		case j.swept(s, vm) && !j.missedByGardenlet(vm):
			j.w.fail("lost VM: the MCM in %s swept %s", s.name, vm.Machine)
		case j.named.Has(vm.Machine), j.outdated.Has(vm.Class) && !j.paused:
		case j.nameless > 0 && strings.HasPrefix(vm.Machine, mainDeployment):
			j.nameless--
		case j.surplus[deploymentOf(vm.Machine)] > 0, j.takesPlaceOfUnmarked(vm):
		default:
			j.w.fail("lost VM: nobody asked to delete %s, and the MCM in %s did", vm.Machine, s.name)
		}
		j.surplus[deploymentOf(vm.Machine)]--
	}
	clear(j.removed)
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
		kept := j.unverified.Has(vm.ID) && len(j.w.spec.Pools) > 1
		if !running.Has(vm.ID) || j.outdated.Has(vm.Class) && !kept {
			return "the VM of " + vm.Machine + " is left over"
		}
	}
	return ""
}
