package e2e

import (
	"testing"

	"github.com/workerkit/workerkit/internal/scenario"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	scenario.Run(t, realWorld)
}

func TestFaultyMoves(t *testing.T) {
	t.Parallel()
	scenario.RunFaults(t, realWorld)
}

func TestInPlaceUpdates(t *testing.T) {
	t.Parallel()
	scenario.RunInPlace(t, realWorld)
}

func TestMCMBehaviour(t *testing.T) {
	t.Parallel()
	scenario.RunMCM(t, realWorld)
}

func TestAPIServerBehaviour(t *testing.T) {
	t.Parallel()
	scenario.RunAPIServer(t, realWorld)
}
