// Package world is the real counterpart of the simulator: two API servers as
// seeds, and the real MCM for each Shoot that they host.
package world

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/apiserver"
)

const (
	// patience covers several of MCM's slowest step, a deletion, on a busy machine.
	patience     = 4 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// World implements [scenario.World]. Tests may share one, a namespace each.
// Nothing empties a namespace here, so a name serves only once in each seed.
type World struct {
	seeds [2]*Seed

	mu     sync.Mutex
	shoots map[*actuatortest.Cloud]*hostedShoot
}

var _ scenario.NodeWorld = (*World)(nil)

// Start runs two empty seeds, whose clients know the types in scheme.
func Start(ctx context.Context, scheme *runtime.Scheme) (*World, error) {
	files, err := apiserver.FindFiles(ctx)
	if err != nil {
		return nil, err
	}
	w := &World{shoots: map[*actuatortest.Cloud]*hostedShoot{}}
	var starting errgroup.Group
	for i := range w.seeds {
		starting.Go(func() (err error) {
			w.seeds[i], err = startSeed(fmt.Sprintf("seed %c", 'A'+i), files, scheme)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return nil, errors.Join(err, w.Stop())
	}
	return w, nil
}

// Seed returns one of the two seeds.
func (w *World) Seed(seed scenario.Seed) *Seed {
	return w.seeds[seed]
}

// Eventually implements [scenario.World].
func (w *World) Eventually(t *testing.T, check func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), pollInterval, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		require.NoError(t, last, "still failing after %s", patience)
	}
}

// Stop ends both seeds and what runs in them.
func (w *World) Stop() error {
	var stopping errgroup.Group
	for _, seed := range w.seeds {
		if seed != nil {
			stopping.Go(seed.stop)
		}
	}
	return stopping.Wait()
}
