package controller_test

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/examples/provider"
)

// Under a manager, [controller.Add] calls the reconciler for each request.
func Example() {
	ctx, seed := context.Background(), actuatortest.NewSeed()
	c, worker := seed.Client(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 1, 1, "a"))
	worker.Annotations = map[string]string{"gardener.cloud/operation": "reconcile"}
	if err := errors.Join(
		seed.Host(ctx, worker.Namespace, actuatortest.NewCloud()), actuatortest.Install(ctx, c, worker, actuatortest.NewCluster(worker)),
	); err != nil {
		panic(err)
	}

	key := client.ObjectKeyFromObject(worker)
	_, err := controller.NewReconciler(c, provider.Type, actuator.New(c, provider.NewFactory(c))).Reconcile(ctx, reconcile.Request{NamespacedName: key})
	if err := errors.Join(err, c.Get(ctx, key, worker)); err != nil {
		panic(err)
	}
	fmt.Println(worker.Status.LastOperation.Description, worker.Finalizers)
	// Output: Create succeeded [extensions.gardener.cloud/worker]
}
