package chaos

import (
	"bytes"
	"context"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// judge checks the invariants of a move on each write, and the ledger after
// each turn of an MCM.
type judge struct {
	*world
	// known has the VMs that a Machine has named. MCM may stop between creating
	// a VM and recording it, and such a VM is rightly swept.
	known sets.Set[string]
	// doomed has the Machines that an MCM has deleted, and finished those that
	// it has let go since.
	doomed, finished sets.Set[string]
	// outdated has the classes whose Machines may go.
	outdated sets.Set[string]
	// surplus counts the other Machines that may go, after scale-downs.
	surplus int
	// judged counts the deleted VMs that have been checked.
	judged int
	// snapshots spares decoding the same state for each write.
	snapshots map[string]*state.Snapshot
}

func newJudge(w *world) *judge {
	return &judge{
		world: w, snapshots: map[string]*state.Snapshot{},
		known: sets.New[string](), doomed: sets.New[string](), finished: sets.New[string](), outdated: sets.New[string](),
	}
}

func (j *judge) expect(held bool, format string, args ...any) {
	if !held {
		j.note("^^ violation")
		j.t.Errorf(format, args...)
	}
}

func (j *judge) outdate(s *site) {
	j.outdated.Insert(kube.Names(s.read(machines.Classes).Classes)...)
}

func marked(worker *extensionsv1alpha1.Worker) bool {
	return worker.Annotations["workerkit.github.io/replay"] == "done"
}

func replaying(worker *extensionsv1alpha1.Worker) bool {
	return strings.Contains(worker.Annotations["workerkit.github.io/stage"], `"replaying"`)
}

// sealed is the definition written again, so that a mistake in package lifecycle
// does not blind the judge.
func sealed(worker *extensionsv1alpha1.Worker) bool {
	request := workers.Request(worker)
	return !marked(worker) && (bytes.Contains(workers.State(worker), []byte(`"sealed":true`)) ||
		request == v1beta1constants.GardenerOperationWaitForState || request == v1beta1constants.GardenerOperationRestore ||
		workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore))
}

func (j *judge) snapshotOf(worker *extensionsv1alpha1.Worker) *state.Snapshot {
	raw := workers.State(worker)
	if j.snapshots[string(raw)] == nil {
		snapshot, err := state.Decode(raw)
		if !assert.NoError(j.t, err) {
			return &state.Snapshot{}
		}
		j.snapshots[string(raw)] = snapshot
	}
	return j.snapshots[string(raw)]
}

// watch carries out a call of the SDK.
func (j *judge) watch(p *process, s *site, call intercept.Call, do func() error) error {
	if !call.Writes() {
		p.readBack = p.readBack || call.Kind == "Worker"
		return do()
	}
	before := s.worker()
	if strings.HasPrefix(call.Kind, "Machine") {
		j.checkObjectWrite(p, s, before, call)
	}
	err := do()
	switch call.Kind {
	case "Worker":
		j.checkWorkerWrite(p, s, before, s.worker())
	case "Deployment":
		j.expect(s.MCM() != mcm.Running || before != nil && !sealed(before) && !workers.Migrated(before),
			"invariant 3: MCM was started in %s without the marker", s.name)
	}
	return err
}

func (j *judge) checkObjectWrite(p *process, s *site, worker *extensionsv1alpha1.Worker, call intercept.Call) {
	switch {
	case worker == nil:
		j.expect(false, "%s in %s, which has no Worker", call, s.name)
	case workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeMigrate) && (call.Verb == "delete" || sealed(worker)):
		j.checkRelease(p, s, worker, call)
	case workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore) && !marked(worker) && !replaying(worker):
		j.checkRelease(p, s, worker, call) // A Restore finishes its own seed's release first.
	case workers.Unfinished(worker, gardencorev1beta1.LastOperationTypeRestore) && !marked(worker):
		j.checkReplay(s, worker, call)
	default:
		j.expect(!sealed(worker), "invariant 2: %s in %s, whose Worker is sealed", call, s.name)
		j.expect(call.Verb != "create" || call.Kind != "Machine" && call.Kind != "MachineSet", "invariant 5: %s in %s after the replay", call, s.name)
	}
}

func (j *judge) checkRelease(p *process, s *site, worker *extensionsv1alpha1.Worker, call intercept.Call) {
	j.expect(sealed(worker) && p.readBack, "invariant 1: %s in %s before a sealed snapshot was read back", call, s.name)
	saved := kube.ByName(j.snapshotOf(worker).Machines())
	for _, machine := range kube.Filter(s.read(machines.Machines).Machines, machines.HasVM) {
		twin := saved[machine.Name]
		j.expect(twin != nil && twin.Spec.ProviderID == machine.Spec.ProviderID, "invariant 1: %s in %s while %s is not saved", call, s.name, machine.Name)
	}
	j.expect(call.Kind == "MachineClass" || len(s.read(machines.Classes).Classes) == 0, "invariant 8: %s in %s while a class is left", call, s.name)
	j.expect(call.Verb != "create", "invariant 2: %s in %s during a release", call, s.name)
	j.expect(!s.hasMCMPod(), "invariant 3: %s in %s while MCM runs", call, s.name)
}

func (j *judge) checkReplay(s *site, worker *extensionsv1alpha1.Worker, call intercept.Call) {
	j.expect(!s.hasMCMPod(), "invariant 3: %s in %s while MCM runs", call, s.name)
	j.expect(len(workers.State(worker)) > 0 || shoot.Hibernated(s.Cluster), "invariant 6: %s in %s without a state", call, s.name)
	if call.Kind == "Machine" {
		j.expect(call.Verb != "create" || !j.finished.Has(call.Name), "invariant 5: %s in %s, which an MCM had removed", call, s.name)
		return
	}
	live := s.read(machines.Machines | machines.Sets)
	present := sets.New(kube.Names(live.Machines)...).Insert(kube.Names(live.Sets)...)
	for _, saved := range j.snapshotOf(worker).MachineDeployments {
		first := kube.Names(kube.Pointers(saved.Machines))
		if call.Kind != "MachineSet" {
			first = append(first, kube.Names(kube.Pointers(saved.MachineSets))...)
		}
		j.expect(present.HasAll(first...), "invariant 4: %s in %s before all of %v exist", call, s.name, first)
	}
}

func (j *judge) checkWorkerWrite(p *process, s *site, before, after *extensionsv1alpha1.Worker) {
	switch {
	case before == nil:
	case after == nil:
		j.expect(slices.ContainsFunc(j.sites, func(other *site) bool { return other.worker() != nil && marked(other.worker()) }),
			"the Worker in %s was deleted before another seed had replayed its state", s.name)
	case !bytes.Equal(workers.State(before), workers.State(after)):
		p.readBack = false
		// Only the mover fills an empty Worker, or one that an earlier move left behind.
		handOver := p == j.mover && (len(workers.State(before)) == 0 || workers.Migrated(before))
		j.expect(handOver || j.sealsAgain(s, before, after) || !sealed(before) && !workers.Migrated(before), "invariant 2: the %s overwrote the sealed state in %s", p.name, s.name)
	}
}

// sealsAgain reports whether a sealed snapshot is replaced by another before any of its
// Machines has been released.
func (j *judge) sealsAgain(s *site, before, after *extensionsv1alpha1.Worker) bool {
	live, kept := kube.ByName(s.read(machines.Machines).Machines), kube.ByName(j.snapshotOf(after).Machines())
	return sealed(after) && !slices.ContainsFunc(j.snapshotOf(before).Machines(), func(saved *machinev1alpha1.Machine) bool {
		return !j.finished.Has(saved.Name) && (live[saved.Name] == nil || kept[saved.Name] == nil)
	})
}

// aroundMCM learns which VMs count, and checks that MCM has a reason to delete a Machine.
func (j *judge) aroundMCM(s *site) intercept.Around {
	return func(ctx context.Context, call intercept.Call, do func() error) error {
		// Without a finalizer, a deleted Machine cannot be read afterwards.
		machine, key := &machinev1alpha1.Machine{}, client.ObjectKey{Namespace: call.Namespace, Name: call.Name}
		if call.Verb == "delete" && call.Kind == "Machine" && s.Client.Get(ctx, key, machine) == nil && !j.doomed.Has(machine.Name) {
			j.doomed.Insert(machine.Name)
			if machines.HasVM(machine) && !j.outdated.Has(machine.Spec.Class.Name) {
				j.surplus--
				j.expect(j.surplus >= 0, "MCM in %s deleted the healthy Machine %s", s.name, machine.Name)
			}
		}
		if err := do(); err != nil || !call.Writes() || call.Subresource != "" {
			return err
		}
		j.note("MCM in %s: %s", s.name, call)
		if call.Kind == "Pod" {
			j.expect(len(kube.Filter(j.sites, (*site).hasMCMPod)) <= 1, "invariant 3: MCM runs in two seeds")
		}
		if call.Kind != "Machine" {
			return nil
		}
		if err := s.Client.Get(ctx, key, machine); err != nil {
			j.finished.Insert(call.Name)
			return client.IgnoreNotFound(err)
		}
		j.known.Insert(machine.Spec.ProviderID)
		return nil
	}
}

// watchCloud lets MCM act, and checks that it swept no VM that was in use.
func (j *judge) watchCloud(s *site, act func() error) {
	assert.NoError(j.t, act())
	deleted := j.shoot.Cloud.Ledger().Deleted
	for _, vm := range deleted[j.judged:] {
		j.expect(!j.known.Has(vm.ID) || j.doomed.Has(vm.Machine), "MCM in %s swept the VM of %s", s.name, vm.Machine)
	}
	j.judged = len(deleted)
}
