package helper_test

import (
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/helper"
)

// The loop of a hand-written delegate: one deployment for each zone.
func Example() {
	pool := extensionsv1alpha1.WorkerPool{
		Name: "web", Minimum: 4, Maximum: 8, MaxSurge: intstr.FromInt32(3),
		Zones: []string{"a", "b", "c"}, NodeAgentSecretName: new("gardener-node-agent-web-1a2b"),
	}
	hash, err := helper.WorkerPoolHash(pool, nil, []string{"ssd"}, nil)
	if err != nil {
		panic(err)
	}
	zones := int32(len(pool.Zones))
	for i := range zones {
		fmt.Printf("web-z%d: hash of %d characters, %d to %d machines, surge %s\n", i+1, len(hash),
			helper.DistributeOverZones(i, pool.Minimum, zones), helper.DistributeOverZones(i, pool.Maximum, zones),
			helper.Strategy(pool, i, zones).RollingUpdate.MaxSurge)
	}
	// Output:
	// web-z1: hash of 5 characters, 2 to 3 machines, surge 1
	// web-z2: hash of 5 characters, 1 to 3 machines, surge 1
	// web-z3: hash of 5 characters, 1 to 2 machines, surge 1
}
