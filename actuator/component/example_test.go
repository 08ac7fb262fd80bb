package component_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/examples/provider"
)

func ExampleMove() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	must := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			panic(err)
		}
	}
	cloud, worker := actuatortest.NewCloud(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 2, 2, "a"))
	// Each seed has the Cluster, the secrets, MCM and a running extension.
	newSeed := func() component.Location {
		seed := actuatortest.NewSeed()
		mgr, err := seed.NewManager()
		must(err)
		objects, err := actuatortest.Surroundings(worker, actuatortest.NewCluster(worker))
		must(err, seed.Host(ctx, worker.Namespace, cloud), provider.AddToManager(mgr))
		for _, object := range objects {
			must(seed.Client().Create(ctx, object))
		}
		go func() { must(mgr.Start(ctx)) }()
		return component.Location{Client: seed.Client(), Namespace: worker.Namespace}
	}
	from, to := newSeed(), newSeed()
	must(from.Client.Create(ctx, worker), component.New(from.Client, component.Values{Namespace: worker.Namespace, Name: worker.Name}).Wait(ctx))

	result, err := component.Move(ctx, worker.Name, from, to)
	must(err)
	fmt.Printf("%d machines kept, %d VMs lost\n", len(result.Kept), len(cloud.Ledger().Deleted))
	// Output: 2 machines kept, 0 VMs lost
}
