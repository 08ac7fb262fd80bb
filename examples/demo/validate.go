package main

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The simulated seeds keep every object in this process. These limits turn a
// size that would run for minutes into an answer. A pool's maximum costs nothing.
const (
	maxMachines    = 500
	maxDeployments = 100
)

// maxRollStep keeps replicas plus surge within the 32 bits that they are added in.
const maxRollStep = 1_000_000

// statedSizes tells a size that was left out from one that is 0, which the
// Worker type cannot.
type statedSizes struct {
	Spec struct {
		Pools []statedPool `json:"pools"`
	} `json:"spec"`
}

type statedPool struct {
	Minimum  *int32              `json:"minimum"`
	Maximum  *int32              `json:"maximum"`
	MaxSurge *intstr.IntOrString `json:"maxSurge"`
}

// validate stands in for a real landscape's admission, which the in-memory seed lacks.
func validate(w *extensionsv1alpha1.Worker, stated *statedSizes) field.ErrorList {
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	problems := slices.Concat(
		validateName(metadata.Child("name"), w.Name, validation.IsDNS1123Subdomain),
		validateName(metadata.Child("namespace"), w.Namespace, validation.IsDNS1123Label),
		required(spec.Child("type"), w.Spec.Type),
		required(spec.Child("region"), w.Spec.Region),
	)

	pools := spec.Child("pools")
	var names []string
	var machines, deployments int64
	for i := range w.Spec.Pools {
		pool := &w.Spec.Pools[i]
		problems = slices.Concat(problems, validatePool(pools.Index(i), pool), validateSizes(pools.Index(i), pool, stated.Spec.Pools[i]))
		if slices.Contains(names, pool.Name) {
			problems = append(problems, field.Duplicate(pools.Index(i).Child("name"), pool.Name))
		}
		names = append(names, pool.Name)
		machines += int64(pool.Minimum)
		deployments += int64(len(pool.Zones))
	}
	if len(names) == 0 {
		problems = append(problems, field.Required(pools, "add a pool"))
	}
	if machines > maxMachines {
		problems = append(problems, field.Forbidden(pools,
			fmt.Sprintf("the minimums add up to %d machines and the demo simulates at most %d; lower them", machines, maxMachines)))
	}
	if deployments > maxDeployments {
		problems = append(problems, field.Forbidden(pools,
			fmt.Sprintf("the pools' zones add up to %d deployments and the demo simulates at most %d; remove some", deployments, maxDeployments)))
	}
	return problems
}

func validatePool(path *field.Path, pool *extensionsv1alpha1.WorkerPool) field.ErrorList {
	problems := slices.Concat(
		validateName(path.Child("name"), pool.Name, validation.IsDNS1123Label),
		required(path.Child("machineType"), pool.MachineType),
		required(path.Child("machineImage", "name"), pool.MachineImage.Name),
		required(path.Child("machineImage", "version"), pool.MachineImage.Version),
	)
	for i, zone := range pool.Zones {
		problems = append(problems, required(path.Child("zones").Index(i), zone)...)
		if slices.Index(pool.Zones, zone) < i {
			problems = append(problems, field.Duplicate(path.Child("zones").Index(i), zone))
		}
	}
	strategies := []gardencorev1beta1.MachineUpdateStrategy{
		gardencorev1beta1.AutoRollingUpdate, gardencorev1beta1.AutoInPlaceUpdate, gardencorev1beta1.ManualInPlaceUpdate,
	}
	if strategy := pool.UpdateStrategy; strategy != nil && !slices.Contains(strategies, *strategy) {
		problems = append(problems, field.NotSupported(path.Child("updateStrategy"), *strategy, strategies))
	}
	if version := pool.KubernetesVersion; version != nil && *version != "" {
		if _, err := semver.NewVersion(*version); err != nil {
			problems = append(problems, field.Invalid(path.Child("kubernetesVersion"), *version, "must be a version such as "+standInKubernetes))
		}
	}
	return problems
}

func validateSizes(path *field.Path, pool *extensionsv1alpha1.WorkerPool, stated statedPool) field.ErrorList {
	problems := slices.Concat(
		validateCountOrPercent(path.Child("maxSurge"), pool.MaxSurge),
		validateCountOrPercent(path.Child("maxUnavailable"), pool.MaxUnavailable),
	)
	switch {
	case stated.Minimum == nil:
		problems = append(problems, field.Required(path.Child("minimum"), ""))
	case pool.Minimum < 0:
		problems = append(problems, field.Invalid(path.Child("minimum"), pool.Minimum, "must not be negative"))
	}
	switch {
	case stated.Maximum == nil:
		problems = append(problems, field.Required(path.Child("maximum"), ""))
	case pool.Maximum < pool.Minimum:
		problems = append(problems, field.Invalid(path.Child("maximum"), pool.Maximum, fmt.Sprintf("must be at least the minimum, %d", pool.Minimum)))
	}
	if isZero(pool.MaxSurge) && isZero(pool.MaxUnavailable) && !isManual(pool) {
		problems = append(problems, field.Invalid(path.Child("maxSurge"), 0, "must be above 0 while maxUnavailable is 0, or no machine can be updated"))
	}
	return problems
}

func validateCountOrPercent(path *field.Path, value intstr.IntOrString) field.ErrorList {
	if n, err := intstr.GetScaledValueFromIntOrPercent(&value, 100, true); err != nil || n < 0 || n > maxRollStep {
		return field.ErrorList{field.Invalid(path, value.String(),
			fmt.Sprintf("must be a count from 0 to %d, without quotes, or a percentage such as 25%%", maxRollStep))}
	}
	return nil
}

func isZero(value intstr.IntOrString) bool {
	n, err := intstr.GetScaledValueFromIntOrPercent(&value, 100, true)
	return err == nil && n == 0
}

func validateName(path *field.Path, name string, check func(string) []string) field.ErrorList {
	if faults := check(name); name != "" && len(faults) > 0 {
		return field.ErrorList{field.Invalid(path, name, faults[0])}
	}
	return required(path, name)
}

func required(path *field.Path, value string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return nil
}
