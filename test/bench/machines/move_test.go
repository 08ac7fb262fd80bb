package machines

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker/genericactuator"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/state"
	"github.com/workerkit/workerkit/test/internal/gardener"
)

var (
	rounds    = flag.Int("rounds", 3, "how often BenchmarkMove runs each contender")
	first     = flag.Int("first", 0, "the number of the first round, which sets the contenders' order")
	fleetSize = flag.Int("machines", 5000, "the size of BenchmarkMove's large fleet, a multiple of 1000")
)

// BenchmarkMove restores a fleet, retries that, captures the fleet and releases
// it. These are one benchmark because each step sets the next one up, which takes
// as long as the step itself. Each round has a server of its own.
func BenchmarkMove(b *testing.B) {
	r := newReport(b)
	large, usual, manyPools := size{*fleetSize, 10}, size{*fleetSize / 10, 10}, size{*fleetSize / 10, 100}
	for round := range *rounds {
		withServer(b, func(c client.Client) {
			// The server builds a kind's handlers and caches on first use.
			moveOurs(r, c, size{100, 10})
			inTurns(*first+round,
				func() { moveBare(r, c, large) },
				func() { moveOurs(r, c, usual); moveOurs(r, c, manyPools); moveOurs(r, c, large) },
				func() { restoreGardeners(r, c, large) },
			)
		})
	}
	r.compare(step("restore", large), "bare creates", millis, 1.15)
	r.compare(step("restore", large), "Gardener's restore", millis, noTarget)
	r.compare(step("comparison with the cloud", large), step("restore", large), millis, 0.05)
	for _, retry := range []string{"retry without marker", "retry with marker"} {
		r.compare(step(retry, large), "Gardener's retry", creates, 0)
		r.compare(step(retry, large), "Gardener's retry", millis, noTarget)
	}
	r.compare(step("release step", large), "bare patches and deletes", millis, 1)
	r.compare(step("migrate.Run", large), "bare patches and deletes", millis, 1)
	for _, name := range []string{"restore", "retry without marker", "migrate.Run"} {
		r.compare("lists in "+step(name, large), step(name, large), millis, noTarget)
	}
	for _, tenfold := range []size{large, manyPools} {
		for _, name := range []string{"capture", "restore", "migrate.Run"} {
			r.compare(step(name, tenfold), step(name, usual), millis, 10)
			r.compare(step(name, tenfold), step(name, usual), allocated, 10)
		}
	}
}

func step(name string, of size) string { return fmt.Sprintf("%s, %s", name, of) }

// measure also samples the Machine creates that work sends, and its time in lists.
func (s *site) measure(r *report, name string, work func() error) {
	s.machineCreates.Store(0)
	s.listing = 0
	r.measure(name, work)
	r.addTime("lists in "+name, s.listing)
	r.add(name, creates, float64(s.machineCreates.Load()))
}

func moveOurs(r *report, c client.Client, of size) {
	s, ctx := newSite(r.b, c, of), r.b.Context()
	s.store(state.Encode(s.fleet))
	restore := func() error {
		return actuator.New(s.client, provider.NewFactory(s.client)).RestoreWithoutReconcile(ctx, logr.Discard(), s.worker, s.cluster)
	}
	s.measureComparison(r, step("comparison with the cloud", of))
	s.measure(r, step("restore", of), restore)
	s.requireMachines(of.machines)
	require.NoError(r.b, workers.Update(ctx, c, s.worker, func(live *extensionsv1alpha1.Worker) error {
		live.Annotations = map[string]string{lifecycle.ReplayAnnotation: "pending"}
		return nil
	}))
	s.measure(r, step("retry without marker", of), restore)
	require.True(r.b, lifecycle.Glance(s.worker).Marker)
	s.measure(r, step("retry with marker", of), restore)

	// MCM would put its finalizer on each Machine.
	hold := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"finalizers":[%q]}}`, machines.Finalizer))
	require.NoError(r.b, inParallel(s.fleet.Machines(), func(machine *machinev1alpha1.Machine) error { return c.Patch(ctx, machine, hold) }))
	s.fleet = nil

	var captured *state.Snapshot
	r.measure(step("capture", of), func() (err error) { captured, err = state.Capture(ctx, s.client, s.worker.Namespace); return err })
	require.Equal(r.b, of.machines, len(captured.Machines())) //nolint:testifylint // Len would print thousands of Machines.
	s.measure(r, step("migrate.Run", of), func() error {
		_, err := migrate.Run(ctx, s.client, s.worker)
		// All that follows the seal: the list, the read-back of the state, the
		// release of every kind, and the list that finds nothing left.
		r.addTime(step("release step", of), time.Since(s.statusWritten))
		return err
	})
	s.requireMachines(0)
}

// measureComparison samples all that a lister adds to a restore, but for the cloud's own
// answer: the time from the provider's list to the next call. A whole restore with a lister
// would vary by more than that. The sample also has the plan, which every restore makes.
func (s *site) measureComparison(r *report, name string) {
	var listed time.Time
	errDone := errors.New("the comparison is done")
	c := intercept.Client(s.client, func(_ context.Context, _ intercept.Call, do func() error) error {
		if listed.IsZero() {
			return do()
		}
		r.addTime(name, time.Since(listed))
		return errDone
	})
	factory := provider.NewListingFactory(c, func(context.Context, string) (map[string]string, error) {
		listed = time.Now()
		vms := map[string]string{}
		for _, machine := range s.fleet.Machines() {
			vms[machine.Spec.ProviderID] = machine.Name
		}
		return vms, nil
	})
	require.ErrorIs(s.b, actuator.New(c, factory).RestoreWithoutReconcile(s.b.Context(), logr.Discard(), s.worker.DeepCopy(), s.cluster), errDone)
}

// moveBare touches Machines only, and has them in hand: it lists nothing.
func moveBare(r *report, c client.Client, of size) {
	s, ctx := newSite(r.b, c, of), r.b.Context()
	all := s.fleet.Machines()
	for _, machine := range all {
		machine.Finalizers = []string{machines.Finalizer}
	}
	r.measure("bare creates", func() error {
		return inParallel(all, func(machine *machinev1alpha1.Machine) error { return c.Create(ctx, machine) })
	})
	s.requireMachines(of.machines)
	free := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	r.measure("bare patches and deletes", func() error {
		return inParallel(all, func(machine *machinev1alpha1.Machine) error {
			if err := c.Patch(ctx, machine, free); err != nil {
				return err
			}
			return c.Delete(ctx, machine)
		})
	})
	s.requireMachines(0)
}

func restoreGardeners(r *report, c client.Client, of size) {
	s := newSite(r.b, c, of)
	s.store(shootstate.MarshalMachineState(forGardener(s.fleet)))
	restore := func() error {
		factory := gardener.Factory(provider.NewFactory(s.client))
		return genericactuator.RestoreWithoutReconcile(r.b.Context(), logr.Discard(), nil, s.client, factory, s.worker, (*controller.Cluster)(s.cluster))
	}
	s.measure(r, "Gardener's restore", restore)
	s.requireMachines(of.machines)
	s.measure(r, "Gardener's retry", restore)
}
