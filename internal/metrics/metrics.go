// Package metrics puts the SDK's figures on controller-runtime's registry. No label
// names a Worker or quotes an error, so the number of series is bounded.
package metrics

import (
	"context"
	"errors"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/wait"
)

const prefix = "workerkit"

var (
	factory = promauto.With(crmetrics.Registry)

	operations = factory.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: prefix, Name: "operation_duration_seconds", Help: "How long the actuator's operations took.",
		Buckets: []float64{0.1, 1, 10, 30, 60, 120, 300, 600, 1200},
	}, []string{"operation", "outcome"})

	delegateCalls = factory.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: prefix, Name: "delegate_call_duration_seconds", Help: "How long the provider's methods and hooks took.",
		Buckets: []float64{0.01, 0.1, 1, 10, 60},
	}, []string{"method", "outcome"})

	failures = factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: prefix, Name: "errors_total", Help: "Failed operations, by Gardener error code.",
	}, []string{"operation", "code"})

	moved = factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: prefix, Name: "machines_total", Help: "Machines that moves have saved, released and restored.",
	}, []string{"step"})

	waiting = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: prefix, Name: "workers_waiting", Help: "Operations that are waiting, and hold no working slot.",
	})

	// StateSize takes the share of the limit that a Worker with its state needs.
	StateSize = factory.NewHistogram(prometheus.HistogramOpts{
		Namespace: prefix, Name: "state_size_ratio", Help: "The size of a Worker with a new snapshot, as a share of the limit.",
		Buckets: []float64{0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 1},
	})

	// Saved counts the Machines in sealed snapshots.
	Saved = moved.WithLabelValues("saved")
	// Released counts those that have left a seed.
	Released = moved.WithLabelValues("released")
	// Restored counts those that a replay has created.
	Restored = moved.WithLabelValues("restored")
)

// knownCodes bounds the label, because a provider may invent codes.
var knownCodes = sets.New(
	gardencorev1beta1.ErrorInfraUnauthenticated, gardencorev1beta1.ErrorInfraUnauthorized, gardencorev1beta1.ErrorInfraQuotaExceeded,
	gardencorev1beta1.ErrorInfraRateLimitsExceeded, gardencorev1beta1.ErrorInfraDependencies, gardencorev1beta1.ErrorRetryableInfraDependencies,
	gardencorev1beta1.ErrorInfraResourcesDepleted, gardencorev1beta1.ErrorCleanupClusterResources, gardencorev1beta1.ErrorConfigurationProblem,
	gardencorev1beta1.ErrorRetryableConfigurationProblem, gardencorev1beta1.ErrorProblematicWebhook,
)

// Operation runs one of the actuator's operations, and records it.
func Operation(ctx context.Context, name string, run func(context.Context) error) error {
	w := &waiter{next: wait.ObserverOf(ctx)}
	defer w.leave()
	err := timed(operations, name, func() error { return run(wait.WithObserver(ctx, w)) })
	if outcome(err) != "error" {
		return err
	}
	codes := delegate.Codes(err)
	for _, code := range codes {
		if !knownCodes.Has(code) {
			code = "other"
		}
		failures.WithLabelValues(name, string(code)).Inc()
	}
	if len(codes) == 0 {
		failures.WithLabelValues(name, "none").Inc()
	}
	return err
}

// TimeDelegate runs a method of the provider, and records its duration.
func TimeDelegate(method string, call func() error) error {
	return timed(delegateCalls, method, call)
}

func timed(into *prometheus.HistogramVec, name string, run func() error) error {
	began := time.Now()
	err := run()
	into.WithLabelValues(name, outcome(err)).Observe(time.Since(began).Seconds())
	return err
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	default:
		return "error"
	}
}
