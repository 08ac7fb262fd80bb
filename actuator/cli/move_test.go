package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
)

// twoSeeds runs two machines in the first.
func twoSeeds(t *testing.T) (from, to *scenario.Site) {
	shoot := scenario.NewShoot(t, scenario.NewSimulated(t), scenario.Pool("cpu", 2, 2, "a"))
	shoot.Cluster.Shoot.Status.TechnicalID = namespace
	from, to = shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	from.Deploy()
	return from, to
}

func requireNoWorker(t *testing.T, site *scenario.Site) {
	worker, err := workers.Find(t.Context(), site.Client, site.Key())
	require.NoError(t, err)
	require.Nil(t, worker)
}

func TestMoveChangesNothingUntilItIsConfirmed(t *testing.T) {
	rig.Test(t, "answers", func(t *testing.T) {
		from, to := twoSeeds(t)
		sh, want, before := newShell(t, from.Client, to.Client), from.Machines(), from.Cloud.Ledger()
		assert.Contains(t, sh.run(0, "move --to-context b --dry-run").out, "with 2 machines from "+namespace+" at memory:a to "+namespace+" at memory:b")
		assert.Contains(t, sh.run(2, "move --to-context a --yes").err, "are both")
		for _, sh.stdin = range []string{"", "n\n", "\n"} {
			assert.Contains(t, sh.run(1, "move --to-context b").err, "nothing was changed")
		}
		requireNoWorker(t, to)

		sh.stdin = "Y\r\n"
		got := sh.run(0, "move --to-context b")
		assert.Contains(t, got.err, "Deleting the source Worker")
		assert.Contains(t, got.out, "2 machines on the same VMs")
		assert.Equal(t, want, to.Machines())
		assert.Contains(t, sh.run(0, "move --to-context b").out, "already")
		from.RequireUntouched(before)
	})
}

func TestAnInterruptedMovePrintsTheLineThatResumesIt(t *testing.T) {
	rig.Test(t, "at the hand-over", func(t *testing.T) {
		from, to := twoSeeds(t)
		want, before := from.Machines(), from.Cloud.Ledger()
		var interrupt context.CancelFunc
		sh := newShell(t, from.Client, intercept.Client(to.Client, func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Subresource == "status" {
				interrupt()
			}
			return do()
		}))
		uninterrupted := sh.ctx
		sh.ctx, interrupt = context.WithCancel(sh.ctx)
		defer interrupt()
		_, line, _ := strings.Cut(sh.run(130, "move --to-context b -y").err, "resume with:\n")
		words := strings.Fields(line)
		require.Equal(t, []string{"move", "worker", "--context=a", "--namespace=" + namespace, "--to-context=b", "--yes=true"}, words[1:])
		sh.ctx = uninterrupted
		for _, seed := range []string{"a", "b"} {
			assert.Contains(t, sh.run(3, "check --context "+seed).out, "move again")
		}

		sh.run(0, strings.Join(words[1:], " "))
		assert.Equal(t, want, to.Machines())
		from.RequireUntouched(before)
	})
}

func TestRecoverRestoresABackup(t *testing.T) {
	rig.Test(t, "without a lister", func(t *testing.T) {
		from, to := twoSeeds(t)
		from.Eventually(func() error {
			if !workers.HasState(from.Worker()) {
				return fmt.Errorf("%s has no state", from.Key())
			}
			return nil
		})
		from.StopMCM()
		sh, want, before := newShell(t, to.Client), from.Machines(), from.Cloud.Ledger()
		sh.stdin = manifestOf(t, from.Worker())
		assert.Contains(t, sh.run(0, "recover -f - --dry-run").out, "from a backup with 2 machines")
		requireNoWorker(t, to)

		backup := sh.stdin
		sh.stdin += `---
{"kind":"ShootState","spec":{"gardener":[{"name":"machine-state","type":"machine-state","data":{"machineDeployments":{"shoot--other-cpu":{"replicas":1}}}}]}}`
		assert.Contains(t, sh.run(1, "recover -f - --dry-run").err, "it is another Shoot's")
		sh.stdin = backup + "---\n" + backup
		assert.Contains(t, sh.run(1, "recover -f - --dry-run").err, "holds 2 Workers and 0 ShootStates")

		sh.stdin = backup
		assert.Contains(t, sh.run(1, "recover -f - --source-fenced --yes").err, "--complete-backup")
		assert.Contains(t, sh.run(0, "recover -f - --source-fenced --yes --complete-backup").out, "2 machines kept, 0 adopted")
		assert.Equal(t, want, to.Machines())
		from.RequireUntouched(before)
	})
}
