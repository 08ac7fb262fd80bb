package workers

import (
	"cmp"
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

const mcmFinalizer = "machine.sapcloud.io/machine-controller-manager"

// player makes MCM's writes for one deployment, each when it is told to. It
// reads nothing, so that little of a measured time is its own.
type player struct {
	client     client.Client
	deployment *machinev1alpha1.MachineDeployment
	sets       []*machinev1alpha1.MachineSet
	machines   []*machinev1alpha1.Machine
}

func (p *player) class() string {
	return p.deployment.Spec.Template.Spec.Class.Name
}

func childOf(owner client.Object, name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: name, Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, machinev1alpha1.SchemeGroupVersion.WithKind(kube.Kind(owner)))},
	}
}

// addSet creates a set of the class, and so many machines in it.
func (p *player) addSet(ctx context.Context, class string, machines int32) error {
	spec := p.deployment.Spec.DeepCopy()
	spec.Template.Spec.Class.Name = class
	set := &machinev1alpha1.MachineSet{
		ObjectMeta: childOf(p.deployment, class, spec.Template.Labels),
		Spec:       machinev1alpha1.MachineSetSpec{Replicas: machines, Selector: spec.Selector, Template: spec.Template},
	}
	p.sets = append(p.sets, set)
	if err := p.client.Create(ctx, set); err != nil {
		return err
	}
	for i := range int(machines) {
		machine := withVM(newMachine(set, i))
		p.machines = append(p.machines, machine)
		if err := p.client.Create(ctx, machine); err != nil {
			return err
		}
	}
	return nil
}

func newMachine(set *machinev1alpha1.MachineSet, number int) *machinev1alpha1.Machine {
	template := set.Spec.Template.DeepCopy()
	return &machinev1alpha1.Machine{ObjectMeta: childOf(set, fmt.Sprintf("%s-%d", set.Name, number), template.Labels), Spec: template.Spec}
}

func withVM(machine *machinev1alpha1.Machine) *machinev1alpha1.Machine {
	machine.Spec.ProviderID, machine.Labels[machinev1alpha1.NodeLabelKey] = "sim://"+machine.Name, machine.Name
	return machine
}

// report says that so many machines have the wanted class and are available.
func (p *player) report(ctx context.Context, done int32) error {
	patch := client.MergeFrom(p.deployment.DeepCopy())
	wanted := p.deployment.Spec.Replicas
	p.deployment.Status = machinev1alpha1.MachineDeploymentStatus{
		ObservedGeneration: p.deployment.Generation,
		Replicas:           wanted, UpdatedReplicas: done, ReadyReplicas: done, AvailableReplicas: done, UnavailableReplicas: wanted - done,
		Conditions: []machinev1alpha1.MachineDeploymentCondition{{
			Type: machinev1alpha1.MachineDeploymentAvailable, Status: machinev1alpha1.ConditionTrue,
			LastUpdateTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}},
	}
	return p.client.Status().Patch(ctx, p.deployment, patch)
}

// complete brings all machines up at once.
func (p *player) complete(ctx context.Context) error {
	if err := p.addSet(ctx, p.class(), p.deployment.Spec.Replicas); err != nil {
		return err
	}
	return p.report(ctx, p.deployment.Spec.Replicas)
}

// replaceOne takes a roll from the first set to the last one step further.
func (p *player) replaceOne(ctx context.Context) error {
	done := p.deployment.Status.UpdatedReplicas
	old, replacement := p.machines[0], withVM(newMachine(p.sets[len(p.sets)-1], int(done)))
	p.machines = append(p.machines[1:], replacement)
	return cmp.Or(p.client.Create(ctx, replacement), p.client.Delete(ctx, old), p.report(ctx, done+1))
}

func (p *player) hold(ctx context.Context, objects ...client.Object) error {
	return p.setFinalizers(ctx, `["`+mcmFinalizer+`"]`, objects)
}

func (p *player) release(ctx context.Context, objects ...client.Object) error {
	return p.setFinalizers(ctx, "null", objects)
}

func (p *player) setFinalizers(ctx context.Context, finalizers string, objects []client.Object) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":`+finalizers+`}}`))
	for _, object := range objects {
		if err := p.client.Patch(ctx, object, patch); err != nil {
			return err
		}
	}
	return nil
}
