package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
)

const (
	// shutdownTimeout leaves time to give the Lease up within a pod's 30 seconds of grace.
	shutdownTimeout = 20 * time.Second
	// syncTimeout is below the one second that the kubelet gives a probe.
	syncTimeout = 500 * time.Millisecond
)

func (c *serveCommand) run(ctx context.Context, std streams) error {
	config, scheme, err := loadSeed(c.kubeconfig)
	if err != nil {
		return err
	}
	logger := logr.FromSlogHandler(slog.NewJSONHandler(std.err, &slog.HandlerOptions{Level: c.logLevel}))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	mgr, err := manager.New(config, controller.ManagerOptions(manager.Options{
		Scheme:                  scheme,
		LeaderElection:          c.leaderElection,
		LeaderElectionID:        c.leaseName,
		LeaderElectionNamespace: c.leaseNamespace,
		// This is safe because the process ends as soon as the manager has.
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(shutdownTimeout),
		HealthProbeBindAddress:        string(c.healthAddress),
		Metrics:                       metricsserver.Options{BindAddress: string(c.metricsAddress)},
	}))
	if err != nil {
		if c.leaderElection && c.leaseNamespace == "" {
			err = fmt.Errorf("%w; outside a pod, give --leader-election-namespace or --leader-election=false", err)
		}
		return fmt.Errorf("creating the manager: %w", err)
	}
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("cache", synced(mgr.GetCache())),
		provider.AddToManager(mgr,
			controller.WithConcurrency(c.concurrency),
			controller.WithIgnoreOperationAnnotation(c.ignoreAnnotation),
			controller.WithExtensionClasses(c.classes...)),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// synced does not ask for leadership: a new replica must become ready while the
// old one still leads, or a rollout would never end.
func synced(informers cache.Informers) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), syncTimeout)
		defer cancel()
		if !informers.WaitForCacheSync(ctx) {
			return errors.New("the cache has not synced")
		}
		return nil
	}
}
