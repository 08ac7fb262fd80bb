package e2e

import (
	"flag"
	"testing"

	"github.com/workerkit/workerkit/internal/scenario"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	scenario.Run(t, realWorld)
}

var wholeTable = flag.Bool("whole-table", false, "run TestFaultyMoves at full size, and with Gardener's actuator too")

func TestFaultyMoves(t *testing.T) {
	t.Parallel()
	ours := scenario.BothOwners(realGardenlet{})
	if !*wholeTable {
		scenario.RunFaults(t, realWorld, 9, ours...)
		return
	}
	theirs := scenario.Setup{Name: "Gardener's actuator", Gardenlet: realGardenlet{}, Other: gardenerReconciler}
	scenario.RunFaults(t, realWorld, scenario.FullSize, append([]scenario.Setup{theirs}, ours...)...)
}

func TestMovesInFlight(t *testing.T) {
	t.Parallel()
	scenario.RunInFlight(t, realWorld, realGardenlet{})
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
