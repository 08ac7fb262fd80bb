package main

import (
	"context"
	"errors"
	"flag"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/examples/internal/manifest"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/helper"
)

// planCommand prints what a reconcile would do. It writes nothing to the seed.
type planCommand struct {
	kubeconfig, file string
	key              client.ObjectKey
}

func (c *planCommand) flags() *flag.FlagSet {
	f := flag.NewFlagSet("extension plan", flag.ContinueOnError)
	f.StringVar(&c.kubeconfig, "kubeconfig", "", kubeconfigHelp)
	f.StringVar(&c.key.Namespace, "namespace", "", "`namespace` of a Worker in the seed")
	f.StringVar(&c.key.Name, "name", "", "`name` of a Worker in the seed")
	f.StringVar(&c.file, "file", "", "`path` of a manifest with one Worker, or - for standard input")
	return f
}

func (c *planCommand) validate() error {
	switch {
	case c.file != "" && c.key != client.ObjectKey{}:
		return errors.New("--file names the Worker already; leave --namespace and --name out")
	case c.file == "" && (c.key.Namespace == "" || c.key.Name == ""):
		return errors.New("plan needs a Worker; give --namespace and --name, or --file")
	}
	return nil
}

func (c *planCommand) run(ctx context.Context, std streams) error {
	config, scheme, err := loadSeed(c.kubeconfig)
	if err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	seed, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return fmt.Errorf("connecting to the seed: %w", err)
	}
	return c.print(ctx, seed, std)
}

func (c *planCommand) print(ctx context.Context, seed client.Client, std streams) error {
	worker, err := c.worker(ctx, seed, std)
	if err != nil {
		return err
	}
	if worker.Spec.Type != provider.Type {
		return fmt.Errorf("the Worker %s has spec.type %q, not %q; plan it with the extension of its own type",
			client.ObjectKeyFromObject(worker), worker.Spec.Type, provider.Type)
	}
	cluster, err := helper.ReadCluster(ctx, seed, worker.Namespace)
	if err != nil {
		return err
	}
	plan, err := actuator.New(seed, provider.NewFactory(seed), actuator.WithRollGuard()).Plan(ctx, logr.Discard(), worker, cluster)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(std.out, plan)
	return err
}

func (c *planCommand) worker(ctx context.Context, seed client.Reader, std streams) (*extensionsv1alpha1.Worker, error) {
	if c.file != "" {
		return readWorker(c.file, std)
	}
	worker := &extensionsv1alpha1.Worker{}
	if err := seed.Get(ctx, c.key, worker); err != nil {
		return nil, fmt.Errorf("reading Worker %s: %w; check --namespace, --name and --kubeconfig", c.key, err)
	}
	return worker, nil
}

func readWorker(path string, std streams) (*extensionsv1alpha1.Worker, error) {
	file, err := manifest.Read(path, std.in)
	if err != nil {
		return nil, err
	}
	found := file.OfKind(extensionsv1alpha1.WorkerResource)
	if len(found) != 1 {
		return nil, fmt.Errorf("%s holds %d Workers; give a manifest with exactly one", file.Name, len(found))
	}
	document := found[0]
	if document.Namespace == "" || document.Name == "" {
		return nil, fmt.Errorf("%s: set metadata.namespace and metadata.name, so that its machines can be found", document)
	}
	worker, unknown, err := manifest.Decode[extensionsv1alpha1.Worker](document)
	// A misspelt field would otherwise pass for a change that does nothing.
	for _, field := range unknown {
		fmt.Fprintf(std.err, "warning: %s: the plan ignores the unknown field %s; check its spelling\n", document, field)
	}
	return worker, err
}
