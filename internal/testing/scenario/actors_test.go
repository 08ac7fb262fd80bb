package scenario_test

import (
	"testing"

	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestSecondActorsAgainstTheSimulator(t *testing.T) {
	scenario.RunSecondActors(t, scenario.NewSimulated(t))
}

func TestSecondActorVariantsAgainstTheSimulator(t *testing.T) {
	scenario.RunSecondActorVariants(t, scenario.NewSimulated(t))
}
