package migrate_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/migrate"
)

func Example() {
	ctx, seed, cloud := context.Background(), actuatortest.NewSeed(), actuatortest.NewCloud()
	c, worker := seed.Client(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 2, 2, "a"))
	cluster := actuatortest.NewCluster(worker)
	if err := errors.Join(
		seed.Host(ctx, worker.Namespace, cloud), actuatortest.Install(ctx, c, worker, cluster),
		actuator.New(c, provider.NewFactory(c)).Reconcile(ctx, logr.Discard(), worker, cluster),
	); err != nil {
		panic(err)
	}

	result, err := migrate.Run(ctx, c, worker)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%d machines saved, %d objects released, %d VMs running\n", len(result.Snapshot.Machines()), len(result.Released), len(cloud.VMs()))
	// Output: 2 machines saved, 6 objects released, 2 VMs running
}
