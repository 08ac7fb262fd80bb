package actuator_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/events"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/migrate"
)

func record(r *rig.Rig) (reasons func() []string) {
	sink := events.NewFakeRecorder(100)
	r.Options = append(r.Options, actuator.WithRecorder(sink))
	return func() (all []string) {
		for len(sink.Events) > 0 {
			all = append(all, strings.Join(strings.Fields(<-sink.Events)[:2], " "))
		}
		return all
	}
}

func TestEventsTellOfRollsMovesAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		reasons := record(r)
		require.NoError(t, r.Reconcile())
		assert.Empty(t, reasons())

		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.Error(t, r.Reconcile())
		require.Error(t, r.Reconcile())
		assert.Equal(t, []string{"Normal RollStarted"}, reasons())
		heal()
		require.NoError(t, r.Reconcile())
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []string{"Normal RollFinished"}, reasons())

		destination := r.Moved()
		require.Error(t, r.Reconcile())
		_, err := actuator.New(r.Client, r.Factory, r.Options...).Plan(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
		require.Error(t, err)
		assert.Equal(t, []string{"Normal StateSealed", "Warning Refused"}, reasons(), "a dry run writes no event")

		reasons = record(destination)
		require.NoError(t, destination.Restore())
		require.NoError(t, destination.Restore())
		assert.Equal(t, []string{"Normal StateRestored"}, reasons())
	})
}

// series returns the value of each of the SDK's series. That of a histogram is its count.
func series(t *testing.T) map[string]float64 {
	families, err := crmetrics.Registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := family.GetName()
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func TestMetricsCountWhatHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := series(t)
		r := rig.Running(t).Moved()
		require.NoError(t, r.Restore())
		r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		time.AfterFunc(time.Minute+time.Microsecond, func() { assert.InDelta(t, 1, series(t)["workerkit_workers_waiting"], 0) })
		require.Error(t, r.Reconcile())
		r.Factory = failingAt(t, r.Factory, "PreDeleteHook", delegate.WithCodes(io.EOF, quota[0], "INVENTED"))
		require.Error(t, r.Delete())

		after := series(t)
		for name, want := range map[string]float64{
			"operation_duration_seconds Reconcile success":                      1,
			"operation_duration_seconds Reconcile error":                        1,
			"operation_duration_seconds Restore success":                        1,
			"delegate_call_duration_seconds GenerateMachineDeployments success": 4,
			"delegate_call_duration_seconds DeployMachineClasses success":       4,
			"delegate_call_duration_seconds PreDeleteHook error":                1,
			"errors_total none Reconcile":                                       1,
			"errors_total ERR_INFRA_QUOTA_EXCEEDED Delete":                      1,
			"errors_total other Delete":                                         1,
			"machines_total saved":                                              6,
			"machines_total released":                                           6,
			"machines_total restored":                                           6,
			"workers_waiting":                                                   0,
		} {
			assert.InDelta(t, want, after["workerkit_"+name]-before["workerkit_"+name], 0, name)
		}
	})
}

func TestTheSizeIsRecordedForEachStoredSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		dryRun := func() error {
			_, err := migrate.Check(t.Context(), r.Client, r.Worker())
			return err
		}
		for _, step := range []struct {
			name string
			run  func() error
			want float64
		}{
			{"a first save", r.SaveState, 1},
			{"a save with nothing new", r.SaveState, 0},
			{"a dry run", dryRun, 0},
			{"Migrate", r.Migrate, 1},
			{"its retry", r.Migrate, 0},
		} {
			before := series(t)["workerkit_state_size_ratio"]
			require.NoError(t, step.run(), step.name)
			assert.InDelta(t, step.want, series(t)["workerkit_state_size_ratio"]-before, 0, step.name)
		}
	})
}

func TestNoSecretValueReachesALogAnEventOrTheWorker(t *testing.T) {
	var (
		mu   sync.Mutex
		said strings.Builder
	)
	log := funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		said.WriteString(line)
	}, funcr.Options{Verbosity: 9})
	r, sink := rig.New(t), events.NewFakeRecorder(100)
	a := actuator.New(r.Client, r.Factory, actuator.WithRecorder(sink))
	for _, operation := range []rig.Operation{(*actuator.Actuator).Reconcile, (*actuator.Actuator).Migrate, (*actuator.Actuator).Restore, (*actuator.Actuator).Delete} {
		require.NoError(t, operation(a, t.Context(), log, r.Worker(), r.Cluster))
	}
	for len(sink.Events) > 0 {
		said.WriteString(<-sink.Events)
	}
	require.NoError(t, cmp.Or(json.NewEncoder(&said).Encode(r.Worker()), json.NewEncoder(&said).Encode(r.Saved())))
	require.Contains(t, said.String(), "Creating MachineDeployment")
	for _, secret := range []string{"stand-in", "#!/bin/sh"} {
		assert.NotContains(t, said.String(), secret)
		assert.NotContains(t, said.String(), base64.RawStdEncoding.EncodeToString([]byte(secret))[:8])
	}
}
