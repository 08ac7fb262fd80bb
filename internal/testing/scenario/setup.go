package scenario

import (
	"context"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/internal/testing/gardenlet"
)

// Setup says who moves a Shoot, and whose actuator serves its Worker.
type Setup struct {
	Name string
	// Gardenlet is nil if the extension owns the machine state.
	Gardenlet Gardenlet
	// Other, if set, serves the Worker in place of workerkit. What it loses is
	// measured, and fails no test.
	Other func(client.Client) reconcile.Reconciler
}

// BothOwners returns workerkit under each owner of the machine state.
func BothOwners(g Gardenlet) []Setup {
	return []Setup{{Name: "workerkit, extension-owned"}, {Name: "workerkit under a gardenlet", Gardenlet: g}}
}

// Gardenlet is the part of gardenlet's code that a move needs.
type Gardenlet interface {
	// Component returns the Worker component for the Shoot as it is now.
	Component(*Site) Caller
	// Save returns a ShootState with the site's machine objects.
	Save(*testing.T, *Site) *gardencorev1beta1.ShootState
}

// Caller is the requesting side of the Worker protocol.
type Caller interface {
	Deploy(context.Context) error
	Wait(context.Context) error
	Migrate(context.Context) error
	WaitMigrate(context.Context) error
	Restore(context.Context, *gardencorev1beta1.ShootState) error
	Destroy(context.Context) error
	WaitCleanup(context.Context) error
}

// ModelGardenlet stands in for gardenlet's code, which this module cannot import.
type ModelGardenlet struct{}

// Component implements [Gardenlet].
func (ModelGardenlet) Component(s *Site) Caller { return s.Component() }

// Save implements [Gardenlet].
func (ModelGardenlet) Save(t *testing.T, s *Site) *gardencorev1beta1.ShootState {
	t.Helper()
	saved, err := gardenlet.Snapshot(t.Context(), s.Client, s.Namespace)
	require.NoError(t, err)
	if saved == nil {
		return &gardencorev1beta1.ShootState{}
	}
	return ShootState(saved.Raw)
}
