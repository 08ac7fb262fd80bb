package rollout_test

import (
	"context"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/rollout"
)

// generating is a delegate that wants one deployment.
type generating struct {
	delegate.WorkerDelegate
	deployment delegate.MachineDeployment
}

func (g generating) GenerateMachineDeployments(context.Context) (delegate.MachineDeployments, error) {
	return delegate.MachineDeployments{g.deployment}, nil
}

func requireVerdict(t *testing.T, err error, problem string) {
	t.Helper()
	if problem == "" {
		require.NoError(t, err)
		return
	}
	require.ErrorIs(t, err, delegate.ErrInvalidOutput)
	require.ErrorContains(t, err, problem)
}

func TestAStrategyIsRefusedOnlyIfMCMWouldIgnoreIt(t *testing.T) {
	type strategy = machinev1alpha1.MachineDeploymentStrategy
	pace := func(surge, unavailable *intstr.IntOrString) machinev1alpha1.UpdateConfiguration {
		return machinev1alpha1.UpdateConfiguration{MaxSurge: surge, MaxUnavailable: unavailable}
	}
	rolling := func(surge, unavailable *intstr.IntOrString) strategy {
		return strategy{Type: "RollingUpdate", RollingUpdate: &machinev1alpha1.RollingUpdateMachineDeployment{UpdateConfiguration: pace(surge, unavailable)}}
	}
	inPlace := func(surge, unavailable *intstr.IntOrString, orchestration machinev1alpha1.OrchestrationType) strategy {
		return strategy{Type: "InPlaceUpdate", InPlaceUpdate: &machinev1alpha1.InPlaceUpdateMachineDeployment{
			UpdateConfiguration: pace(surge, unavailable), OrchestrationType: orchestration,
		}}
	}
	zero, one := new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	leftover := inPlace(zero, one, "Auto")
	leftover.RollingUpdate = &machinev1alpha1.RollingUpdateMachineDeployment{}

	for name, c := range map[string]struct {
		strategy strategy
		problem  string
	}{
		"both 0":                     {rolling(zero, zero), ""},
		"both 0, in place":           {inPlace(zero, zero, "Manual"), ""},
		"a percentage":               {rolling(new(intstr.FromString("200%")), zero), ""},
		"recreate":                   {strategy{Type: "Recreate"}, ""},
		"parameters of another type": {leftover, ""},
		"none":                       {strategy{}, "has no strategy"},
		"parameters and no type":     {strategy{RollingUpdate: rolling(one, one).RollingUpdate}, "has no strategy"},
		"unknown":                    {strategy{Type: "BlueGreen"}, `unknown strategy "BlueGreen"`},
		"no rolling parameters":      {strategy{Type: "RollingUpdate"}, "without its rollingUpdate"},
		"no in-place parameters":     {strategy{Type: "InPlaceUpdate", RollingUpdate: rolling(one, one).RollingUpdate}, "without its inPlaceUpdate"},
		"no surge":                   {rolling(nil, one), "has no maxSurge"},
		"no unavailability":          {inPlace(one, nil, "Auto"), "has no maxUnavailable"},
		"no orchestration":           {inPlace(zero, one, ""), "neither Auto nor Manual"},
		"a count as a string":        {rolling(new(intstr.FromString("1")), one), `"1" as maxSurge`},
		"too large":                  {rolling(one, new(intstr.FromString("99999999999%"))), "as maxUnavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			d := wanted()
			d.Strategy = c.strategy
			_, err := rollout.Generate(t.Context(), generating{deployment: d}, goal().Worker)
			requireVerdict(t, err, c.problem)
		})
	}
}

func TestAClassIsRefusedOnlyIfMCMWouldIgnoreIt(t *testing.T) {
	type class = machinev1alpha1.MachineClass
	for name, c := range map[string]struct {
		change  func(*class, *rollout.Goal)
		problem string
	}{
		"complete":         {func(*class, *rollout.Goal) {}, ""},
		"no node template": {func(c *class, _ *rollout.Goal) { c.NodeTemplate = nil }, ""},
		"credentials elsewhere": {func(c *class, _ *rollout.Goal) {
			c.CredentialsSecretRef = &corev1.SecretReference{Namespace: "other", Name: "s"}
		}, ""},
		"not wanted":          {func(c *class, _ *rollout.Goal) { c.Name, c.SecretRef = "old", nil }, ""},
		"no machines":         {func(c *class, g *rollout.Goal) { c.SecretRef, g.Wanted[0].Maximum = nil, 0 }, ""},
		"hibernating":         {func(c *class, g *rollout.Goal) { c.SecretRef, g.Hibernating = nil, true }, ""},
		"no secret":           {func(c *class, _ *rollout.Goal) { c.SecretRef = nil }, "has no secretRef"},
		"user data elsewhere": {func(c *class, _ *rollout.Goal) { c.SecretRef.Namespace = "other" }, `user data in namespace "other"`},
		"no secret namespace": {func(c *class, _ *rollout.Goal) { c.SecretRef.Namespace = "" }, `user data in namespace ""`},
		"no zone":             {func(c *class, _ *rollout.Goal) { c.NodeTemplate.Zone = "" }, "a zone"},
		"no gpu":              {func(c *class, _ *rollout.Goal) { delete(c.NodeTemplate.Capacity, "gpu") }, "has no gpu"},
	} {
		t.Run(name, func(t *testing.T) {
			g := goal()
			deployed := &class{
				ObjectMeta: metav1.ObjectMeta{Namespace: g.Worker.Namespace, Name: wanted().ClassName},
				SecretRef:  &corev1.SecretReference{Namespace: g.Worker.Namespace, Name: wanted().SecretName},
				NodeTemplate: &machinev1alpha1.NodeTemplate{
					InstanceType: "small", Region: "north", Zone: "north-1", Capacity: corev1.ResourceList{"cpu": {}, "gpu": {}, "memory": {}},
				},
			}
			c.change(deployed, &g)
			requireVerdict(t, rollout.CheckClasses(g, []*class{deployed}), c.problem)
		})
	}
}
