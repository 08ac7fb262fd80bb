package actuatortest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/examples/provider"
)

// A provider's test of how it reports its cloud's errors.
func Example() {
	ctx, seed, cloud := context.Background(), actuatortest.NewSeed(), actuatortest.NewCloud()
	c, worker := seed.Client(), actuatortest.NewWorker(provider.Type, actuatortest.NewPool("web", 2, 2, "a", "b"))
	cluster := actuatortest.NewCluster(worker)
	if err := errors.Join(seed.Host(ctx, worker.Namespace, cloud), actuatortest.Install(ctx, c, worker, cluster)); err != nil {
		panic(err)
	}
	a := actuator.New(c, provider.NewFactory(c))

	heal := cloud.Inject(actuatortest.Fault{Match: "-z2-", CreateError: errors.New("zone b is sold out")})
	err := a.Reconcile(ctx, logr.Discard(), worker, cluster)
	fmt.Println(strings.Contains(err.Error(), "sold out"), len(cloud.VMs()))
	heal()
	fmt.Println(a.Reconcile(ctx, logr.Discard(), worker, cluster), len(cloud.VMs()))
	// Output:
	// true 1
	// <nil> 2
}
