package chaos

import (
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/rollout"
)

// rollJudge checks the bounds of one episode after each step of MCM. Scaling moves the
// bounds: each replica that is added raises the upper one, and each that is taken away
// lowers the lower one.
type rollJudge struct {
	run    *rollRun
	staged bool
	// mayReplace says that a roll, a scale-down or a hibernation deletes machines too.
	mayReplace bool
	// interrupted says that there was a pause or a move. A replacement does not wait for a drain that began before.
	interrupted bool
	// pause is nil unless one is applied.
	pause *pauseWatch

	replicas              map[string]int
	initial, added, taken int
	// leftSurge has the surge that each removed deployment was using. It stays until that is drained.
	leftSurge map[string]int
	joined    sets.Set[string]
	lastVMs   int
}

// pauseWatch has the counts at the beginning of a pause.
type pauseWatch struct {
	ledger                actuatortest.Ledger
	added, taken, surplus int
	updating              sets.Set[string]
}

func newRollJudge(r *rollRun, staged bool) *rollJudge {
	j := &rollJudge{run: r, staged: staged, replicas: map[string]int{}, leftSurge: map[string]int{}, joined: sets.New[string]()}
	j.observe()
	j.initial, j.added = j.added, 0
	return j
}

func (j *rollJudge) observe() *machines.Objects {
	live, err := machines.Read(j.run.ctx, j.run.site.Client, j.run.site.Namespace, machines.Tree)
	require.NoError(j.run.t, err)
	now := map[string]int{}
	groups, _ := live.Groups()
	for _, d := range live.Deployments {
		if _, known := j.leftSurge[d.Name]; !known && isRemoved(d) {
			j.leftSurge[d.Name] = min(max(len(groups[d.Name].Machines)-j.replicas[d.Name], 0), j.run.pool().MaxSurge.IntValue())
		}
		if d.DeletionTimestamp == nil {
			now[d.Name] = int(d.Spec.Replicas)
			j.added += max(now[d.Name]-j.replicas[d.Name], 0)
		}
	}
	for name, before := range j.replicas {
		j.taken += max(before-now[name], 0)
	}
	j.replicas = now
	j.joined.Insert(kube.Names(kube.Filter(live.Machines, machines.Serves))...)
	return live
}

func isRemoved(d *machinev1alpha1.MachineDeployment) bool {
	return d.DeletionTimestamp != nil || rollout.HeldBy(d) == rollout.ByRemoval
}

func isUpdating(machine *machinev1alpha1.Machine) bool {
	return machines.InPlaceReason(machine) == machinev1alpha1.SelectedForUpdate
}

func (j *rollJudge) watchPause() {
	live := j.observe()
	j.pause = &pauseWatch{
		ledger: j.run.shoot.Cloud.Ledger(), added: j.added, taken: j.taken, updating: sets.New(kube.Names(kube.Filter(live.Machines, isUpdating))...),
	}
	groups, strays := live.Groups()
	j.pause.surplus = len(strays)
	for name, group := range groups {
		j.pause.surplus += max(len(group.Machines)-j.replicas[name], 0)
	}
}

func (j *rollJudge) check() {
	live := j.observe()
	if vms := len(j.run.shoot.Cloud.VMs()); vms != j.lastVMs {
		j.lastVMs = vms
		j.run.noteState("MCM")
	}
	if j.staged {
		j.checkPace(live)
	}
	if j.pause != nil {
		j.checkPause(live)
	}
}

func (j *rollJudge) checkPace(live *machines.Objects) {
	t, pool := j.run.t, j.run.pool()
	ceiling := j.initial + j.added + pool.MaxSurge.IntValue()
	for _, surge := range j.leftSurge {
		ceiling += surge
	}
	if j.interrupted {
		terminating := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool { return m.DeletionTimestamp != nil })
		ceiling += min(len(terminating), pool.MaxUnavailable.IntValue())
	}
	require.LessOrEqual(t, len(j.run.shoot.Cloud.VMs()), ceiling, "too many VMs")
	serving := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool {
		return m.DeletionTimestamp == nil && j.joined.Has(m.Name) && !isUpdating(m)
	})
	require.GreaterOrEqual(t, len(serving), j.initial-j.taken-pool.MaxUnavailable.IntValue(), "too few machines serve")
	if j.mayReplace {
		return
	}
	draining, deployments := map[string]int{}, kube.ByName(live.Deployments)
	for _, machine := range live.Machines {
		d := deployments[machine.Labels[machines.NameLabel]]
		if d != nil && machine.DeletionTimestamp != nil && isRemoved(d) {
			draining[rollout.PoolOf(d)]++
			require.LessOrEqual(t, draining[rollout.PoolOf(d)], max(pool.MaxUnavailable.IntValue(), 1), "too many machines are drained at once")
		}
	}
}

// checkPause allows for scaling, and for the end of a replacement whose new VM exists already.
func (j *rollJudge) checkPause(live *machines.Objects) {
	t, since := j.run.t, j.run.shoot.Cloud.Ledger().Since(j.pause.ledger)
	require.LessOrEqual(t, len(since.Created), j.added-j.pause.added, "VMs were created in a pause")
	require.LessOrEqual(t, len(since.Deleted), j.taken-j.pause.taken+j.pause.surplus, "VMs were deleted in a pause")
	require.Subset(t, sets.List(j.pause.updating), kube.Names(kube.Filter(live.Machines, isUpdating)), "an update in place began in a pause")
}
