package component

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/shoot"
)

func (w *Worker) fillSpec(worker *extensionsv1alpha1.Worker) error {
	v := &w.values
	switch {
	case v.Type == "" || v.Region == "":
		return fmt.Errorf("the Values of %s have no type or no region: pass all Values, because they replace its spec", kube.Describe(worker))
	case cmp.Or(worker.Spec.Type, v.Type) != v.Type || cmp.Or(worker.Spec.Region, v.Region) != v.Region:
		return fmt.Errorf("%s has the type %q and the region %q, which cannot change: pass those", kube.Describe(worker), worker.Spec.Type, worker.Spec.Region)
	case v.Pools == nil && len(worker.Spec.Pools) > 0:
		return fmt.Errorf("the Values of %s have no pools, so all its VMs would be deleted: pass its pools, or an empty slice if that is meant", kube.Describe(worker))
	}
	spec := extensionsv1alpha1.WorkerSpec{
		DefaultSpec:                  extensionsv1alpha1.DefaultSpec{Type: v.Type, Class: cmp.Or(v.Class, worker.Spec.Class)},
		Region:                       v.Region,
		SecretRef:                    corev1.SecretReference{Namespace: v.Namespace, Name: v1beta1constants.SecretNameCloudProvider},
		SSHPublicKey:                 v.SSHPublicKey,
		InfrastructureProviderStatus: v.InfrastructureProviderStatus,
		Pools:                        []extensionsv1alpha1.WorkerPool{},
	}
	for i := range v.Pools {
		pool, err := v.pool(v.Pools[i].DeepCopy(), worker.Spec.Pools)
		if err != nil {
			return fmt.Errorf("pool %q of %s %w", v.Pools[i].Name, kube.Describe(worker), err)
		}
		spec.Pools = append(spec.Pools, pool)
	}
	// A copy, because the client decodes the server's answer into it.
	spec.DeepCopyInto(&worker.Spec)
	return nil
}

func (v *Values) pool(from *gardencorev1beta1.Worker, before []extensionsv1alpha1.WorkerPool) (extensionsv1alpha1.WorkerPool, error) {
	osc, image := v.OperatingSystemConfigs[from.Name], from.Machine.Image
	own := ptr.Deref(from.Kubernetes, gardencorev1beta1.WorkerKubernetes{})
	version := ptr.Deref(own.Version, v.KubernetesVersion)
	switch {
	case osc.UserDataSecretName == "" || osc.NodeAgentSecretName == "":
		return extensionsv1alpha1.WorkerPool{}, errors.New("has no operating system config: pass one with both secret names")
	case image == nil || image.Version == nil:
		return extensionsv1alpha1.WorkerPool{}, errors.New("has no image version: set machine.image in the Shoot")
	case version == "":
		return extensionsv1alpha1.WorkerPool{}, errors.New("has no Kubernetes version: set one in the Values")
	}
	pool := extensionsv1alpha1.WorkerPool{
		Name: from.Name, Zones: from.Zones, Priority: from.Priority, ProviderConfig: from.ProviderConfig,

		Minimum: from.Minimum, Maximum: from.Maximum, UpdateStrategy: from.UpdateStrategy,
		MaxSurge: ptr.Deref(from.MaxSurge, intstr.IntOrString{}), MaxUnavailable: ptr.Deref(from.MaxUnavailable, intstr.IntOrString{}),

		MachineType: from.Machine.Type, Architecture: from.Machine.Architecture,
		MachineImage: extensionsv1alpha1.MachineImage{Name: image.Name, Version: *image.Version},
		NodeTemplate: v.nodeTemplate(from, before),

		Labels: v.nodeLabels(from, osc), Annotations: from.Annotations, Taints: from.Taints,

		KubernetesVersion: &version, KubeletConfig: cmp.Or(own.Kubelet, v.KubeletConfig),
		KubeletDataVolumeName: from.KubeletDataVolumeName, NodeAgentSecretName: &osc.NodeAgentSecretName,

		MachineControllerManagerSettings: v.mcmSettings(from),
		ClusterAutoscaler:                autoscalerOptions(from.ClusterAutoscaler),
	}
	pool.UserDataSecretRef.Name, pool.UserDataSecretRef.Key = osc.UserDataSecretName, extensionsv1alpha1.OperatingSystemConfigSecretDataKey
	if root := from.Volume; root != nil {
		pool.Volume = &extensionsv1alpha1.Volume{Name: root.Name, Type: root.Type, Size: root.VolumeSize, Encrypted: root.Encrypted}
	}
	for _, data := range from.DataVolumes {
		pool.DataVolumes = append(pool.DataVolumes, extensionsv1alpha1.DataVolume{Name: data.Name, Type: data.Type, Size: data.VolumeSize, Encrypted: data.Encrypted})
	}
	return pool, nil
}

func (v *Values) nodeLabels(pool *gardencorev1beta1.Worker, osc OperatingSystemConfig) map[string]string {
	all := labels.Merge(pool.Labels, labels.Set{
		"node.kubernetes.io/role":                  "node",
		corev1.LabelArchStable:                     ptr.Deref(pool.Machine.Architecture, v1beta1constants.ArchitectureAMD64),
		v1beta1constants.LabelWorkerPool:           pool.Name,
		v1beta1constants.LabelWorkerPoolDeprecated: pool.Name,
		v1beta1constants.LabelNodeLocalDNS:         strconv.FormatBool(v.NodeLocalDNS),

		v1beta1constants.LabelWorkerPoolGardenerNodeAgentSecretName: osc.NodeAgentSecretName,
	})
	if pool.SystemComponents == nil || pool.SystemComponents.Allow {
		all[v1beta1constants.LabelWorkerPoolSystemComponents] = "true"
	}
	if cri := pool.CRI; cri != nil {
		all[extensionsv1alpha1.CRINameWorkerLabel] = string(cri.Name)
		for _, extra := range cri.ContainerRuntimes {
			all[fmt.Sprintf(extensionsv1alpha1.ContainerRuntimeNameWorkerLabel, extra.Type)] = "true"
		}
	}
	return all
}

// nodeTemplate keeps the one that the pool has for as long as its machine type
// stays, because the CloudProfile may drop a type that is in use.
func (v *Values) nodeTemplate(pool *gardencorev1beta1.Worker, before []extensionsv1alpha1.WorkerPool) *extensionsv1alpha1.NodeTemplate {
	for _, old := range before {
		if old.Name == pool.Name && old.MachineType == pool.Machine.Type && old.NodeTemplate != nil {
			return old.NodeTemplate
		}
	}
	if capacity := shoot.Capacity(v.MachineTypes, pool.Machine.Type); capacity != nil {
		return &extensionsv1alpha1.NodeTemplate{Capacity: capacity}
	}
	return nil
}

func (v *Values) mcmSettings(pool *gardencorev1beta1.Worker) *gardencorev1beta1.MachineControllerManagerSettings {
	defaults := shoot.MachineType(v.MachineTypes, pool.Machine.Type).MachineControllerManager
	if defaults == nil || defaults.MachineCreationTimeout == nil {
		return pool.MachineControllerManagerSettings
	}
	own := cmp.Or(pool.MachineControllerManagerSettings, &gardencorev1beta1.MachineControllerManagerSettings{})
	own.MachineCreationTimeout = cmp.Or(own.MachineCreationTimeout, defaults.MachineCreationTimeout)
	return own
}

func autoscalerOptions(from *gardencorev1beta1.ClusterAutoscalerOptions) *extensionsv1alpha1.ClusterAutoscalerOptions {
	if from == nil {
		return nil
	}
	text := func(threshold *float64) *string {
		if threshold == nil {
			return nil
		}
		return new(fmt.Sprint(*threshold))
	}
	return &extensionsv1alpha1.ClusterAutoscalerOptions{
		MaxNodeProvisionTime:             from.MaxNodeProvisionTime,
		ScaleDownGpuUtilizationThreshold: text(from.ScaleDownGpuUtilizationThreshold),
		ScaleDownUnneededTime:            from.ScaleDownUnneededTime,
		ScaleDownUnreadyTime:             from.ScaleDownUnreadyTime,
		ScaleDownUtilizationThreshold:    text(from.ScaleDownUtilizationThreshold),
	}
}
