package upgrade

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/state"
)

// fleet is the number of machines that the recorded Shoot has when it is settled.
const fleet = 3

func TestMain(m *testing.M) {
	// The live heap is tiny, so by default much of the time goes to collecting it.
	debug.SetGCPercent(1000)
	m.Run()
}

// A move to B resumes a stage of the way out and undoes one of the way back. A move
// to A does the opposite.
func TestReleasedMoveIsResumedAndUndone(t *testing.T) {
	t.Parallel()
	for situation, replaced := range map[string]int{"settled": 0, "mid-roll": fleet} {
		r := read(t, situation)
		for i, at := range r.Stages {
			if testing.Short() && i%61 != 0 {
				continue
			}
			for to, name := range []string{"to A", "to B"} {
				t.Run(situation+"/"+at.Name+"/"+name+", Move first", func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) { r.load(t, at).finish(to, replaced) })
				})
				t.Run(situation+"/"+at.Name+"/"+name+", extensions first", func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) {
						w := r.load(t, at)
						w.startExtensions()
						w.finish(to, replaced)
					})
				})
			}
		}
	}
}

func read(t *testing.T, situation string) *recording {
	file, err := os.Open(filepath.Join("testdata", situation+".json.gz"))
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	var r recording
	require.NoError(t, json.NewDecoder(unzipped).Decode(&r))
	require.NotEmpty(t, r.Stages)
	return &r
}

// startExtensions does what both do when their new version starts.
func (w *world) startExtensions() {
	for _, s := range w.seeds {
		s.save()
		s.serve()
	}
}

// finish moves the Worker to a seed. Over the cloud's whole history, only the
// first VMs may have been replaced, and only after their successors could boot.
func (w *world) finish(seed, replaced int) {
	t, from, to := w.t, w.seeds[1-seed], w.seeds[seed]
	if boot, before := w.boot, w.cloud.Ledger(); boot != nil {
		w.boot = func() {
			assert.Equal(t, before, w.cloud.Ledger(), "the VMs changed while the roll stood still")
			boot()
		}
	}
	neverLeft := from.worker() == nil && to.worker().Annotations["workerkit.github.io/move"] == ""
	if err := w.move(from, to); !neverLeft || !errors.Is(err, component.ErrMoveRefused) {
		require.NoError(t, err)
	}
	w.finishRoll()
	to.serve()
	to.save()

	ledger := w.cloud.Ledger()
	require.Len(t, ledger.Created, fleet+replaced, "VMs created")
	require.ElementsMatch(t, ledger.Created[:replaced], ledger.Deleted, "VMs deleted")
	to.requireRunning()
	require.Nil(t, from.worker())
	require.Empty(t, from.objects().Summary())
	require.Equal(t, mcm.Stopped, from.mcmState())

	_, err := component.CheckMove(w.ctx, workerKey.Name, to.location(), from.location())
	require.NoError(t, err, "the Worker can move again")
}

// requireRunning expects a running and a saved Machine for each VM, and no open move.
func (s *seed) requireRunning() {
	t, worker := s.w.t, s.worker()
	require.NotNil(t, worker)
	require.Equal(t, gardencorev1beta1.LastOperationStateSucceeded, worker.Status.LastOperation.State, worker.Status.LastOperation.Description)
	require.NotContains(t, worker.Finalizers, "workerkit.github.io/move")
	require.Equal(t, mcm.Running, s.mcmState())

	var vms, running, saved []string
	for _, vm := range s.w.cloud.VMs() {
		vms = append(vms, vm.ID)
	}
	for _, machine := range s.objects().Machines {
		require.Equal(t, machinev1alpha1.MachineRunning, machine.Status.CurrentStatus.Phase, machine.Name)
		running = append(running, machine.Spec.ProviderID)
	}
	snapshot, err := state.Decode(worker.Status.State.Raw)
	require.NoError(t, err)
	for _, machine := range snapshot.Machines() {
		saved = append(saved, machine.Spec.ProviderID)
	}
	require.ElementsMatch(t, vms, running)
	require.ElementsMatch(t, vms, saved)
}

func (s *seed) objects() *machines.Objects {
	live, err := machines.Read(s.w.ctx, s.direct, workerKey.Namespace, machines.All)
	require.NoError(s.w.t, err)
	return live
}
