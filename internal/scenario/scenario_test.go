package scenario_test

import (
	"testing"

	"github.com/workerkit/workerkit/internal/scenario"
)

func TestScenariosAgainstTheSimulator(t *testing.T) {
	scenario.Run(t, scenario.NewSimulated(t))
}

func TestFaultyMovesAgainstTheSimulator(t *testing.T) {
	scenario.RunFaults(t, scenario.NewSimulated(t))
}
