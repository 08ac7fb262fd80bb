package adversary

import (
	"encoding/json"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/component"
)

const (
	priorityAnnotation = "machinepriority.machine.sapcloud.io"
	emptyState         = `{"machineDeployments":{}}`
)

// contents is what a machine state can know, judged by who took it and when.
type contents struct {
	// pause says that it was taken from a paused roll, by somebody who saves that.
	pause bool
	// unmarked has the Machines that somebody had asked to delete, and that do not show it.
	unmarked []string
}

// observeState notes each new state, and tells the judge which one is restored after a death.
func (h *history) observeState(s *seed, live *worker) {
	w := h.w
	if !w.seedsDie {
		return
	}
	saved := h.keyOf(stateOf(live))
	if _, known := h.contents[saved]; !known && saved != "" {
		h.contents[saved] = contents{pause: w.author.afterPause}
	}
	if w.deaths > 0 && asksForRestore(live) && len(s.machines()) == 0 {
		w.judge.allowForgetting(h.contents[saved], saved != "" && saved != emptyState)
	}
}

// keyOf is the same for each spelling of a state, and "" for none.
func (h *history) keyOf(saved []byte) string {
	if len(saved) == 0 {
		return ""
	}
	var decoded any
	h.w.must(json.Unmarshal(saved, &decoded))
	key, err := json.Marshal(decoded)
	h.w.must(err)
	return string(key)
}

// takeShootState is gardenlet's periodic backup. No Migrate prepares the objects for it.
func (h *history) takeShootState(s *seed) {
	w, g := h.w, h.w.gardenlet
	if !w.seedsDie || g == nil || g.home != s || g.moving || w.outage != nil || len(h.backups) == 0 || len(h.shootStates) > 0 && !w.oneIn(2) {
		return
	}
	saved, err := snapshot(s)
	w.must(err)
	var unmarked []string
	for _, machine := range s.machines() {
		if w.judge.named.Has(machine.Name) && machine.Annotations[priorityAnnotation] != "1" {
			unmarked = append(unmarked, machine.Name)
		}
	}
	h.addShootState(saved, contents{unmarked: unmarked})
}

func (h *history) addShootState(saved []byte, c contents) {
	if saved != nil {
		h.shootStates, h.contents[h.keyOf(saved)] = append(h.shootStates, saved), c
	}
}

// pickBackup returns a Worker from any earlier time: with its status, without it, or
// without it and with a ShootState.
func (o *outage) pickBackup() component.Backup {
	backup := component.Backup{Worker: pick(o.world, o.history.backups...).worker.DeepCopy()}
	saved, form := stateOf(backup.Worker), pick(o.world, "its status", "no status", "a ShootState", "a ShootState")
	if form != "its status" {
		backup.Worker.Status = extensionsv1alpha1.WorkerStatus{}
	}
	switch {
	case form != "a ShootState":
	case o.gardenlet != nil:
		saved = pick(o.world, o.history.shootStates...)
		backup.ShootState = &gardencorev1beta1.ShootState{Spec: gardencorev1beta1.ShootStateSpec{Gardener: []gardencorev1beta1.GardenerResourceData{
			{Name: v1beta1constants.DataTypeMachineState, Type: v1beta1constants.DataTypeMachineState, Data: runtime.RawExtension{Raw: saved}},
		}}}
	default:
		backup.ShootState = &gardencorev1beta1.ShootState{Spec: gardencorev1beta1.ShootStateSpec{Extensions: []gardencorev1beta1.ExtensionResourceState{
			{Kind: extensionsv1alpha1.WorkerResource, Name: new(workerName), State: &runtime.RawExtension{Raw: saved}},
		}}}
	}
	o.note("== the backup is Worker %s of version %s, with %s", backup.Worker.UID, backup.Worker.ResourceVersion, form)
	return backup
}
