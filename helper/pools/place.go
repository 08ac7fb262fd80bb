package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/shoot"
)

const gpu corev1.ResourceName = "gpu"

// place shares a pool out over its zones, and returns them in the order of their slots.
func (d *poolsDelegate) place(ctx context.Context, pool extensionsv1alpha1.WorkerPool, live []*machinev1alpha1.MachineClass) ([]group, error) {
	groups, err := d.describe(ctx, pool)
	if err != nil {
		return nil, err
	}
	zones := kube.Pointers(groups)
	// In a restore, classes that are in the seed already may have been made without the snapshot.
	if saved := machines.SavedClasses(ctx); len(d.recordedSlots(zones, saved)) > 0 {
		live = saved
	}
	d.assignSlots(zones, live)
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.slot, b.slot) })
	for _, g := range zones {
		d.name(g)
	}
	if err := d.share(zones); err != nil {
		return nil, delegate.WithCodes(err, gardencorev1beta1.ErrorConfigurationProblem)
	}
	return groups, nil
}

// describe asks the provider about each zone of a pool. The groups have no names and sizes yet.
func describe[Config, Spec any](ctx context.Context, d *poolsDelegate, pool extensionsv1alpha1.WorkerPool,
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
		if groups[i], err = groupOf(d, z, providerSpec); err != nil {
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

func groupOf[Config any](d *poolsDelegate, z *Zone[Config], providerSpec []byte) (_ group, err error) {
	if z.Hash == "" {
		if z.Hash, err = helper.WorkerPoolHash(z.Pool, d.cluster, z.HashInputs, z.InPlaceHashInputs); err != nil {
			return group{}, err
		}
	}
	if z.NodeTemplate.Capacity.Cpu().IsZero() || z.NodeTemplate.Capacity.Memory().IsZero() {
		return group{}, fmt.Errorf("the cpu and memory of machine type %q are unknown: add the type to the CloudProfile, or a nodeTemplate to the pool", z.Pool.MachineType)
	}
	deployment := delegate.MachineDeployment{
		PoolName: z.Pool.Name, Priority: z.Pool.Priority, Labels: z.NodeLabels, Annotations: z.Pool.Annotations, Taints: z.Pool.Taints,
		MachineConfiguration: helper.MachineConfiguration(z.Pool), ClusterAutoscalerAnnotations: helper.AutoscalerAnnotations(z.Pool),
	}
	class := &machinev1alpha1.MachineClass{
		ObjectMeta:   metav1.ObjectMeta{Namespace: d.worker.Namespace, Labels: maps.Clone(z.ClassLabels)},
		ProviderSpec: runtime.RawExtension{Raw: providerSpec},
		NodeTemplate: z.NodeTemplate.DeepCopy(),
		SecretRef:    &corev1.SecretReference{Namespace: d.worker.Namespace},
	}
	if credentials := machines.Credentials(d.worker); credentials.Name != "" {
		class.CredentialsSecretRef = &corev1.SecretReference{Name: credentials.Name, Namespace: credentials.Namespace}
	}
	return group{
		pool: z.Pool, zone: z.Name, hash: z.Hash, minimum: z.Minimum, maximum: z.Maximum,
		deployment: deployment, class: class, secretData: z.SecretData,
	}, nil
}

func (d *poolsDelegate) poolPrefix(pool extensionsv1alpha1.WorkerPool) string {
	if d.namespacePrefix {
		return d.worker.Namespace + "-" + pool.Name
	}
	return helper.TechnicalID(d.worker, d.cluster) + "-" + pool.Name
}

// name names the objects of a zone that has its slot.
func (d *poolsDelegate) name(g *group) {
	g.deployment.Name, g.class.Name = d.naming.names(d.poolPrefix(g.pool), g.zone, g.slot, g.hash)
	g.deployment.ClassName, g.deployment.SecretName, g.class.SecretRef.Name = g.class.Name, g.class.Name, g.class.Name
	if g.zone != "" && !d.naming.numbersZones() {
		metav1.SetMetaDataLabel(&g.class.ObjectMeta, slotLabel, strconv.Itoa(int(g.slot)))
	}
}

func (d *poolsDelegate) nodeTemplate(pool extensionsv1alpha1.WorkerPool, zone string) machinev1alpha1.NodeTemplate {
	if zone == "" && len(pool.Zones) == 1 {
		zone = pool.Zones[0]
	}
	template := machinev1alpha1.NodeTemplate{
		Capacity:     corev1.ResourceList{gpu: resource.MustParse("0")},
		InstanceType: pool.MachineType,
		Region:       d.worker.Spec.Region,
		Zone:         cmp.Or(zone, machines.NoZone),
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
