package oracle

import (
	"fmt"
	"math/rand/v2"
	"testing"

	workerhealth "github.com/gardener/gardener/extensions/pkg/controller/healthcheck/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/rollout"
)

// mostlyHealthy has each flaw with a small chance.
func mostlyHealthy(random *rand.Rand, name string) *machinev1alpha1.MachineDeployment {
	rarely := func() bool { return random.IntN(12) == 0 }
	d := &machinev1alpha1.MachineDeployment{}
	d.Namespace, d.Name, d.Generation = "shoot", name, 2
	d.Spec.Paused, d.Spec.Replicas = rarely(), random.Int32N(3)
	d.Status = machinev1alpha1.MachineDeploymentStatus{ObservedGeneration: 2, Replicas: random.Int32N(3), PreservedFailedReplicas: random.Int32N(2)}
	if rarely() {
		d.Status.ObservedGeneration = 1
	}
	if rarely() {
		d.Status.FailedMachines = []*machinev1alpha1.MachineSummary{{Name: "m"}}
	}
	for _, condition := range []machinev1alpha1.MachineDeploymentCondition{
		{Type: machinev1alpha1.MachineDeploymentAvailable, Status: "True"}, {Type: machinev1alpha1.MachineDeploymentProgressing, Status: "True"},
		{Type: machinev1alpha1.MachineDeploymentReplicaFailure, Status: "False"}, {Type: machinev1alpha1.MachineDeploymentFrozen, Status: "False"},
	} {
		if rarely() {
			condition.Status = []machinev1alpha1.ConditionStatus{"True", "False", "Unknown"}[random.IntN(3)]
		}
		if !rarely() {
			d.Status.Conditions = append(d.Status.Conditions, condition)
		}
	}
	return d
}

func TestTheHealthVerdictEqualsGardeners(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, actuator.AddToScheme(scheme))
	random, healthy := rand.New(rand.NewPCG(1, 0)), 0
	const cases = 1000
	for range cases {
		var deployments []*machinev1alpha1.MachineDeployment
		seed := fake.NewClientBuilder().WithScheme(scheme)
		for i := range random.IntN(3) {
			deployments = append(deployments, mostlyHealthy(random, fmt.Sprint("pool-", i)))
			seed.WithObjects(deployments[i].DeepCopy())
		}
		theirs, c := workerhealth.NewNodesChecker(), seed.Build()
		theirs.InjectSourceClient(c)
		theirs.InjectTargetClient(c)
		result, err := theirs.Check(t.Context(), client.ObjectKey{Namespace: "shoot"})
		require.NoError(t, err)

		problems := rollout.HealthOf(deployments, nil).Problems
		require.Equal(t, result.Status == gardencorev1beta1.ConditionTrue, len(problems) == 0, "Gardener says %q, and we say %q", result.Detail, problems)
		if len(problems) == 0 {
			healthy++
		}
	}
	assert.InDelta(t, cases/2, healthy, cases/4, "both verdicts are common")
}
