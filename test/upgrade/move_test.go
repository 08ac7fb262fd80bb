package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
)

// A Worker's class picks the extensions that serve it in the two seeds.
const (
	bothReleased = extensionsv1alpha1.ExtensionClassShoot
	releasedInA  = extensionsv1alpha1.ExtensionClassSeed
	bothNew      = extensionsv1alpha1.ExtensionClassGarden
)

const (
	moveTimeout = 4 * time.Minute
	// sourceKept is what a mover says that was told to keep the source.
	sourceKept = "the source is kept"
)

func TestMovesBetweenVersions(t *testing.T) {
	source := releasedSource(t)
	released, current := build(t, source, "./examples/extension"), build(t, root, "./examples/extension")
	releasedMove := programMover(build(t, source, "./move"))
	for class, binaries := range map[extensionsv1alpha1.ExtensionClass][2]string{
		bothReleased: {released, released}, releasedInA: {released, current}, bothNew: {current, current},
	} {
		startExtension(t, binaries[0], scenario.SeedA, class)
		startExtension(t, binaries[1], scenario.SeedB, class)
	}
	for name, mix := range map[string]struct {
		class extensionsv1alpha1.ExtensionClass
		move  mover
	}{
		"new Move, released extensions":   {bothReleased, currentMove},
		"new Move, mixed extensions":      {releasedInA, currentMove},
		"released Move, mixed extensions": {releasedInA, releasedMove},
		"released Move, new extensions":   {bothNew, releasedMove},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			moveBothWays(t, mix.class, mix.move)
		})
	}
}

// moveBothWays undoes a move and finishes one, in each direction. The Shoot grows
// before each way back, so a stale snapshot would cost a VM.
func moveBothWays(t *testing.T, class extensionsv1alpha1.ExtensionClass, move mover) {
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 1, 3, "a"))
	shoot.Class = &class
	a, b := end{scenario.SeedA, shoot.In(scenario.SeedA)}, end{scenario.SeedB, shoot.In(scenario.SeedB)}
	a.Deploy()

	finish := func(from, to end) {
		t.Helper()
		ids, before := from.Machines(), shoot.Cloud.Ledger()
		require.NoError(t, move(t.Context(), from, to, false))
		to.Settle()
		shoot.RequireUntouched(before)
		require.Equal(t, ids, to.Machines())
		require.Equal(t, mcm.Stopped, from.MCM())
		require.Empty(t, from.Objects().Summary())
		left, err := workers.Find(t.Context(), from.Client, from.Key())
		require.NoError(t, err)
		require.Nil(t, left)
	}
	for i, way := range [][2]end{{a, b}, {b, a}} {
		from, to := way[0], way[1]
		require.ErrorContains(t, move(t.Context(), from, to, true), sourceKept)
		to.Autoscale("cpu-z1", int32(i+2))
		to.Settle()
		finish(to, from)
		finish(from, to)
	}
	a.Deploy()
	ledger := shoot.Cloud.Ledger()
	assert.Len(t, ledger.Created, 3)
	assert.Empty(t, ledger.Deleted)

	a.Destroy()
	assert.Empty(t, shoot.Cloud.VMs())
}

type end struct {
	seed scenario.Seed
	*scenario.Site
}

// mover runs one version of Move. With keepSource it fails at the deletion of the source Worker.
type mover func(ctx context.Context, from, to end, keepSource bool) error

func currentMove(ctx context.Context, from, to end, keepSource bool) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	source := from.Location
	source.Client = intercept.Client(source.Client, func(_ context.Context, call intercept.Call, do func() error) error {
		if keepSource && call.Verb == "delete" && call.Kind == "Worker" {
			return errors.New(sourceKept)
		}
		return do()
	})
	_, err := component.Move(ctx, from.Key().Name, source, to.Location)
	return err
}

func programMover(binary string) mover {
	return func(ctx context.Context, from, to end, keepSource bool) error {
		ctx, cancel := context.WithTimeout(ctx, moveTimeout)
		defer cancel()
		output, err := exec.CommandContext(ctx, binary, "-from", kubeconfig(from.seed), "-to", kubeconfig(to.seed),
			"-namespace", from.Namespace, "-name", from.Key().Name, fmt.Sprint("-keep-source=", keepSource)).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
}
