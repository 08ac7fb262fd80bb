package e2e

import (
	"testing"

	"github.com/workerkit/workerkit/internal/scenario"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	scenario.Run(t, realWorld)
}
