package controller_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

// slowSaver takes two seconds for a save, and notes the pause before each.
type slowSaver struct {
	*actuator.Actuator
	ended  time.Time
	pauses []time.Duration
}

func (s *slowSaver) SaveState(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	if !s.ended.IsZero() {
		s.pauses = append(s.pauses, time.Since(s.ended))
	}
	time.Sleep(2 * time.Second)
	s.ended = time.Now()
	return s.Actuator.SaveState(ctx, log, worker, cluster)
}

func TestAChangeDuringASaveWaitsAWholeIntervalAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.Pool("cpu", 1, 50, "a"))
		mgr, err := r.Seed.NewManager()
		require.NoError(t, err)
		saver := &slowSaver{Actuator: actuator.NewForManager(mgr, r.Factory)}
		require.NoError(t, controller.Add(mgr, provider.Type, saver))
		scenario.Start(t, mgr)
		pass(time.Minute)
		for replicas := range int32(40) {
			r.Autoscale(replicas + 2)
			pass(500 * time.Millisecond)
		}
		pass(10 * time.Second)
		assert.Equal(t, r.Machines(), rig.IDs(r.Saved().Machines()))
		require.Greater(t, len(saver.pauses), 2)
		for _, pause := range saver.pauses {
			assert.GreaterOrEqual(t, pause, 5*time.Second)
		}
	})
}
