package rig

import (
	"fmt"
	"math/rand/v2"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/state"
)

// Fleet returns a snapshot of the given size whose objects are as large as real
// ones, about 1.3 KB of JSON a Machine. The same arguments give the same snapshot.
func Fleet(deployments, machinesEach int) *state.Snapshot {
	random := rand.New(rand.NewPCG(1, 2))
	snapshot := &state.Snapshot{MachineDeployments: map[string]*state.Deployment{}}
	for d := range deployments {
		pool := fmt.Sprintf("pool-%03d", d)
		name := "shoot--test--demo-" + pool + "-z1"
		template := fleetTemplate(name, pool, fmt.Sprintf("%05x", random.Uint32()>>12))
		set := machinev1alpha1.MachineSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shoot--test--demo", Name: template.Spec.Class.Name, Labels: template.Labels},
			Spec:       machinev1alpha1.MachineSetSpec{Replicas: int32(machinesEach), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		}
		saved := &state.Deployment{Replicas: int32(machinesEach), MachineSets: []machinev1alpha1.MachineSet{set}}
		for m := range machinesEach {
			machine := machinev1alpha1.Machine{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
				Namespace: set.Namespace, Name: fmt.Sprintf("%s-%05d%03x", set.Name, m, random.Uint32()>>20),
				Annotations: map[string]string{machines.PriorityAnnotation: "3"},
				Labels: labels.Merge(template.Labels, labels.Set{
					machinev1alpha1.NodeLabelKey: fmt.Sprintf("ip-10-250-%d-%d.region-1.compute.internal", random.IntN(256), random.IntN(256)),
				}),
			}}
			machine.Spec.ProviderID = fmt.Sprintf("sim:///region-1/i-0%016x", random.Uint64())
			saved.Machines = append(saved.Machines, machine)
		}
		snapshot.MachineDeployments[name] = saved
	}
	return snapshot
}

func fleetTemplate(deployment, pool, hash string) machinev1alpha1.MachineTemplateSpec {
	var template machinev1alpha1.MachineTemplateSpec
	template.Labels = map[string]string{machines.NameLabel: deployment, machinev1alpha1.DefaultMachineDeploymentUniqueLabelKey: hash}
	template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: deployment + "-" + hash}
	template.Spec.MachineConfiguration = &machinev1alpha1.MachineConfiguration{MachineDrainTimeout: &metav1.Duration{Duration: 2 * time.Hour}}
	template.Spec.NodeTemplateSpec.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}}
	template.Spec.NodeTemplateSpec.Labels = map[string]string{
		"node.kubernetes.io/role": "node", corev1.LabelArchStable: "amd64", corev1.LabelTopologyZone: "region-1a",
		v1beta1constants.LabelWorkerPool: pool, v1beta1constants.LabelWorkerPoolDeprecated: pool,
		v1beta1constants.LabelNodeLocalDNS: "true", v1beta1constants.LabelWorkerPoolSystemComponents: "true",
		extensionsv1alpha1.CRINameWorkerLabel: "containerd", "worker.gardener.cloud/kubernetes-version": "1.34.2",
		"topology.sim.example/zone": "region-1a", "worker.gardener.cloud/image-name": "linux", "worker.gardener.cloud/image-version": "1.0.0",

		v1beta1constants.LabelWorkerPoolGardenerNodeAgentSecretName: "gardener-node-agent-" + pool + "-" + hash + "0123456789a",
	}
	return template
}
