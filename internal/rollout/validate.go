package rollout

import (
	"context"
	"fmt"
	"math"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/kube"
)

// Generate asks the delegate for the wanted deployments, and rejects a result
// that would make the clean-up delete machines by mistake, or that MCM would
// ignore.
func Generate(ctx context.Context, d delegate.WorkerDelegate, worker *extensionsv1alpha1.Worker) (delegate.MachineDeployments, error) {
	var wanted delegate.MachineDeployments
	if err := delegates.Call(ctx, "GenerateMachineDeployments", func(ctx context.Context) (err error) {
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
	return append(problems, strategyProblems(d)...)
}

// strategyProblems finds what fails MCM's validation. MCM skips such a deployment
// with no event and no status, and does not even delete it.
func strategyProblems(d delegate.MachineDeployment) []string {
	const remedy = " (helper.Strategy returns a complete strategy)"
	switch s := d.Strategy; s.Type {
	case machinev1alpha1.RecreateMachineDeploymentStrategyType:
		return nil
	case machinev1alpha1.RollingUpdateMachineDeploymentStrategyType:
		if s.RollingUpdate == nil {
			return []string{"has the strategy RollingUpdate without its rollingUpdate parameters" + remedy}
		}
		return paceProblems(s.RollingUpdate.UpdateConfiguration, d.Maximum)
	case machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType:
		if s.InPlaceUpdate == nil {
			return []string{"has the strategy InPlaceUpdate without its inPlaceUpdate parameters" + remedy}
		}
		problems := paceProblems(s.InPlaceUpdate.UpdateConfiguration, d.Maximum)
		if o := s.InPlaceUpdate.OrchestrationType; o != machinev1alpha1.OrchestrationTypeAuto && o != machinev1alpha1.OrchestrationTypeManual {
			problems = append(problems, fmt.Sprintf("has the orchestrationType %q, which is neither Auto nor Manual", o))
		}
		return problems
	case "":
		return []string{"has no strategy" + remedy}
	default:
		return []string{fmt.Sprintf("has the unknown strategy %q%s", s.Type, remedy)}
	}
}

// paceProblems accepts 0 for both values: MCM then takes one machine out at a time.
func paceProblems(pace machinev1alpha1.UpdateConfiguration, maximum int32) []string {
	var problems []string
	check := func(name string, step *intstr.IntOrString) {
		percent, err := intstr.GetScaledValueFromIntOrPercent(step, 100, true)
		count, _ := intstr.GetScaledValueFromIntOrPercent(step, int(maximum), true)
		switch {
		case step == nil:
			problems = append(problems, fmt.Sprintf("has no %s, which must be set even if it is 0", name))
		case err != nil || percent < 0 || count > math.MaxInt32:
			problems = append(problems, fmt.Sprintf("has %q as %s, which is no count or percentage", step, name))
		}
	}
	check("maxSurge", pace.MaxSurge)
	check("maxUnavailable", pace.MaxUnavailable)
	return problems
}

func boundsProblems(minimum, maximum int32) []string {
	if minimum < 0 || maximum < minimum {
		return []string{fmt.Sprintf("needs 0 <= minimum <= maximum, and has %d and %d", minimum, maximum)}
	}
	return nil
}
