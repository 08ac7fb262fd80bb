package actuatortest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// setting is a change to a pool that must show in each of its deployments.
type setting struct {
	poolChange
	remedy  string
	arrived func(d delegate.MachineDeployment, class *machinev1alpha1.MachineClass) bool
	// rolls says that the change may give the pool a new class.
	rolls bool
}

const probe = "workerkit.github.io/conformance"

var (
	probeTaint   = corev1.Taint{Key: probe, Effect: corev1.TaintEffectNoSchedule}
	probeTimeout = metav1.Duration{Duration: 77 * time.Minute}
)

var settings = []setting{
	deploymentSetting("labels", "copy them to Labels",
		func(p *extensionsv1alpha1.WorkerPool) { p.Labels = labels.Merge(p.Labels, labels.Set{probe: "1"}) },
		func(d delegate.MachineDeployment) bool { return d.Labels[probe] == "1" }),
	deploymentSetting("annotations", "copy them to Annotations",
		func(p *extensionsv1alpha1.WorkerPool) {
			p.Annotations = labels.Merge(p.Annotations, labels.Set{probe: "1"})
		},
		func(d delegate.MachineDeployment) bool { return d.Annotations[probe] == "1" }),
	deploymentSetting("taints", "copy them to Taints",
		func(p *extensionsv1alpha1.WorkerPool) { p.Taints = append(p.Taints, probeTaint) },
		func(d delegate.MachineDeployment) bool { return slices.Contains(d.Taints, probeTaint) }),
	deploymentSetting("priority", "copy it to Priority",
		func(p *extensionsv1alpha1.WorkerPool) { p.Priority = new(int32(77)) },
		func(d delegate.MachineDeployment) bool { return ptr.Deref(d.Priority, 0) == 77 }),
	deploymentSetting("machineControllerManager", "set MachineConfiguration with helper.MachineConfiguration",
		func(p *extensionsv1alpha1.WorkerPool) {
			p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{MachineDrainTimeout: new(probeTimeout)}
		},
		func(d delegate.MachineDeployment) bool {
			return d.MachineConfiguration != nil && ptr.Equal(d.MachineConfiguration.MachineDrainTimeout, &probeTimeout)
		}),
	deploymentSetting("autoPreserveFailedMachineMax", "share it out into AutoPreserveFailedMachineMax with helper.DistributeOverZones",
		func(p *extensionsv1alpha1.WorkerPool) {
			p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{AutoPreserveFailedMachineMax: new(p.Minimum)}
		},
		func(d delegate.MachineDeployment) bool { return d.AutoPreserveFailedMachineMax > 0 }),
	deploymentSetting("clusterAutoscaler", "set ClusterAutoscalerAnnotations with helper.AutoscalerAnnotations",
		func(p *extensionsv1alpha1.WorkerPool) {
			p.ClusterAutoscaler = &extensionsv1alpha1.ClusterAutoscalerOptions{ScaleDownUnneededTime: new(probeTimeout)}
		},
		func(d delegate.MachineDeployment) bool {
			return d.ClusterAutoscalerAnnotations[extensionsv1alpha1.ScaleDownUnneededTimeAnnotation] == probeTimeout.Duration.String()
		}),
	deploymentSetting("maxSurge and maxUnavailable", "set Strategy with helper.Strategy",
		func(p *extensionsv1alpha1.WorkerPool) {
			p.MaxSurge, p.MaxUnavailable = intstr.FromString("77%"), intstr.FromString("33%")
		},
		func(d delegate.MachineDeployment) bool {
			pace := machines.Pace(d.Strategy)
			return pace.MaxSurge.String() == "77%" && pace.MaxUnavailable.String() == "33%"
		}),
	strategySetting(gardencorev1beta1.AutoRollingUpdate, false, false),
	strategySetting(gardencorev1beta1.AutoInPlaceUpdate, true, false),
	strategySetting(gardencorev1beta1.ManualInPlaceUpdate, true, true),
	{
		poolChange: poolChange{"nodeTemplate.virtualCapacity", func(p *extensionsv1alpha1.WorkerPool) {
			p.NodeTemplate = cmp.Or(p.NodeTemplate, NewPool("", 0, 0).NodeTemplate)
			p.NodeTemplate.VirtualCapacity = corev1.ResourceList{probe: resource.MustParse("1")}
		}},
		remedy: "copy it to the MachineClass's nodeTemplate",
		arrived: func(_ delegate.MachineDeployment, class *machinev1alpha1.MachineClass) bool {
			return class != nil && class.NodeTemplate != nil && !class.NodeTemplate.VirtualCapacity.Name(probe, resource.DecimalSI).IsZero()
		},
	},
}

func deploymentSetting(name, remedy string, apply func(*extensionsv1alpha1.WorkerPool), arrived func(delegate.MachineDeployment) bool) setting {
	return setting{
		poolChange: poolChange{name, apply}, remedy: remedy,
		arrived: func(d delegate.MachineDeployment, _ *machinev1alpha1.MachineClass) bool { return arrived(d) },
	}
}

func strategySetting(strategy gardencorev1beta1.MachineUpdateStrategy, inPlace, manual bool) setting {
	s := deploymentSetting("updateStrategy "+string(strategy), rollsNodes("set Strategy with helper.Strategy"),
		func(p *extensionsv1alpha1.WorkerPool) {
			p.UpdateStrategy, p.KubernetesVersion = &strategy, cmp.Or(p.KubernetesVersion, NewPool("", 0, 0).KubernetesVersion)
		},
		func(d delegate.MachineDeployment) bool {
			return d.Strategy.Type != "" && machines.InPlace(d.Strategy) == inPlace && machines.Manual(d.Strategy) == manual
		})
	s.rolls = true
	return s
}

func (s *suite) settingCases() (all []checkCase) {
	for _, setting := range settings {
		all = append(all, checkCase{setting.name, func(ctx context.Context) error { return s.checkSetting(ctx, setting) }})
	}
	return all
}

func (s *suite) checkSetting(ctx context.Context, setting setting) error {
	t, err := s.running(ctx, setting.apply)
	if err != nil {
		return fmt.Errorf("with the pool's %s set: %w", setting.name, err)
	}
	wanted, generateErr := t.generate(ctx)
	live, err := t.objects(ctx)
	if err := cmp.Or(generateErr, err); err != nil {
		return err
	}
	for _, d := range s.ofFirstPool(wanted) {
		if !setting.arrived(d, kube.ByName(live.Classes)[d.ClassName]) {
			return finding(setting.remedy, "deployment %s does not get the pool's %s", d.Name, setting.name)
		}
	}
	return nil
}

func (s *suite) checkShares(ctx context.Context) error {
	for _, size := range [][2]int32{{0, 1}, {1, 2}, {4, 7}, {6, 12}, {11, 100}} {
		wanted, err := s.generate(ctx, func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = size[0], size[1] })
		if err != nil {
			return err
		}
		var sum [2]int32
		for _, d := range s.ofFirstPool(wanted) {
			sum[0], sum[1] = sum[0]+d.Minimum, sum[1]+d.Maximum
		}
		if sum != size {
			return finding("share both out with helper.DistributeOverZones, which resizes existing pools, or skip this check if each zone is meant to get them whole",
				"a pool with minimum %d and maximum %d gets deployments that add up to %d and %d", size[0], size[1], sum[0], sum[1])
		}
	}
	return nil
}
