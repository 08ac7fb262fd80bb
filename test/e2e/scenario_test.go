package e2e

import (
	"flag"
	"testing"

	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	scenario.Run(t, realWorld)
}

var wholeTable = flag.Bool("whole-table", false, "run TestFaultyMoves and TestRecoveries at full size, and the former with Gardener's actuator too")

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

func TestRecoveries(t *testing.T) {
	t.Parallel()
	size := int32(9)
	if *wholeTable {
		size = scenario.FullSize
	}
	scenario.RunRecoveries(t, realWorld, realGardenlet{}, size)
}

func TestMovesInFlight(t *testing.T) {
	t.Parallel()
	scenario.RunInFlight(t, realWorld, realGardenlet{})
}

func TestRolls(t *testing.T) {
	t.Parallel()
	scenario.RunRolls(t, realWorld, realGardenlet{})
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
