package mcm_test

import (
	"cmp"
	"context"
	"io"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const ignoreScaling = "dependency-watchdog.gardener.cloud/ignore-scaling"

func allow(context.Context) error { return nil }

func TestTheFenceKeepsTheWatchdogAwayAndLeavesAnOperatorsSettingAsItWas(t *testing.T) {
	for _, before := range []map[string]string{nil, {ignoreScaling: "true"}} {
		r := rig.Running(t)
		deployment := &appsv1.Deployment{ObjectMeta: r.Meta(mcm.Name)}
		annotations := func() map[string]string {
			require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(deployment), deployment))
			return deployment.Annotations
		}
		rig.Edit(r, deployment, func(d *appsv1.Deployment) { d.Annotations = maps.Clone(before) })
		for _, value := range []string{"first", "second"} {
			_, err := mcm.Fence(t.Context(), r.Client, r.Key.Namespace, value, time.Minute, allow)
			require.NoError(t, err)
			assert.Equal(t, "true", annotations()[ignoreScaling])
		}
		require.NoError(t, mcm.Resume(t.Context(), r.Client, r.Key.Namespace, mcm.ToRun, allow))
		assert.True(t, maps.Equal(before, annotations()), "%v", deployment.Annotations)
		assert.Equal(t, mcm.Running, r.MCM())
	}
}

func TestAStartLosesToAFenceThatOvertakesIt(t *testing.T) {
	r := rig.Running(t)
	r.StopMCM()
	var verdict error
	err := mcm.Resume(t.Context(), r.Client, r.Key.Namespace, mcm.ToRun, func(ctx context.Context) error {
		defer func() { verdict = io.EOF }()
		_, err := mcm.Fence(ctx, r.Client, r.Key.Namespace, "later", time.Minute, allow)
		return cmp.Or(err, verdict)
	})
	assert.ErrorIs(t, err, io.EOF, "the guard is asked again")
	assert.Equal(t, mcm.Stopped, r.MCM())
}
