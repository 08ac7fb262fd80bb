package chaos

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

// cut is the call, counted from 0 over all processes, that gets a fault.
type cut struct {
	at        int
	callFault callFault
}

func TestCutAndResume(t *testing.T) {
	t.Parallel()
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) { cutEverywhere(t, s, false) })
	}
}

func TestCutAndGoBack(t *testing.T) {
	t.Parallel()
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) { cutEverywhere(t, s, true) })
	}
}

func cutEverywhere(t *testing.T, s situation, back bool) {
	t.Parallel()
	var calls []intercept.Call
	synctest.Test(t, func(t *testing.T) { calls = runCut(t, s, cut{callFault: served}, false) })
	require.NotEmpty(t, calls)

	var cuts []cut
	for i, call := range calls {
		// A read that has failed and one whose answer is lost are the same thing.
		if cuts = append(cuts, cut{i, failed}); call.Writes() {
			cuts = append(cuts, cut{i, lost})
		}
	}
	runs := 0
	for i, c := range cuts {
		if testing.Short() && i%17 != 0 {
			continue
		}
		runs++
		t.Run(fmt.Sprintf("%d %s %s %s", c.at, calls[c.at].Verb, calls[c.at].Kind, c.callFault), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				seen := runCut(t, s, c, back)
				require.Greater(t, len(seen), c.at, "the move ended before the cut")
				assert.Equal(t, calls[:c.at+1], seen[:c.at+1], "the order of calls must repeat, or some are never cut")
			})
		})
	}
	t.Logf("%d calls, of which %d write: ran %d of %d cuts", len(calls), len(cuts)-len(calls), runs, len(cuts))
}

// runCut returns the calls of the first attempt.
func runCut(t *testing.T, s situation, c cut, back bool) (calls []intercept.Call) {
	newSeed := newServer
	if c.callFault == served {
		newSeed = func() client.Client { return actuatortest.NewSeed().Client() }
	}
	w := newWorld(t, 2, newSeed)
	from, to := w.sites[0], w.sites[1]
	s.prepare(w, from)
	ledger, replicas, stale := w.shoot.Cloud.Ledger(), from.Replicas(), from.worker()

	w.between = func(p *process, at *site, call intercept.Call) {
		w.settleMCM(p, at, call)
		if call.Writes() && p != w.mover && at.hasMCMPod() && marked(at.worker()) {
			// The stall has lasted until the restored machines were under MCM again.
			w.heal()
			at.settle()
		}
		if call.Writes() && call.Kind == "Worker" && p == w.mover {
			at.save(stale, at.Client)
		}
	}
	w.callFault = func(_ *site, call intercept.Call) callFault {
		calls = append(calls, call)
		if len(calls) == c.at+1 {
			return c.callFault
		}
		return served
	}
	err := w.move(from, to)
	w.callFault = fair
	w.restart()

	if c.callFault != served {
		// The state controller is the first to run after a restart.
		from.save(stale, from.Client)
		to.save(stale, to.Client)
		if back {
			from, to = to, from
		}
		err = w.move(from, to)
	}
	if !back || !neverLeft(err, from, to) {
		require.NoError(t, err)
	}
	w.requireOnlyIn(to)
	assert.Equal(t, replicas, to.Replicas())
	since := w.shoot.Cloud.Ledger().Since(ledger)
	assert.Len(t, since.Created, s.created, "VMs created")
	assert.Len(t, since.Deleted, s.deleted, "VMs deleted")
	return calls
}

// A save that has checked the Worker may stand still for as long as a Migrate takes.
func TestMigrateOvertakesASave(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2, newServer)
		from, to := w.sites[0], w.sites[1]
		from.autoscale("cpu-z2", 2)
		from.settle()

		var ledger actuatortest.Ledger
		w.callFault = func(_ *site, call intercept.Call) callFault {
			if call.Writes() {
				from.autoscale("cpu-z2", 3)
				from.settle()
				ledger = w.shoot.Cloud.Ledger()
				w.callFault = func(at *site, call intercept.Call) callFault {
					if at == to && call.Writes() {
						return failed
					}
					return served
				}
				require.ErrorIs(t, w.move(from, to), errCut)
			}
			return served
		}
		from.save(from.worker(), from.Client)
		require.True(t, sealed(from.worker()))

		w.callFault = fair
		w.restart()
		require.NoError(t, w.move(from, to))
		w.requireOnlyIn(to)
		w.shoot.RequireUntouched(ledger)
	})
}
