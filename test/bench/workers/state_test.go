package workers

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

const (
	risingMachines = 1000
	// pace spreads the machines over more than two of the state's intervals.
	pace = 11 * time.Millisecond
)

// BenchmarkStateWrites follows status.state while machines come up. Gardener's
// controller writes none, so there is nothing to compare with.
func BenchmarkStateWrites(b *testing.B) {
	s := startSeed(b)
	s.startChild(b, childConfig{Implementation: ours})
	var writes, gaps, lags series
	for range *rounds {
		at, err := s.newSite(b.Context(), pool("cpu", risingMachines, "a"))
		require.NoError(b, err)
		require.NoError(b, s.client.Create(b.Context(), at.worker(ours)))
		var (
			written    []time.Time
			lastChange time.Time
		)
		group, ctx := errgroup.WithContext(b.Context())
		group.Go(func() (err error) {
			written, err = at.followState(ctx)
			return err
		})
		group.Go(func() (err error) {
			lastChange, err = at.raiseMachines(ctx)
			return err
		})
		require.NoError(b, group.Wait())
		writes = append(writes, float64(len(written)))
		for i := 1; i < len(written); i++ {
			gaps = append(gaps, written[i].Sub(written[i-1]).Seconds())
		}
		lags = append(lags, written[len(written)-1].Sub(lastChange).Seconds())
	}
	heading("State writes while %d machines come up", risingMachines)
	show("writes", "", writes)
	show("between two writes", "s", gaps)
	show("last change, until the state has it", "s", lags)
	atLeast("shortest time between two writes", slices.Min(gaps), 5)
	atMost("longest time until current", slices.Max(lags), 10)
}

// raiseMachines creates each Machine and then gives it a VM. It returns when the
// last change was sent.
func (s *site) raiseMachines(ctx context.Context) (last time.Time, _ error) {
	deployments, err := s.watch(ctx, &machinev1alpha1.MachineDeploymentList{})
	if err != nil {
		return last, err
	}
	defer deployments.Stop()
	deployment, err := next(deployments, patience, exists[*machinev1alpha1.MachineDeployment])
	if err != nil {
		return last, err
	}
	mcm := &player{client: s.client, deployment: deployment}
	if err := mcm.addSet(ctx, mcm.class(), 0); err != nil {
		return last, err
	}
	if err := s.client.Patch(ctx, mcm.sets[0], client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, risingMachines))); err != nil {
		return last, err
	}
	began := time.Now()
	for i := range risingMachines {
		time.Sleep(time.Until(began.Add(time.Duration(i) * pace)))
		machine := newMachine(mcm.sets[0], i)
		if err := s.client.Create(ctx, machine); err != nil {
			return last, err
		}
		last = time.Now()
		if err := s.client.Update(ctx, withVM(machine)); err != nil {
			return last, err
		}
	}
	return last, mcm.report(ctx, risingMachines)
}

// followState returns when each new state was seen, up to the one with all VMs.
func (s *site) followState(ctx context.Context) (written []time.Time, _ error) {
	changes, err := s.watch(ctx, &extensionsv1alpha1.WorkerList{})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	var saved []byte
	for vms := 0; vms < risingMachines; {
		worker, err := next(changes, patience, func(w *extensionsv1alpha1.Worker) bool { return !bytes.Equal(workers.State(w), saved) })
		if err != nil {
			return nil, err
		}
		written, saved = append(written, time.Now()), workers.State(worker)
		snapshot, err := state.Decode(saved)
		if err != nil {
			return nil, err
		}
		vms = len(kube.Filter(snapshot.Machines(), machines.HasVM))
	}
	return written, nil
}
