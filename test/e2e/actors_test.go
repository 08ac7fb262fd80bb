package e2e

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/world"
)

func TestSecondActors(t *testing.T) {
	t.Parallel()
	scenario.RunSecondActors(t, extensionWorld{realWorld})
}

// extensionWorld implements [scenario.ExtensionWorld].
type extensionWorld struct{ *world.World }

func (w extensionWorld) StartManager(t *testing.T, seed scenario.Seed, add func(manager.Manager) error) (stop func()) {
	t.Helper()
	return w.Seed(seed).StartManager(t, controller.ManagerOptions(manager.Options{}), add)
}
