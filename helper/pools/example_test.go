package pools_test

import (
	"context"
	"fmt"
	"log"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/helper/pools"
)

func Example() {
	type Config struct {
		DiskType string `json:"diskType"`
	}
	type Spec struct {
		Type string `json:"type"`
		Zone string `json:"zone"`
		Disk string `json:"disk"`
	}
	spec := func(_ context.Context, z *pools.Zone[Config]) (Spec, error) {
		z.HashInputs = []string{z.Config.DiskType} // a change rolls the nodes
		return Spec{Type: z.Pool.MachineType, Zone: z.Name, Disk: z.Config.DiskType}, nil
	}
	factory := pools.NewFactory(actuatortest.NewSeed().Client(), spec, pools.WithNaming(pools.ZoneName))

	// The actuator does this in every operation.
	ctx := context.Background()
	worker := actuatortest.NewWorker("acme", actuatortest.NewPool("web", 3, 5, "east", "west"))
	d, err := factory.WorkerDelegate(ctx, worker, actuatortest.NewCluster(worker))
	if err != nil {
		log.Fatal(err)
	}
	deployments, err := d.GenerateMachineDeployments(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, deployment := range deployments {
		fmt.Println(deployment.ClassName, deployment.Minimum, deployment.Maximum)
	}
	// Output:
	// shoot--test--demo-web-east-4fd72 2 3
	// shoot--test--demo-web-west-4fd72 1 2
}
