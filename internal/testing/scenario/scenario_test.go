package scenario_test

import (
	"testing"

	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestScenariosAgainstTheSimulator(t *testing.T) {
	scenario.Run(t, scenario.NewSimulated(t))
}

func TestFaultyMovesAgainstTheSimulator(t *testing.T) {
	scenario.RunFaults(t, scenario.NewSimulated(t), scenario.FullSize, scenario.BothOwners(scenario.ModelGardenlet{})...)
}

func TestMovesInFlightAgainstTheSimulator(t *testing.T) {
	scenario.RunInFlight(t, scenario.NewSimulated(t), scenario.ModelGardenlet{})
}

func TestInPlaceUpdatesAgainstTheSimulator(t *testing.T) {
	scenario.RunInPlace(t, scenario.NewSimulated(t))
}

func TestInPlaceUpdatesAgainstTheSimulatorOfTheOldMCM(t *testing.T) {
	world := scenario.NewSimulated(t)
	world.MCMVersion = scenario.OldMCM
	scenario.RunInPlace(t, world)
}

func TestTheSimulatorActsLikeMCM(t *testing.T) {
	scenario.RunMCM(t, scenario.NewSimulated(t))
}

func TestTheSeedActsLikeAnAPIServer(t *testing.T) {
	scenario.RunAPIServer(t, scenario.NewSimulated(t))
}

func TestSpecialMovesAgainstTheSimulator(t *testing.T) {
	scenario.RunSpecialMoves(t, scenario.NewSimulated(t), scenario.ModelGardenlet{})
}

func TestRecoveriesAgainstTheSimulator(t *testing.T) {
	scenario.RunRecoveries(t, scenario.NewSimulated(t), scenario.ModelGardenlet{}, scenario.FullSize)
}

func TestRollsAgainstTheSimulator(t *testing.T) {
	scenario.RunRolls(t, scenario.NewSimulated(t), scenario.ModelGardenlet{})
}
