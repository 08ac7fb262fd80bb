package actuator_test

import (
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
)

// audited embeds the actuator, and wraps one of its operations.
type audited struct{ *actuator.Actuator }

func (a audited) Reconcile(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	plan, err := a.Plan(ctx, log, worker, cluster)
	if err != nil {
		return err
	}
	for _, change := range plan.Changes {
		fmt.Printf("%s %s: %d -> %d\n", change.Action, change.Deployment, change.From, change.To)
	}
	return a.Actuator.Reconcile(ctx, log, worker, cluster)
}

func Example() {
	ctx, seed, cloud := context.Background(), actuatortest.NewSeed(), actuatortest.NewCloud()
	c, worker := seed.Client(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 3, 6, "a", "b"))
	cluster := actuatortest.NewCluster(worker)
	a := audited{actuator.New(c, provider.NewFactory(c))}
	if err := errors.Join(
		seed.Host(ctx, worker.Namespace, cloud), actuatortest.Install(ctx, c, worker, cluster),
		a.Reconcile(ctx, logr.Discard(), worker, cluster),
	); err != nil {
		panic(err)
	}
	fmt.Println(len(cloud.VMs()), "VMs")
	// Output:
	// create shoot--test--demo-web-z1: 0 -> 2
	// create shoot--test--demo-web-z2: 0 -> 1
	// 3 VMs
}
