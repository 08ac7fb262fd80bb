package scenario

import (
	"fmt"
	"reflect"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// bare is a site with no Worker. A test writes MCM's objects itself, and names them
// by what follows the namespace: Nodes of all Shoots share an API server.
type bare struct{ *Site }

func newBare(t *testing.T, world World) bare {
	return bare{NewShoot(t, world).In(SeedA)}
}

func (b bare) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Namespace + "-" + name}
}

func (b bare) create(objects ...client.Object) {
	b.t.Helper()
	for _, object := range objects {
		require.NoError(b.t, b.Client.Create(b.t.Context(), object))
	}
}

// reload reads an object again.
func (b bare) reload(object client.Object) {
	b.t.Helper()
	key := client.ObjectKeyFromObject(object)
	reflect.ValueOf(object).Elem().SetZero()
	require.NoError(b.t, b.Client.Get(b.t.Context(), key, object))
}

func (b bare) patch(object client.Object, format string, args ...any) {
	b.t.Helper()
	require.NoError(b.t, b.Client.Patch(b.t.Context(), object, mergePatch(format, args...)))
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// LabelPatch sets one label.
func LabelPatch(key, value string) client.Patch {
	return mergePatch(`{"metadata":{"labels":{%q:%q}}}`, key, value)
}

// class creates a class secret, and returns a class for it that is not created yet.
func (b bare) class(name string) *machinev1alpha1.MachineClass {
	meta := b.meta(name)
	b.create(&corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"userData": []byte("boot")}})
	return &machinev1alpha1.MachineClass{
		ObjectMeta:   meta,
		ProviderSpec: runtime.RawExtension{Raw: []byte("{}")},
		SecretRef:    &corev1.SecretReference{Namespace: meta.Namespace, Name: meta.Name},
		NodeTemplate: &machinev1alpha1.NodeTemplate{
			InstanceType: "small", Region: "north", Zone: "north-1",
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "gpu": {}, "memory": resource.MustParse("8Gi")},
		},
	}
}

// deployment returns a rolling deployment that is not created yet.
func (b bare) deployment(name string, class *machinev1alpha1.MachineClass, replicas int32) *machinev1alpha1.MachineDeployment {
	d := &machinev1alpha1.MachineDeployment{ObjectMeta: b.meta(name)}
	d.Spec.Replicas, d.Spec.RevisionHistoryLimit, d.Spec.Strategy = replicas, new(int32), rolling(pace(1, 0))
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{machines.NameLabel: d.Name}}
	d.Spec.Template.Labels = map[string]string{machines.NameLabel: d.Name}
	d.Spec.Template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: class.Name}
	return d
}

func pace(surge, unavailable int32) machinev1alpha1.UpdateConfiguration {
	return machinev1alpha1.UpdateConfiguration{MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable))}
}

func rolling(config machinev1alpha1.UpdateConfiguration) machinev1alpha1.MachineDeploymentStrategy {
	return machinev1alpha1.MachineDeploymentStrategy{
		Type:          machinev1alpha1.RollingUpdateMachineDeploymentStrategyType,
		RollingUpdate: &machinev1alpha1.RollingUpdateMachineDeployment{UpdateConfiguration: config},
	}
}

func inPlace(config machinev1alpha1.UpdateConfiguration, orchestration machinev1alpha1.OrchestrationType) machinev1alpha1.MachineDeploymentStrategy {
	return machinev1alpha1.MachineDeploymentStrategy{
		Type:          machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType,
		InPlaceUpdate: &machinev1alpha1.InPlaceUpdateMachineDeployment{UpdateConfiguration: config, OrchestrationType: orchestration},
	}
}

// run creates the objects, starts MCM, and waits until all machines run.
func (b bare) run(objects ...client.Object) {
	b.t.Helper()
	b.create(objects...)
	b.StartMCM()
	b.Settle()
}

// change patches a deployment, and waits until MCM has made a pass over the change.
func (b bare) change(d *machinev1alpha1.MachineDeployment, format string, args ...any) {
	b.t.Helper()
	b.patch(d, format, args...)
	b.awaitObserved(d)
}

func (b bare) setClass(d *machinev1alpha1.MachineDeployment, class *machinev1alpha1.MachineClass) {
	b.t.Helper()
	b.change(d, `{"spec":{"template":{"spec":{"class":{"name":%q}}}}}`, class.Name)
}

func (b bare) awaitObserved(d *machinev1alpha1.MachineDeployment) {
	b.t.Helper()
	b.await("MCM to observe "+d.Name, func() bool {
		b.reload(d)
		return d.Status.ObservedGeneration == d.Generation
	})
}

func (s *Site) await(what string, done func() bool) {
	s.t.Helper()
	s.Eventually(func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

// setSizes returns the replicas of each set, by the name of its class.
func (s *Site) setSizes() map[string]int32 {
	sizes := map[string]int32{}
	for _, set := range s.Objects().Sets {
		sizes[set.Spec.Template.Spec.Class.Name] += set.Spec.Replicas
	}
	return sizes
}

func (s *Site) awaitSetSizes(want map[string]int32) {
	s.t.Helper()
	s.Eventually(func() error {
		if sizes := s.setSizes(); !reflect.DeepEqual(sizes, want) {
			return fmt.Errorf("the sets have the sizes %v, not %v", sizes, want)
		}
		return nil
	})
}

func (b bare) machinesOf(d *machinev1alpha1.MachineDeployment) []*machinev1alpha1.Machine {
	return kube.Filter(b.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.Labels[machines.NameLabel] == d.Name })
}

// awaitPhase waits until a deployment has one Machine, in the given phase.
func (b bare) awaitPhase(d *machinev1alpha1.MachineDeployment, phase machinev1alpha1.MachinePhase) *machinev1alpha1.Machine {
	b.t.Helper()
	var all []*machinev1alpha1.Machine
	b.await(fmt.Sprintf("%s to have one Machine in phase %q", d.Name, phase), func() bool {
		all = b.machinesOf(d)
		return len(all) == 1 && all[0].Status.CurrentStatus.Phase == phase
	})
	return all[0]
}
