package e2e

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

// countingLimiter counts the calls that had to wait.
type countingLimiter struct {
	flowcontrol.RateLimiter
	delayed atomic.Int64
}

func (l *countingLimiter) Wait(ctx context.Context) error {
	if l.TryAccept() {
		return nil
	}
	l.delayed.Add(1)
	return l.RateLimiter.Wait(ctx)
}

func TestOperationsFinishUnderALowRateLimit(t *testing.T) {
	t.Parallel()
	limiter := &countingLimiter{RateLimiter: flowcontrol.NewTokenBucketRateLimiter(5, 1)}
	limited := func(_ context.Context, mgr manager.Manager, workerType string) error {
		config := rest.CopyConfig(mgr.GetConfig())
		config.RateLimiter = limiter
		c, err := client.New(config, client.Options{Scheme: mgr.GetScheme()})
		if err != nil {
			return err
		}
		return controller.Add(mgr, workerType, actuator.New(c, provider.NewFactory(c)))
	}
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 3, 3, "a"))
	shoot.Type = "rate-limited"
	from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	serve(t, scenario.SeedA, from, limited)
	serve(t, scenario.SeedB, to, limited)

	from.Deploy()
	want, before := from.Machines(), shoot.Cloud.Ledger()
	require.Len(t, want, 3)
	_, err := component.Move(t.Context(), from.Key().Name, from.Location, to.Location)
	require.NoError(t, err)
	assert.Equal(t, want, to.Machines())
	shoot.RequireUntouched(before)

	to.Destroy()
	assert.Empty(t, shoot.Cloud.VMs())
	assert.Positive(t, limiter.delayed.Load(), "the limit was never reached")
}
