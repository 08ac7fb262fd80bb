package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/shoot"
)

const (
	gpu corev1.ResourceName = "gpu"
	// noZone fills the node template's zone, which MCM requires.
	noZone = "no-zone"
)

// place shares a pool out over its zones.
func place[Config, Spec any](ctx context.Context, d *poolsDelegate, pool extensionsv1alpha1.WorkerPool,
	spec func(context.Context, *Zone[Config]) (Spec, error),
) ([]group, error) {
	if slices.Contains(pool.Zones, "") || len(sets.New(pool.Zones...)) < len(pool.Zones) {
		return nil, fmt.Errorf("the zones %q must be distinct, and have names", pool.Zones)
	}
	zones := d.naming.zones(pool)
	groups := make([]group, len(zones))
	for i, name := range zones {
		// Decoded for each zone, so that no call sees what another did to it.
		config, err := decodeConfig[Config](pool, d.strictConfig)
		if err != nil {
			return nil, delegate.WithCodes(fmt.Errorf("correct its providerConfig: %w", err), gardencorev1beta1.ErrorConfigurationProblem)
		}
		z := &Zone[Config]{
			Worker: d.worker, Cluster: d.cluster, Pool: *pool.DeepCopy(), Config: config, Name: name, Index: int32(i),
			NodeLabels: map[string]string{}, NodeTemplate: d.nodeTemplate(pool, name),
			ClassLabels: map[string]string{}, SecretData: map[string][]byte{},
			images: d.images, defaultArchitecture: d.architecture,
		}
		maps.Copy(z.NodeLabels, pool.Labels)
		value, err := spec(ctx, z)
		if err != nil && name != "" {
			err = fmt.Errorf("zone %q: %w", name, err)
		}
		if err != nil {
			return nil, err
		}
		providerSpec, err := json.Marshal(value)
		if err != nil || providerSpec[0] != '{' {
			return nil, errors.Join(fmt.Errorf("%w: the provider spec, a %T, must encode to a JSON object", delegate.ErrInvalidOutput, value), err)
		}
		if groups[i], err = groupOf(d, z, int32(len(zones)), providerSpec); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

func decodeConfig[Config any](pool extensionsv1alpha1.WorkerPool, strict *metav1.TypeMeta) (Config, error) {
	if strict == nil {
		return helper.Decode[Config](pool.ProviderConfig)
	}
	return helper.DecodeStrict[Config](pool.ProviderConfig, strict.APIVersion, strict.Kind)
}

func groupOf[Config any](d *poolsDelegate, z *Zone[Config], zoneCount int32, providerSpec []byte) (_ group, err error) {
	if z.Hash == "" {
		if z.Hash, err = helper.WorkerPoolHash(z.Pool, d.cluster, z.HashInputs, z.InPlaceHashInputs); err != nil {
			return group{}, err
		}
	}
	if z.NodeTemplate.Capacity.Cpu().IsZero() || z.NodeTemplate.Capacity.Memory().IsZero() {
		return group{}, fmt.Errorf("the cpu and memory of machine type %q are unknown: add the type to the CloudProfile, or a nodeTemplate to the pool", z.Pool.MachineType)
	}
	prefix := helper.TechnicalID(d.worker, d.cluster)
	if d.namespacePrefix {
		prefix = d.worker.Namespace
	}
	deployment := d.share(z.Pool, z.Index, zoneCount)
	deployment.Name, deployment.ClassName = d.naming.names(prefix+"-"+z.Pool.Name, z.Name, z.Index, z.Hash)
	deployment.SecretName, deployment.Labels = deployment.ClassName, z.NodeLabels

	class := &machinev1alpha1.MachineClass{
		ObjectMeta:   metav1.ObjectMeta{Name: deployment.ClassName, Namespace: d.worker.Namespace, Labels: z.ClassLabels},
		ProviderSpec: runtime.RawExtension{Raw: providerSpec},
		NodeTemplate: z.NodeTemplate.DeepCopy(),
		SecretRef:    &corev1.SecretReference{Name: deployment.SecretName, Namespace: d.worker.Namespace},
	}
	if credentials := machines.Credentials(d.worker); credentials.Name != "" {
		class.CredentialsSecretRef = &corev1.SecretReference{Name: credentials.Name, Namespace: credentials.Namespace}
	}
	return group{pool: z.Pool, zone: z.Name, deployment: deployment, class: class, secretData: z.SecretData}, nil
}

// share returns one zone's sizes, with the settings that all zones have alike.
func (s settings) share(pool extensionsv1alpha1.WorkerPool, index, count int32) delegate.MachineDeployment {
	if s.unsplit {
		index, count = 0, 1
	}
	d := delegate.MachineDeployment{
		PoolName:                     pool.Name,
		Minimum:                      helper.DistributeOverZones(index, pool.Minimum, count),
		Maximum:                      helper.DistributeOverZones(index, pool.Maximum, count),
		Strategy:                     s.strategy(pool, index, count),
		MachineConfiguration:         helper.MachineConfiguration(pool),
		ClusterAutoscalerAnnotations: helper.AutoscalerAnnotations(pool),
		Priority:                     pool.Priority,
		Annotations:                  pool.Annotations,
		Taints:                       pool.Taints,
	}
	if own := pool.MachineControllerManagerSettings; own != nil {
		d.AutoPreserveFailedMachineMax = helper.DistributeOverZones(index, ptr.Deref(own.AutoPreserveFailedMachineMax, 0), count)
	}
	return d
}

func (s settings) strategy(pool extensionsv1alpha1.WorkerPool, index, count int32) machinev1alpha1.MachineDeploymentStrategy {
	minimum := helper.DistributeOverZones(index, pool.Minimum, count)
	if s.unsplitSurge {
		index, count = 0, 1
	}
	strategy := helper.Strategy(pool, index, count)
	if s.exactSurge || helper.UpdatesInPlace(pool) {
		return strategy // in an update in place, a surge replaces a VM
	}
	// MCM rounds the unavailability down, and reads 0 and 0 as "drain first". That
	// is not what a pool with a surge has asked for.
	pace := machines.Pace(strategy)
	if !none(&pool.MaxSurge, 100) && none(pace.MaxSurge, 100) && none(pace.MaxUnavailable, minimum) {
		*pace.MaxSurge = intstr.FromInt32(1)
	}
	return strategy
}

func none(v *intstr.IntOrString, of int32) bool {
	n, err := intstr.GetScaledValueFromIntOrPercent(v, int(of), false)
	return err == nil && n == 0
}

func (d *poolsDelegate) nodeTemplate(pool extensionsv1alpha1.WorkerPool, zone string) machinev1alpha1.NodeTemplate {
	if zone == "" && len(pool.Zones) == 1 {
		zone = pool.Zones[0]
	}
	template := machinev1alpha1.NodeTemplate{
		Capacity:     corev1.ResourceList{gpu: resource.MustParse("0")},
		InstanceType: pool.MachineType,
		Region:       d.worker.Spec.Region,
		Zone:         cmp.Or(zone, noZone),
		Architecture: new(ptr.Deref(pool.Architecture, v1beta1constants.ArchitectureAMD64)),
	}
	if d.cluster != nil && d.cluster.CloudProfile != nil {
		maps.Copy(template.Capacity, shoot.Capacity(d.cluster.CloudProfile.Spec.MachineTypes, pool.MachineType))
	}
	if own := pool.NodeTemplate.DeepCopy(); own != nil {
		maps.Copy(template.Capacity, own.Capacity)
		template.VirtualCapacity = own.VirtualCapacity
	}
	return template
}
