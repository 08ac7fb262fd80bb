package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// serveCommand runs the controllers.
type serveCommand struct {
	kubeconfig                    string
	leaderElection                bool
	leaseName, leaseNamespace     string
	healthAddress, metricsAddress address
	concurrency                   int
	ignoreAnnotation              bool
	classes                       classList
	logLevel                      slog.Level
}

func (c *serveCommand) flags() *flag.FlagSet {
	c.healthAddress, c.metricsAddress = "127.0.0.1:8081", "127.0.0.1:8080"

	f := flag.NewFlagSet("extension", flag.ContinueOnError)
	f.StringVar(&c.kubeconfig, "kubeconfig", "", kubeconfigHelp)
	f.BoolVar(&c.leaderElection, "leader-election", true, "work only while holding a Lease, so that replicas take turns")
	f.StringVar(&c.leaseName, "leader-election-id", "provider-sim-leader-election", "`name` of the Lease")
	f.StringVar(&c.leaseNamespace, "leader-election-namespace", "", "`namespace` of the Lease (default: the pod's)")
	f.Var(&c.healthAddress, "health-bind-address", "`address` of /healthz and /readyz, or 0 for none")
	f.Var(&c.metricsAddress, "metrics-bind-address", "`address` of /metrics, or 0 for none")
	f.IntVar(&c.concurrency, "worker-max-concurrent-reconciles", 5, "how many operations work at once; those that wait for machines do not count")
	f.BoolVar(&c.ignoreAnnotation, "ignore-operation-annotation", false, "reconcile on every change, without waiting to be asked")
	f.Var(&c.classes, "extension-classes", "comma-separated `classes` of the Workers to serve: shoot, seed or garden (default shoot)")
	f.TextVar(&c.logLevel, "log-level", slog.LevelInfo, "`level` of the logs: debug, info or error")
	return f
}

func (c *serveCommand) validate() error {
	if c.concurrency < 1 {
		return fmt.Errorf("--worker-max-concurrent-reconciles is %d; give at least 1", c.concurrency)
	}
	// Set only now, because a repeated flag adds to the list.
	if len(c.classes) == 0 {
		c.classes = classList{extensionsv1alpha1.ExtensionClassShoot}
	}
	return nil
}

// address is where a server listens. "0" turns the server off.
type address string

func (a *address) String() string { return string(*a) }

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
