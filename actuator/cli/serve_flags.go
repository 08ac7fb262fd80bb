package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/actuator/sidecar"
)

// serveCommand runs the controllers.
type serveCommand struct {
	seedFlags
	provider                                      Provider
	leaderElection                                bool
	leaseName, leaseNamespace                     string
	healthAddress, metricsAddress, webhookAddress address
	concurrency                                   int
	ignoreAnnotation                              bool
	classes                                       classList
	logLevel                                      slog.Level
	heartbeatNamespace                            string
	heartbeatSeconds                              int
	webhook                                       sidecar.Webhook
}

func (c *serveCommand) addTo(cmd *cobra.Command) {
	c.healthAddress, c.metricsAddress, c.webhookAddress = "127.0.0.1:8081", "127.0.0.1:8080", "127.0.0.1:10250"
	c.seedFlags.addTo(cmd)
	f, name := cmd.Flags(), "provider-"+c.provider.Type
	f.BoolVar(&c.leaderElection, "leader-election", true, "work only while holding a Lease, so that replicas take turns")
	f.StringVar(&c.leaseName, "leader-election-id", name+"-leader-election", "`name` of the Lease")
	f.StringVar(&c.leaseNamespace, "leader-election-namespace", "", "`namespace` of the Lease (default: the pod's)")
	f.Var(&c.healthAddress, "health-bind-address", "`address` of /healthz and /readyz, or 0 for none")
	f.Var(&c.metricsAddress, "metrics-bind-address", "`address` of /metrics, or 0 for none")
	f.IntVar(&c.concurrency, "worker-max-concurrent-reconciles", 5, "how many operations work at once; those that wait for machines do not count")
	f.BoolVar(&c.ignoreAnnotation, "ignore-operation-annotation", false, "reconcile on every change, without waiting to be asked")
	f.Var(&c.classes, "extension-classes", "comma-separated `classes` of the Workers to serve: shoot, seed or garden (default shoot)")
	f.TextVar(&c.logLevel, "log-level", slog.LevelInfo, "`level` of the logs: debug, info or error")
	f.StringVar(&c.heartbeatNamespace, "heartbeat-namespace", "", "the extension's `namespace`; turns the health check and its heartbeat on")
	f.IntVar(&c.heartbeatSeconds, "heartbeat-renew-interval-seconds", 30, "`seconds` between two heartbeats")
	f.StringVar(&c.webhook.Image, "sidecar-image", "", "`image` of the provider's MCM driver; turns the webhook on that adds it to MCM's pods")
	f.StringVar(&c.webhook.Namespace, "webhook-namespace", "", "`namespace` of the webhook's Service and Secret")
	f.StringVar(&c.webhook.Service, "webhook-service", "gardener-extension-"+name, "`name` of the webhook's Service")
	f.Int32Var(&c.webhook.ServicePort, "webhook-service-port", 443, "`port` of the webhook's Service")
	f.Var(&c.webhookAddress, "webhook-bind-address", "`address` of the webhook")
}

func (c *serveCommand) validate() error {
	switch {
	case c.concurrency < 1:
		return usagef("--worker-max-concurrent-reconciles is %d; give at least 1", c.concurrency)
	case c.heartbeatSeconds < 1:
		return usagef("--heartbeat-renew-interval-seconds is %d; give at least 1", c.heartbeatSeconds)
	case (c.webhook.Image == "") != (c.webhook.Namespace == ""):
		return usagef("the webhook needs both --sidecar-image and --webhook-namespace")
	default:
		return c.provider.validate()
	}
}

// address is where a server listens. "0" turns the server off.
type address string

func (a *address) String() string { return string(*a) }

func (*address) Type() string { return "address" }

func (a *address) Set(value string) error {
	if value != "0" {
		_, port, splitErr := net.SplitHostPort(value)
		if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
			return errors.New("write it as 127.0.0.1:8080, as :8080 for all interfaces, or as 0 for no server")
		}
	}
	*a = address(value)
	return nil
}

// classList refuses unknown classes, because with a typo the controller would
// look healthy and serve nothing.
type classList []extensionsv1alpha1.ExtensionClass

func (l *classList) String() string {
	names := make([]string, len(*l))
	for i, class := range *l {
		names[i] = string(class)
	}
	return strings.Join(names, ",")
}

func (*classList) Type() string { return "classes" }

func (l *classList) Set(value string) error {
	known := classList{extensionsv1alpha1.ExtensionClassShoot, extensionsv1alpha1.ExtensionClassSeed, extensionsv1alpha1.ExtensionClassGarden}
	for name := range strings.SplitSeq(value, ",") {
		class := extensionsv1alpha1.ExtensionClass(strings.TrimSpace(name))
		if !slices.Contains(known, class) {
			return fmt.Errorf("%q is no extension class; choose from %s", class, &known)
		}
		*l = append(*l, class)
	}
	return nil
}
