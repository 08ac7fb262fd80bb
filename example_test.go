package workerkit_test

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/helper/pools"
)

// Config is a pool's providerConfig, and Spec is what the cloud's MCM driver reads.
type (
	Config struct {
		DiskType string `json:"diskType"`
	}
	Spec struct {
		Type, Zone, Image, DiskType string
	}
)

func spec(_ context.Context, z *pools.Zone[Config]) (Spec, error) {
	z.HashInputs = []string{z.Config.DiskType} // a new disk type rolls the nodes
	return Spec{z.Pool.MachineType, z.Name, z.Pool.MachineImage.Version, z.Config.DiskType}, nil
}

// mgr is made from controller.ManagerOptions, with actuator.AddToScheme in its scheme.
func addToManager(mgr manager.Manager) error {
	factory := pools.NewFactory(mgr.GetClient(), spec, pools.WithStrictConfig("acme.example/v1", "WorkerConfig"))
	return controller.Add(mgr, "acme", actuator.NewForManager(mgr, factory, actuator.WithRollGuard()))
}

// A whole provider, run on a seed in memory.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	worker := actuatortest.NewWorker("acme", actuatortest.NewPool("web", 3, 6, "east", "west"))
	seed, cloud := actuatortest.NewSeed(), actuatortest.NewCloud()
	must(seed.Host(ctx, worker.Namespace, cloud))
	must(actuatortest.Install(ctx, seed.Client(), worker, actuatortest.NewCluster(worker)))

	mgr, err := seed.NewManager()
	must(err)
	must(addToManager(mgr))
	go func() { must(mgr.Start(ctx)) }()

	must(component.New(seed.Client(), component.Values{Namespace: worker.Namespace, Name: worker.Name}).Wait(ctx))
	fmt.Println(len(cloud.VMs()), "VMs")
	// Output: 3 VMs
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
