package e2e

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/extension"
)

// Nobody repeats a request here: a restarted extension must find its own way on.
func TestMoveSurvivesKilledExtensions(t *testing.T) {
	t.Parallel()
	const all, released, replayed = 6, 2, 3
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", all, all, "a", "b"))
	shoot.Type = "killed"
	from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	start := func(seed scenario.Seed, halt *extension.Halt) extension.Process {
		return extension.Start(t, extension.Config{Kubeconfig: realWorld.Seed(seed).Admin().Kubeconfig, Namespace: from.Namespace, Type: shoot.Type, Halt: halt})
	}
	source := start(scenario.SeedA, &extension.Halt{Method: http.MethodDelete, Requests: released})
	destination := start(scenario.SeedB, &extension.Halt{Method: http.MethodPost, Requests: replayed})
	from.Deploy()
	ids, before := from.Machines(), shoot.Cloud.Ledger()

	moved := make(chan error, 1)
	go func() {
		_, err := component.Move(t.Context(), from.Key().Name, from.Location, to.Location)
		moved <- err
	}()

	killWhenHalted(t, source, moved)
	require.Len(t, from.Machines(), all-released, "killed in the middle of the release")
	require.Equal(t, mcm.Stopped, from.MCM())
	start(scenario.SeedA, nil)

	killWhenHalted(t, destination, moved)
	require.Len(t, to.Machines(), replayed, "killed in the middle of the replay")
	require.Equal(t, mcm.Stopped, to.MCM())
	start(scenario.SeedB, nil)

	realWorld.Eventually(t, func() error {
		if len(moved) == 0 {
			return errors.New("the move has not ended")
		}
		return nil
	})
	require.NoError(t, <-moved)
	to.Settle()
	shoot.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())
	assert.Empty(t, from.Objects().Summary())
}

func killWhenHalted(t *testing.T, process extension.Process, moved <-chan error) {
	t.Helper()
	realWorld.Eventually(t, func() error {
		select {
		case <-process.Halted:
			return nil
		case err := <-moved:
			require.FailNow(t, "the move ended before the extension halted", "it returned %v", err)
		default:
		}
		return errors.New("the extension has not halted")
	})
	require.EqualError(t, process.Kill(), "signal: killed")
}
