package helper

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
)

// UpdatesInPlace reports whether a pool's machines are updated without being
// replaced.
func UpdatesInPlace(pool extensionsv1alpha1.WorkerPool) bool {
	strategy := ptr.Deref(pool.UpdateStrategy, "")
	return strategy == gardencorev1beta1.AutoInPlaceUpdate || strategy == gardencorev1beta1.ManualInPlaceUpdate
}

// Strategy returns the update strategy of one zone of a pool, with that zone's
// share of the surge and the unavailability.
func Strategy(pool extensionsv1alpha1.WorkerPool, zoneIndex, zoneCount int32) machinev1alpha1.MachineDeploymentStrategy {
	pace := machinev1alpha1.UpdateConfiguration{
		MaxSurge:       new(DistributePositiveIntOrPercent(zoneIndex, pool.MaxSurge, zoneCount, pool.Maximum)),
		MaxUnavailable: new(DistributePositiveIntOrPercent(zoneIndex, pool.MaxUnavailable, zoneCount, pool.Minimum)),
	}
	if !UpdatesInPlace(pool) {
		return machinev1alpha1.MachineDeploymentStrategy{
			Type:          machinev1alpha1.RollingUpdateMachineDeploymentStrategyType,
			RollingUpdate: &machinev1alpha1.RollingUpdateMachineDeployment{UpdateConfiguration: pace},
		}
	}
	orchestration := machinev1alpha1.OrchestrationTypeAuto
	if *pool.UpdateStrategy == gardencorev1beta1.ManualInPlaceUpdate {
		orchestration = machinev1alpha1.OrchestrationTypeManual
	}
	return machinev1alpha1.MachineDeploymentStrategy{
		Type:          machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType,
		InPlaceUpdate: &machinev1alpha1.InPlaceUpdateMachineDeployment{UpdateConfiguration: pace, OrchestrationType: orchestration},
	}
}

// MachineConfiguration returns a pool's settings for MCM.
func MachineConfiguration(pool extensionsv1alpha1.WorkerPool) *machinev1alpha1.MachineConfiguration {
	s := ptr.Deref(pool.MachineControllerManagerSettings.DeepCopy(), gardencorev1beta1.MachineControllerManagerSettings{})
	config := &machinev1alpha1.MachineConfiguration{
		MachineCreationTimeout:      s.MachineCreationTimeout,
		MachineDrainTimeout:         s.MachineDrainTimeout,
		MachineHealthTimeout:        s.MachineHealthTimeout,
		MachineInPlaceUpdateTimeout: s.MachineInPlaceUpdateTimeout,
		MachinePreserveTimeout:      s.MachinePreserveTimeout,
		DisableHealthTimeout:        s.DisableHealthTimeout,
		MaxEvictRetries:             s.MaxEvictRetries,
	}
	if len(s.NodeConditions) > 0 {
		config.NodeConditions = new(strings.Join(s.NodeConditions, ","))
	}
	return config
}

// AutoscalerAnnotations returns a pool's options for the cluster-autoscaler. An
// option that is not set has an empty value, which removes its annotation.
func AutoscalerAnnotations(pool extensionsv1alpha1.WorkerPool) map[string]string {
	o := ptr.Deref(pool.ClusterAutoscaler, extensionsv1alpha1.ClusterAutoscalerOptions{})
	duration := func(d *metav1.Duration) string {
		if d == nil {
			return ""
		}
		return d.Duration.String()
	}
	return map[string]string{
		extensionsv1alpha1.MaxNodeProvisionTimeAnnotation:             duration(o.MaxNodeProvisionTime),
		extensionsv1alpha1.ScaleDownGpuUtilizationThresholdAnnotation: ptr.Deref(o.ScaleDownGpuUtilizationThreshold, ""),
		extensionsv1alpha1.ScaleDownUnneededTimeAnnotation:            duration(o.ScaleDownUnneededTime),
		extensionsv1alpha1.ScaleDownUnreadyTimeAnnotation:             duration(o.ScaleDownUnreadyTime),
		extensionsv1alpha1.ScaleDownUtilizationThresholdAnnotation:    ptr.Deref(o.ScaleDownUtilizationThreshold, ""),
	}
}

// DiskSize returns the size of a volume in GiB. Like Gardener, it reads "50G"
// and a bare "50" as 50, so that a switch resizes no disk. Unlike Gardener, it
// does not ignore other units: "1Ti" is 1024, and a part of a GiB is rounded up.
// Its error has the code of a configuration problem.
func DiskSize(size string) (int, error) {
	const gib = 1 << 30
	if n, err := strconv.ParseUint(strings.TrimSuffix(size, "G"), 10, 31); err == nil {
		return int(n), nil
	}
	quantity, err := resource.ParseQuantity(size)
	if err != nil || quantity.Sign() < 0 || quantity.CmpInt64(math.MaxInt32*gib) > 0 {
		return 0, delegate.WithCodes(fmt.Errorf("%q is not a disk size: write it like 50Gi", size), gardencorev1beta1.ErrorConfigurationProblem)
	}
	return int((quantity.Value() + gib - 1) / gib), nil
}
