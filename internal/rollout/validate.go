package rollout

import (
	"context"
	"fmt"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/metrics"
)

// Generate asks the delegate for the wanted deployments, and rejects a result
// that would make the clean-up delete machines by mistake, or that MCM would
// ignore.
func Generate(ctx context.Context, d delegate.WorkerDelegate, worker *extensionsv1alpha1.Worker) (delegate.MachineDeployments, error) {
	var wanted delegate.MachineDeployments
	if err := metrics.Call(ctx, "GenerateMachineDeployments", func(ctx context.Context) (err error) {
		wanted, err = d.GenerateMachineDeployments(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	if problems := validate(worker, wanted); len(problems) > 0 {
		return nil, fmt.Errorf("%w for %s: %s; correct the pools or the provider's GenerateMachineDeployments",
			delegate.ErrInvalidOutput, kube.Describe(worker), strings.Join(problems, "; "))
	}
	return wanted, nil
}

func validate(worker *extensionsv1alpha1.Worker, wanted delegate.MachineDeployments) []string {
	var problems []string
	pools, covered, names := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, pool := range worker.Spec.Pools {
		pools.Insert(pool.Name)
		// Shared out over zones, a maximum of -1 would pass for 0.
		for _, problem := range boundsProblems(pool.Minimum, pool.Maximum) {
			problems = append(problems, fmt.Sprintf("pool %q %s", pool.Name, problem))
		}
	}
	for _, d := range wanted {
		found := problemsOf(d)
		if names.Has(d.Name) {
			found = append(found, "appears twice")
		}
		if !pools.Has(d.PoolName) {
			found = append(found, fmt.Sprintf("names the unknown pool %q", d.PoolName))
		}
		for _, problem := range found {
			problems = append(problems, fmt.Sprintf("deployment %q %s", d.Name, problem))
		}
		names.Insert(d.Name)
		covered.Insert(d.PoolName)
	}
	for _, pool := range sets.List(pools.Difference(covered)) {
		problems = append(problems, fmt.Sprintf("pool %q has no deployment", pool))
	}
	return problems
}

func problemsOf(d delegate.MachineDeployment) []string {
	var problems []string
	if faults := append(validation.IsDNS1123Subdomain(d.Name), validation.IsValidLabelValue(d.Name)...); len(faults) > 0 {
		problems = append(problems, "has an invalid name: "+faults[0])
	}
	if faults := validation.IsDNS1123Subdomain(d.ClassName); len(faults) > 0 {
		problems = append(problems, fmt.Sprintf("has the invalid class name %q", d.ClassName))
	}
	if d.SecretName != "" && len(validation.IsDNS1123Subdomain(d.SecretName)) > 0 {
		problems = append(problems, fmt.Sprintf("has the invalid secret name %q", d.SecretName))
	}
	problems = append(problems, boundsProblems(d.Minimum, d.Maximum)...)
	pace := machines.Pace(d.Strategy)
	for _, step := range []*intstr.IntOrString{pace.MaxSurge, pace.MaxUnavailable} {
		if step == nil {
			continue
		}
		if n, err := intstr.GetScaledValueFromIntOrPercent(step, 100, true); err != nil || n < 0 {
			problems = append(problems, fmt.Sprintf("has %q as maxSurge or maxUnavailable, which is no count or percentage", step))
		}
	}
	return problems
}

func boundsProblems(minimum, maximum int32) []string {
	if minimum < 0 || maximum < minimum {
		return []string{fmt.Sprintf("needs 0 <= minimum <= maximum, and has %d and %d", minimum, maximum)}
	}
	return nil
}
