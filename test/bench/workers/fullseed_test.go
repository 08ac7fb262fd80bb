package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/steps"
)

const (
	fullSeed, smallSeed = 250, 25
	machinesEach        = 20
	// usualSlots is what Gardener's providers run with, and ampleSlots leaves
	// room beside a full seed's rolls.
	usualSlots, ampleSlots = 5, 300
	// window is a whole number of Gardener's poll periods.
	window = 20 * time.Second
	// aftermath covers the first progress report and the first saved state.
	aftermath = 8 * time.Second
	// arrivalCap ends the wait for a slot, which only a roll's timeout would free.
	arrivalCap = 5 * time.Second
)

// BenchmarkFullSeed measures a seed whose Workers all wait in the middle of a
// roll. Each namespace has a Worker for either implementation, so that both wait
// on the same machines at the same time.
func BenchmarkFullSeed(b *testing.B) {
	full, small := startSeed(b), startSeed(b)
	full.fill(b, fullSeed, machinesEach, ours, theirs)
	small.fill(b, smallSeed, machinesEach, ours)
	// Ours starts first, because it refuses a namespace in which another Worker has published deployments.
	mine, few := full.startWaiting(b, childConfig{Implementation: ours}, fullSeed), small.startWaiting(b, childConfig{Implementation: ours}, smallSeed)
	gardeners := full.startWaiting(b, childConfig{Implementation: theirs, Slots: fullSeed}, fullSeed)
	time.Sleep(aftermath)
	compareUsage(b, gardeners, mine, few)
	few.stop()
	for _, of := range both {
		require.Len(b, kube.Filter(full.workers(b, of), processing), fullSeed, "the Workers of %s must have waited throughout", of)
	}

	idle := startSeed(b)
	idle.startChild(b, childConfig{Implementation: ours})
	idle.startChild(b, childConfig{Implementation: theirs, Slots: ampleSlots})
	heading("One more Worker, until its machines are requested")
	full.showStarved(b, fullSeed)
	gardeners.stop()
	gardeners = full.startWaiting(b, childConfig{Implementation: theirs, Slots: usualSlots}, usualSlots)
	full.showStarved(b, usualSlots)
	gardeners.stop()
	full.startWaiting(b, childConfig{Implementation: theirs, Slots: ampleSlots}, fullSeed)
	compareArrivals(b, idle, full)
}

func compareUsage(b *testing.B, gardeners, mine, few *child) {
	b.Helper()
	type figures struct {
		label                   string
		child                   *child
		before                  usage
		cpu, memory, goroutines series
	}
	all := []*figures{{label: "Gardener's, 250 Workers", child: gardeners}, {label: "ours, 250 Workers", child: mine}, {label: "ours, 25 Workers", child: few}}
	for range *rounds {
		for _, f := range all {
			f.before = f.child.usage(b)
		}
		time.Sleep(window)
		for _, f := range all {
			now := f.child.usage(b)
			f.cpu.addMillis(now.CPU - f.before.CPU)
			f.memory, f.goroutines = append(f.memory, float64(now.Resident)/(1<<20)), append(f.goroutines, float64(now.Goroutines))
		}
	}
	heading("Waiting Workers with %d machines each, in %s without a change", machinesEach, window)
	for _, f := range all {
		show(f.label+": CPU", "ms", f.cpu)
		show(f.label+": resident", "MiB", f.memory)
		show(f.label+": goroutines", "", f.goroutines)
	}
	// Means, because a median would leave out the rare garbage collection.
	atMost("CPU against Gardener's", all[1].cpu.mean()/all[0].cpu.mean(), 1.0/10)
	atMost("memory against Gardener's", all[1].memory.median()/all[0].memory.median(), 1)
	atMost("growth of CPU", all[1].cpu.mean()/all[2].cpu.mean(), fullSeed/smallSeed)
	atMost("growth of memory", all[1].memory.median()/all[2].memory.median(), fullSeed/smallSeed)
}

func compareArrivals(b *testing.B, idle, full *seed) {
	b.Helper()
	cases := []struct {
		label string
		seed  *seed
		of    implementation
		times series
	}{
		{label: "Gardener's, idle seed", seed: idle, of: theirs},
		{label: fmt.Sprintf("Gardener's, full seed, %d slots", ampleSlots), seed: full, of: theirs},
		{label: "ours, idle seed", seed: idle, of: ours},
		{label: "ours, full seed", seed: full, of: ours},
	}
	// The first arrival warms a controller up, and is not counted.
	for round := range 1 + 5**rounds {
		for i, c := range cases {
			took, err := c.seed.arrive(b.Context(), c.of, patience)
			require.NoError(b, err)
			if round > 0 {
				cases[i].times.addMillis(took)
			}
		}
	}
	for _, c := range cases {
		show(c.label, "ms", c.times)
	}
	atMost("ours, full against idle", cases[3].times.median()/cases[2].times.median(), 2)
}

func (s *seed) showStarved(b *testing.B, slots int) {
	b.Helper()
	label := fmt.Sprintf("Gardener's, full seed, %d slots", slots)
	took, err := s.arrive(b.Context(), theirs, arrivalCap)
	if errors.Is(err, errTooLate) {
		fmt.Printf("  %-44s not within the cap of %s (n=1)\n", label, arrivalCap)
		return
	}
	require.NoError(b, err)
	show(label, "ms", series{took.Seconds() * 1000})
}

// arrive creates a Worker, and returns the time until its deployment exists.
// The machine then comes up, so that the Worker does not stay among the waiting.
func (s *seed) arrive(ctx context.Context, of implementation, limit time.Duration) (time.Duration, error) {
	at, err := s.newSite(ctx, pool("cpu", 1, "a"))
	if err != nil {
		return 0, err
	}
	deployments, err := at.watch(ctx, &machinev1alpha1.MachineDeploymentList{})
	if err != nil {
		return 0, err
	}
	defer deployments.Stop()
	// Lets the previous arrival's work end.
	time.Sleep(stagger)
	began := time.Now()
	if err := s.client.Create(ctx, at.worker(of)); err != nil {
		return 0, err
	}
	deployment, err := next(deployments, limit, exists[*machinev1alpha1.MachineDeployment])
	if err != nil {
		return 0, err
	}
	took := time.Since(began)
	return took, (&player{client: s.client, deployment: deployment}).complete(ctx)
}

// fill adds sites in which half of the machines have been replaced.
func (s *seed) fill(b *testing.B, sites int, size int32, implementations ...implementation) []*player {
	b.Helper()
	rolls := kube.Pointers(make([]player, sites))
	require.NoError(b, steps.EachInParallel(b.Context(), rolls, func(ctx context.Context, mcm *player) error {
		at, err := s.newSite(ctx, pool("cpu", size, "a"))
		if err != nil {
			return err
		}
		for _, of := range implementations {
			if err := s.client.Create(ctx, at.worker(of)); err != nil {
				return err
			}
		}
		deployments, err := at.request(ctx, at.worker(ours))
		if err != nil {
			return err
		}
		*mcm = player{client: s.client, deployment: deployments[0]}
		return cmp.Or(mcm.addSet(ctx, mcm.class()+"-old", size/2), mcm.addSet(ctx, mcm.class(), size/2), mcm.report(ctx, size/2))
	}))
	return rolls
}

// startWaiting starts a controller, and returns when so many Workers wait in it.
// Either implementation publishes the deployments just before it waits.
func (s *seed) startWaiting(b *testing.B, config childConfig, waiting int) *child {
	b.Helper()
	of := config.Implementation
	started := time.Now().Truncate(time.Second)
	c := s.startChild(b, config)
	require.NoError(b, wait.PollUntilContextTimeout(b.Context(), time.Second*time.Duration(1+waiting/250), patience+time.Duration(waiting)*400*time.Millisecond, false, func(context.Context) (bool, error) {
		return len(kube.Filter(s.workers(b, of), func(w *extensionsv1alpha1.Worker) bool {
			published := w.Status.MachineDeploymentsLastUpdateTime
			return published != nil && !published.Time.Before(started)
		})) >= waiting, nil
	}), "waiting for %d Workers of %s", waiting, of)
	return c
}

func (s *seed) workers(b *testing.B, of implementation) []*extensionsv1alpha1.Worker {
	b.Helper()
	var list extensionsv1alpha1.WorkerList
	require.NoError(b, s.client.List(b.Context(), &list, client.MatchingLabels(of.labels())))
	return kube.Pointers(list.Items)
}

func processing(w *extensionsv1alpha1.Worker) bool {
	return w.Status.LastError == nil && w.Status.LastOperation != nil && w.Status.LastOperation.State == gardencorev1beta1.LastOperationStateProcessing
}
