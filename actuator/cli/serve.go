package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/actuator/health"
	"github.com/workerkit/workerkit/actuator/sidecar"
)

const (
	// shutdownTimeout leaves time to give the Lease up within a pod's 30 seconds of grace.
	shutdownTimeout = 20 * time.Second
	// syncTimeout is below the one second that the kubelet gives a probe.
	syncTimeout = 500 * time.Millisecond
)

// Serve returns the command that runs the provider's controllers, and with their flags the
// health check and the sidecar webhook. Under [Main] it is the root.
func Serve(p Provider) *cobra.Command {
	c := &serveCommand{provider: p}
	c.addToScheme = p.AddToScheme
	cmd := newCommand(&cobra.Command{
		Use:         "serve",
		Short:       "Run the controllers for Workers of type " + p.Type,
		Annotations: map[string]string{endsOnSignal: "true"},
	}, 0, c.run)
	c.addTo(cmd)
	return cmd
}

func (c *serveCommand) run(ctx context.Context, cmd *cobra.Command, _ []string) error {
	if err := c.validate(); err != nil {
		return err
	}
	config, scheme, err := c.load()
	if err != nil {
		return err
	}
	handler := slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: c.logLevel})
	slog.SetDefault(slog.New(handler)) // net/http logs through that.
	logger := logr.FromSlogHandler(handler)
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
		c.addWorkerController(mgr),
		c.addHealthCheck(mgr),
		c.addWebhook(mgr),
	); err != nil {
		return err
	}
	if c.provider.AddToManager != nil {
		if err := c.provider.AddToManager(mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

func (c *serveCommand) addWorkerController(mgr manager.Manager) error {
	generic := actuator.NewForManager(mgr, c.provider.NewFactory(mgr.GetClient()), c.provider.options()...)
	var a controller.Actuator = generic
	if c.provider.Wrap != nil {
		a = c.provider.Wrap(generic)
	}
	return controller.Add(mgr, c.provider.Type, a,
		controller.WithConcurrency(c.concurrency),
		controller.WithIgnoreOperationAnnotation(c.ignoreAnnotation),
		controller.WithExtensionClasses(c.classes...))
}

func (c *serveCommand) addHealthCheck(mgr manager.Manager) error {
	if c.heartbeatNamespace == "" {
		return nil
	}
	return health.Add(mgr, c.provider.Type, c.heartbeatNamespace,
		health.WithExtensionClasses(c.classes...),
		health.WithErrorClassifier(c.provider.ClassifyError),
		health.WithHeartbeatInterval(time.Duration(c.heartbeatSeconds)*time.Second))
}

func (c *serveCommand) addWebhook(mgr manager.Manager) error {
	webhook := c.webhook
	if webhook.Image == "" {
		return nil
	}
	webhook.Provider, webhook.BindAddress = c.provider.Type, string(c.webhookAddress)
	if c.provider.Sidecar != nil {
		c.provider.Sidecar(&webhook)
	}
	return sidecar.Add(mgr, webhook)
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
