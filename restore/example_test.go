package restore_test

import (
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/restore"
)

func Example() {
	ctx, cloud := context.Background(), actuatortest.NewCloud()
	must := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			panic(err)
		}
	}
	newSeed := func() (client.Client, *extensionsv1alpha1.Worker, *delegate.Cluster) {
		seed, worker := actuatortest.NewSeed(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 2, 2, "a"))
		cluster := actuatortest.NewCluster(worker)
		must(seed.Host(ctx, worker.Namespace, cloud), actuatortest.Install(ctx, seed.Client(), worker, cluster))
		return seed.Client(), worker, cluster
	}
	c, departed, cluster := newSeed()
	a := actuator.New(c, provider.NewFactory(c))
	must(a.Reconcile(ctx, logr.Discard(), departed, cluster), a.Migrate(ctx, logr.Discard(), departed, cluster))

	// In the next seed, the Worker gets the state, and is restored.
	c, worker, cluster := newSeed()
	worker.Status.State = departed.Status.State
	d, err := provider.NewFactory(c).WorkerDelegate(ctx, worker, cluster)
	must(err, c.Status().Update(ctx, worker))
	result, err := restore.Run(ctx, c, worker, cluster, d)
	must(err)
	for _, object := range result.Created {
		fmt.Println(object.Kind)
	}
	fmt.Println(len(cloud.Ledger().Deleted), "VMs lost")
	// Output:
	// Machine
	// Machine
	// MachineSet
	// MachineDeployment
	// 0 VMs lost
}
