package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/workers"
)

// The size of a trial's Shoot.
const (
	perZone = 9
	fleet   = 3 * perZone
)

var (
	zones  = []string{"a", "b", "c"}
	errCut = errors.New("the connection is cut")
)

// trial is one move, and the judge of its outcome.
type trial struct {
	*Shoot
	from, to *Site
	// healthy are the VMs that must survive.
	healthy []actuatortest.VM
	lost    func() int
	returns []string
}

func trialOf(s *Shoot) *trial {
	t := s.t
	m := &trial{Shoot: s, from: s.In(SeedA), to: s.In(SeedB)}
	m.lost = func() int { return len(m.gone()) }
	t.Cleanup(func() {
		t.Logf("Lost %d of %d original healthy VMs. Restore returned: %s", m.lost(), len(m.healthy), strings.Join(m.returns, "; then "))
	})
	return m
}

func (m *trial) takeStock() {
	m.t.Helper()
	m.healthy = m.Cloud.VMs()
	var want int32
	for _, pool := range m.Pools {
		want += pool.Minimum
	}
	require.Len(m.t, m.healthy, int(want))
}

func (m *trial) gone() []actuatortest.VM {
	deleted := m.Cloud.Ledger().Deleted
	return kube.Filter(m.healthy, func(vm actuatortest.VM) bool { return slices.Contains(deleted, vm) })
}

func (m *trial) sealedState() []byte {
	m.t.Helper()
	require.NoError(m.t, m.from.Component().WaitMigrate(m.t.Context()))
	return workers.State(m.from.Worker())
}

// interruptRestore runs a Restore that gets to create so many objects of a kind.
func (m *trial) interruptRestore(creates int, kind string) {
	m.t.Helper()
	err := m.to.serve(cutAfter(creates, "create", kind))
	m.note(err)
	require.ErrorIs(m.t, err, errCut)
	require.Equal(m.t, mcm.Stopped, m.to.MCM())
}

// note records what a Restore returned.
func (m *trial) note(err error) {
	m.returns = append(m.returns, fmt.Sprintf("%.600v", err))
}

func (m *trial) restored(err error) {
	m.t.Helper()
	m.note(err)
	require.NoError(m.t, err)
}

// requireArrived requires that the destination runs the healthy VMs and no others.
func (m *trial) requireArrived() {
	m.t.Helper()
	m.to.Settle()
	require.Empty(m.t, m.gone(), "healthy VMs were lost")
	want := map[string]string{}
	for _, vm := range m.healthy {
		want[vm.Machine] = vm.ID
	}
	require.Equal(m.t, want, m.to.Machines())
	requireVacated(m.from)
}

// serve runs the operation that is due, in an extension that remembers nothing.
func (s *Site) serve(around intercept.Around) error {
	c := intercept.Client(s.Client, around)
	reconciler := controller.NewReconciler(c, s.Type, s.release(c))
	_, err := reconciler.Reconcile(s.t.Context(), reconcile.Request{NamespacedName: s.Key()})
	return err
}

func uncut(_ context.Context, _ intercept.Call, do func() error) error { return do() }

// cutAfter lets so many calls of a verb on a kind through, and fails the rest.
func cutAfter(calls int, verb, kind string) intercept.Around {
	var mu sync.Mutex
	return func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb != verb || call.Kind != kind {
			return do()
		}
		// One at a time, or the first failure would cancel calls that were let through.
		mu.Lock()
		defer mu.Unlock()
		if calls == 0 {
			return errCut
		}
		calls--
		return do()
	}
}
