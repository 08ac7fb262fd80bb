package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

// In these scenarios a second process acts: MCM, or another Move.

// through returns the end with around on each call of its client.
func (e *moveEnd) through(around intercept.Around) *moveEnd {
	wrapped := *e
	wrapped.Site = &Site{e.Shoot, component.Location{Client: intercept.Client(e.Client, around), Namespace: e.Namespace}}
	return &wrapped
}

// callMatcher picks the call at which something happens.
type callMatcher func(intercept.Call) bool

// atEachWrite runs a scenario for the first write of its operation, then for the
// second, and so on, until the scenario reports that there was no such write.
func atEachWrite(scenario func(*moveTest, callMatcher) (reached bool)) func(*testing.T, ExtensionWorld) {
	return func(t *testing.T, world ExtensionWorld) {
		n := int32(0)
		for more := true; more; {
			n++
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				var writes atomic.Int32
				more = false
				defer func() { more = more || t.Failed() && writes.Load() >= n }()
				more = scenario(newMoveTest(t, world), func(call intercept.Call) bool {
					hit := call.Writes() && writes.Add(1) == n
					if hit {
						t.Log("At", call)
					}
					return hit
				})
			})
		}
		require.Greater(t, n, int32(1), "the operation wrote nothing")
	}
}

// cutFrom fails the call that matches, and each one after it.
func cutFrom(matches callMatcher) intercept.Around {
	var cut atomic.Bool
	return func(_ context.Context, call intercept.Call, do func() error) error {
		if cut.Load() || matches(call) {
			cut.Store(true)
			return errCut
		}
		return do()
	}
}

// askForMigrateWhileDown stops the extension, so that the test can run the operation itself.
func (e *moveEnd) askForMigrateWhileDown() {
	e.t.Helper()
	e.stopExtension()
	e.ask(v1beta1constants.GardenerOperationMigrate)
}

func mcmStartedAfterReleaseOf(released int) func(*testing.T, ExtensionWorld) {
	return func(t *testing.T, world ExtensionWorld) {
		m := newMoveTest(t, world)
		m.from.askForMigrateWhileDown()
		cut := cutAfter(released, "delete", "Machine")
		if released == fewVMs {
			cut = cutFrom(func(call intercept.Call) bool { return call.Writes() && len(m.from.Machines()) == 0 })
		}
		require.ErrorIs(t, m.from.serve(cut), errCut)
		require.Len(t, m.from.Machines(), fewVMs-released)

		m.from.scaleUpMCM()
		m.from.Eventually(func() error {
			if live := m.from.Machines(); len(live) < fewVMs {
				return fmt.Errorf("MCM has not filled its set of %d Machines yet", len(live))
			}
			return nil
		})
		m.finishAfterMCMHasRun()
	}
}

// mcmStartedWhileClassIsHeld has somebody else's finalizer keep a class in the seed.
func mcmStartedWhileClassIsHeld(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	class := m.from.Objects().Classes[0]
	require.NoError(t, m.from.Client.Patch(t.Context(), class, mergePatch(`{"metadata":{"finalizers":[%q,"example.com/hold"]}}`, machines.Finalizer)))
	m.from.askForMigrateWhileDown()
	var checks atomic.Int32 // of whether the class is gone
	require.ErrorIs(t, m.from.serve(cutFrom(func(call intercept.Call) bool {
		return call.Verb == "list" && call.Kind == "MachineClass" && m.from.Objects().Classes[0].DeletionTimestamp != nil && checks.Add(1) > 4
	})), errCut)

	m.from.scaleUpMCM()
	m.from.awaitSweep()
	require.NoError(t, m.from.Client.Patch(t.Context(), class, mergePatch(`{"metadata":{"finalizers":null}}`)))
	m.finishAfterMCMHasRun()
}

func mcmStartedAfterCut(m *moveTest, at callMatcher) bool {
	m.from.askForMigrateWhileDown()
	err := m.from.serve(cutFrom(at))
	if err == nil {
		return false
	}
	require.ErrorIs(m.t, err, errCut)
	m.from.scaleUpMCM()
	m.finishAfterMCMHasRun()
	return true
}

func mcmStartedDuringMigrate(m *moveTest, at callMatcher) bool {
	m.from.askForMigrateWhileDown()
	replica := m.from.startReplica(at)
	if !replica.awaitFrozen() {
		return false
	}
	m.from.scaleUpMCM()
	replica.finish()
	m.finishAfterMCMHasRun()
	return true
}

func (m *moveTest) finishAfterMCMHasRun() {
	m.t.Helper()
	m.from.awaitSweep()
	require.Empty(m.t, m.lost(), "healthy VMs were lost")
	m.from.startExtension()
	m.to.startExtension()
	_, err := m.tryMove(m.from, m.to)
	require.NoError(m.t, err)
	m.from.awaitSweep()
	m.requireRunsIn(m.to)
	require.Empty(m.t, m.from.Objects().Summary())
}

// oneOfTwoMovesIsRefused lets both pass their checks before either writes.
func oneOfTwoMovesIsRefused(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	ends := []*moveEnd{m.to, m.thirdEnd(SeedB)}
	m.to.startExtension()

	var checked, moves sync.WaitGroup
	checked.Add(len(ends))
	errs := make([]error, len(ends))
	for i, destination := range ends {
		done := sync.OnceFunc(checked.Done)
		around := func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Writes() {
				done()
				checked.Wait()
			}
			return do()
		}
		moves.Go(func() {
			defer done()
			_, errs[i] = m.tryMove(m.from.through(around), destination.through(around))
		})
	}
	moves.Wait()
	winner, loser := 0, 1
	if errors.Is(errs[0], component.ErrMoveRefused) {
		winner, loser = 1, 0
	}
	require.NoError(t, errs[winner])
	require.ErrorIs(t, errs[loser], component.ErrMoveRefused)
	m.requireRunsIn(ends[winner])
	ends[loser].requireLeft()
	m.from.requireLeft()

	m.move(ends[winner], ends[loser])
}
