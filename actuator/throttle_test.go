package actuator_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
)

// throttle answers a share of all calls with 429. Each answer depends on the seed, the call and
// how often it was made, and so not on the order of goroutines.
type throttle struct {
	share float64
	seed  uint64

	mu      sync.Mutex
	made    map[intercept.Call]int
	refused int
}

func (th *throttle) around(_ context.Context, call intercept.Call, do func() error) error {
	th.mu.Lock()
	th.made[call]++
	refuse := rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendln(nil, th.seed, call, th.made[call])))).Float64() < th.share
	if refuse {
		th.refused++
	}
	th.mu.Unlock()
	if refuse {
		return apierrors.NewTooManyRequests("the server is busy", 1)
	}
	return do()
}

// finish repeats an operation as a controller would. Only a 429 may fail it.
func (th *throttle) finish(r *rig.Rig, operation func() error) {
	r.T.Helper()
	const attempts = 500
	r.Around = th.around
	for range attempts {
		err := operation()
		if err == nil {
			return
		}
		require.True(r.T, apierrors.IsTooManyRequests(err), "got %v", err)
	}
	require.Failf(r.T, "the operation never finished", "%d attempts were throttled", attempts)
}

func TestOperationsFinishUnder429s(t *testing.T) {
	for seed := range uint64(5) {
		rig.Test(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			th := &throttle{share: 0.15, seed: seed, made: map[intercept.Call]int{}}
			source := rig.New(t, rig.Pool("cpu", 20, 20, "a", "b"))
			th.finish(source, source.Reconcile)
			want, untouched := source.Machines(), source.Untouched()
			require.Len(t, want, 20)

			th.finish(source, source.Migrate)
			assert.Empty(t, source.Objects().Summary())
			destination := source.Destination(workers.State(source.Worker()))
			th.finish(destination, destination.Restore)
			th.finish(destination, destination.Reconcile)
			assert.Equal(t, want, destination.Machines())
			untouched()

			th.finish(destination, destination.Delete)
			assert.Empty(t, destination.Objects().Summary())
			assert.Empty(t, destination.Cloud.VMs())
			assert.Positive(t, th.refused)
		})
	}
}

func TestNoGoroutineOutlivesAnOperation(t *testing.T) {
	// Each operation is first cut off in the middle of its parallel calls.
	run := func(r *rig.Rig, operation func() error, verb, kind string) {
		before := goleak.IgnoreCurrent()
		r.FailFrom(2, verb, kind)
		require.ErrorIs(t, operation(), rig.ErrInjected)
		goleak.VerifyNone(t, before)
		r.Around = nil
		require.NoError(t, operation())
		goleak.VerifyNone(t, before)
	}
	source := rig.New(t)
	run(source, source.Reconcile, "create", "MachineDeployment")
	run(source, source.Migrate, "delete", "Machine")
	destination := source.Destination(workers.State(source.Worker()))
	run(destination, destination.Restore, "create", "Machine")
	run(destination, destination.Delete, "delete", "MachineDeployment")
}
