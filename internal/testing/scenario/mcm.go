package scenario

import (
	"slices"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

// RunMCM holds the simulator to what the real MCM does. Its scenarios write MCM's
// objects themselves, and have no Worker.
func RunMCM(t *testing.T, world NodeWorld) {
	runAll(t, world, map[string]func(*testing.T, NodeWorld){
		"ignores an incomplete strategy":           ignoresIncompleteStrategies,
		"rolls with no surge or unavailability":    func(t *testing.T, w NodeWorld) { deletesFirst(t, w, rolling(pace(0, 0)), 1) },
		"recreates":                                func(t *testing.T, w NodeWorld) { deletesFirst(t, w, recreate, 0) },
		"creates no VM from an unusable class":     ignoresUnusableClasses,
		"does not scale two active in-place sets":  doesNotScaleTwoActiveSets,
		"replaces the surge of an in-place update": replacesTheSurge,
		"only scales a paused deployment":          onlyScalesWhilePaused,
		"holds a roll that is paused halfway":      holdsAPausedRoll,
		"deletes the autoscaler's pick":            deletesTheAutoscalersPick,
		"holds a class only while Machines use it": holdsAClassForMachinesOnly,
		"sweeps through a class with no user data": sweepsWithCredentialsAlone,
	})
}

var recreate = machinev1alpha1.MachineDeploymentStrategy{Type: machinev1alpha1.RecreateMachineDeploymentStrategyType}

// ignoresIncompleteStrategies creates a valid deployment last. When that one's
// machine runs, MCM has long since looked at the others.
func ignoresIncompleteStrategies(t *testing.T, world NodeWorld) {
	b, one := newBare(t, world), new(intstr.FromInt32(1))
	class := b.class("class")
	for name, strategy := range map[string]machinev1alpha1.MachineDeploymentStrategy{
		"none":             {},
		"unknown":          {Type: "BlueGreen"},
		"bare-rolling":     {Type: machinev1alpha1.RollingUpdateMachineDeploymentStrategyType},
		"bare-in-place":    {Type: machinev1alpha1.InPlaceUpdateMachineDeploymentStrategyType},
		"no-surge":         rolling(machinev1alpha1.UpdateConfiguration{MaxUnavailable: one}),
		"no-unavailable":   rolling(machinev1alpha1.UpdateConfiguration{MaxSurge: one}),
		"no-percentage":    rolling(machinev1alpha1.UpdateConfiguration{MaxSurge: new(intstr.FromString("1")), MaxUnavailable: one}),
		"no-orchestration": inPlace(pace(0, 1), ""),
	} {
		d := b.deployment(name, class, 1)
		d.Spec.Strategy = strategy
		b.create(d)
	}
	valid := b.deployment("valid", class, 1)
	b.create(class, valid)
	b.StartMCM()
	b.awaitPhase(valid, machinev1alpha1.MachineRunning)

	live := b.Objects()
	assert.Len(t, live.Sets, 1)
	for _, d := range live.Deployments {
		assert.Equal(t, d.Name == valid.Name, machines.Held(d), "the finalizer of %s", d.Name)
		assert.Equal(t, d.Name == valid.Name, d.Status.ObservedGeneration > 0, "the status of %s", d.Name)
	}
}

// deletesFirst rolls two machines, and expects the old set to shrink to kept before
// any new machine is made.
func deletesFirst(t *testing.T, world NodeWorld, strategy machinev1alpha1.MachineDeploymentStrategy, kept int32) {
	b := newBare(t, world)
	old, next := b.class("old"), b.class("next")
	d := b.deployment("pool", old, 2)
	d.Spec.Strategy = strategy
	b.run(old, next, d)

	heal := b.Cloud.Inject(actuatortest.Fault{StallDrain: true, StallBoot: true})
	b.setClass(d, next)
	b.await("the old set to shrink", func() bool { return b.setSizes()[old.Name] == kept })
	assert.LessOrEqual(t, b.setSizes()[next.Name], 2-kept)

	heal()
	b.awaitSetSizes(map[string]int32{next.Name: 2})
	b.Settle()
}

func ignoresUnusableClasses(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	elsewhere := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace + "-other", Name: "elsewhere"},
		Data:       map[string][]byte{"userData": []byte("boot"), "token": []byte("stand-in")},
	}
	b.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: elsewhere.Namespace}}, elsewhere)
	foreign := &corev1.SecretReference{Namespace: elsewhere.Namespace, Name: elsewhere.Name}
	deploy := func(name string, change func(*machinev1alpha1.MachineClass)) *machinev1alpha1.MachineDeployment {
		class := b.class(name)
		change(class)
		d := b.deployment(name, class, 1)
		b.create(class, d)
		return d
	}
	silent := []*machinev1alpha1.MachineDeployment{
		deploy("user-data", func(c *machinev1alpha1.MachineClass) { c.SecretRef = foreign }),
		deploy("no-namespace", func(c *machinev1alpha1.MachineClass) { c.SecretRef.Namespace = "" }),
		deploy("no-gpu", func(c *machinev1alpha1.MachineClass) { delete(c.NodeTemplate.Capacity, "gpu") }),
		deploy("no-zone", func(c *machinev1alpha1.MachineClass) { c.NodeTemplate.Zone = "" }),
	}
	failing := deploy("credentials", func(c *machinev1alpha1.MachineClass) { c.CredentialsSecretRef = foreign })
	b.StartMCM()
	failed := b.awaitPhase(failing, machinev1alpha1.MachineCrashLoopBackOff)
	assert.Contains(t, failed.Status.LastOperation.Description, "no credentials")

	// When a later machine runs, the others have had their time.
	b.awaitPhase(deploy("valid", func(*machinev1alpha1.MachineClass) {}), machinev1alpha1.MachineRunning)
	assert.Len(t, b.Cloud.Ledger().Created, 1)
	for _, d := range silent {
		assert.Empty(t, b.awaitPhase(d, "").Status.LastOperation.Description, "MCM reports nothing on %s", d.Name)
	}
	b.reload(elsewhere)
	assert.Empty(t, elsewhere.Finalizers)
}

func doesNotScaleTwoActiveSets(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	old, next := b.class("old"), b.class("next")
	d := b.deployment("pool", old, 2)
	d.Spec.Strategy = inPlace(pace(0, 1), machinev1alpha1.OrchestrationTypeManual)
	b.run(old, next, d)
	b.setClass(d, next)
	b.awaitSetSizes(map[string]int32{old.Name: 2, next.Name: 0})

	b.change(d, `{"spec":{"replicas":3}}`)
	halfway := map[string]int32{old.Name: 2, next.Name: 1}
	b.awaitSetSizes(halfway)
	b.Settle()
	before := b.Cloud.Ledger()

	for _, replicas := range []int32{4, 2, 0} {
		b.change(d, `{"spec":{"replicas":%d}}`, replicas)
		assert.Equal(t, halfway, b.setSizes(), "at %d replicas", replicas)
	}
	b.RequireUntouched(before)
}

func replacesTheSurge(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	old, next := b.class("old"), b.class("next")
	d := b.deployment("pool", old, 2)
	d.Spec.Strategy = inPlace(pace(1, 0), machinev1alpha1.OrchestrationTypeAuto)
	b.run(old, next, d)
	before := b.Cloud.Ledger()

	b.setClass(d, next)
	b.awaitSetSizes(map[string]int32{next.Name: 2})
	b.Settle()
	since := b.Cloud.Ledger().Since(before)
	assert.Len(t, since.Created, 1)
	assert.Len(t, since.Deleted, 1)
}

func progressing(d *machinev1alpha1.MachineDeployment) machinev1alpha1.MachineDeploymentCondition {
	for _, condition := range d.Status.Conditions {
		if condition.Type == machinev1alpha1.MachineDeploymentProgressing {
			return condition
		}
	}
	return machinev1alpha1.MachineDeploymentCondition{}
}

func onlyScalesWhilePaused(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	old, next := b.class("old"), b.class("next")
	d := b.deployment("pool", old, 1)
	d.Spec.Paused = true
	b.create(old, next, d)
	b.StartMCM()
	b.awaitObserved(d)
	assert.Empty(t, b.setSizes(), "a deployment that is created paused gets no set")
	b.change(d, `{"spec":{"paused":false}}`)
	b.Settle()

	b.change(d, `{"spec":{"paused":true}}`)
	b.setClass(d, next)
	assert.Equal(t, machinev1alpha1.ConditionUnknown, progressing(d).Status)
	assert.Equal(t, "DeploymentPaused", progressing(d).Reason)
	b.change(d, `{"spec":{"replicas":2}}`)
	b.Settle()
	assert.Equal(t, map[string]int32{old.Name: 2}, b.setSizes())

	b.change(d, `{"spec":{"paused":false,"strategy":{"rollingUpdate":{"maxSurge":2}}}}`)
	b.awaitSetSizes(map[string]int32{next.Name: 2})
	b.await("the roll to be reported complete", func() bool {
		b.reload(d)
		return progressing(d).Reason == "NewMachineSetAvailable"
	})
}

func holdsAPausedRoll(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	old, next := b.class("old"), b.class("next")
	d := b.deployment("pool", old, 2)
	b.run(old, next, d)
	heal := b.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	b.setClass(d, next)
	b.awaitPhases(2, 1)

	b.change(d, `{"spec":{"paused":true}}`)
	heal()
	b.await("MCM to count the new machine", func() bool {
		b.reload(d)
		return d.Status.AvailableReplicas == 3
	})
	assert.Equal(t, map[string]int32{old.Name: 2, next.Name: 1}, b.setSizes())

	b.change(d, `{"spec":{"replicas":3}}`)
	b.awaitSetSizes(map[string]int32{old.Name: 2, next.Name: 2})
	b.awaitPhases(4, 0)
	assert.Empty(t, b.Cloud.Ledger().Deleted)

	b.change(d, `{"spec":{"replicas":0}}`)
	b.Settle()
}

func deletesTheAutoscalersPick(t *testing.T, world NodeWorld) {
	const trigger = "node.machine.sapcloud.io/trigger-deletion-by-mcm"
	b := newBare(t, world)
	class := b.class("class")
	d := b.deployment("pool", class, 3)
	b.run(class, d)
	// The pick is the Machine that a scale-down would otherwise delete last.
	pick := b.machinesOf(d)[1]
	b.patch(pick, `{"metadata":{"annotations":{%q:"5"}}}`, machines.PriorityAnnotation)
	before, at := b.Cloud.Ledger(), time.Now().UTC().Format(time.RFC3339)

	heal := b.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	b.change(d, `{"metadata":{"annotations":{%q:"%s~%s,gone~%[3]s"}},"spec":{"replicas":2}}`, trigger, pick.Name, at)
	b.await("the pick to be deleted", func() bool {
		b.reload(pick)
		return pick.DeletionTimestamp != nil
	})
	assert.Equal(t, "1", pick.Annotations[machines.PriorityAnnotation])
	assert.Equal(t, at, pick.Annotations["machine.sapcloud.io/marked-for-deletion-time"])

	heal()
	b.Settle()
	assert.Equal(t, []actuatortest.VM{{ID: pick.Spec.ProviderID, Machine: pick.Name, Class: class.Name}}, b.Cloud.Ledger().Since(before).Deleted)
	b.await("the annotation to be removed", func() bool {
		b.reload(d)
		return d.Annotations[trigger] == ""
	})
}

func holdsAClassForMachinesOnly(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	class := b.class("class")
	d := b.deployment("pool", class, 1)
	b.run(class, d)

	require.NoError(t, b.Client.Delete(t.Context(), class))
	b.requireSweep()
	b.reload(class)
	assert.True(t, machines.Held(class))
	b.change(d, `{"spec":{"replicas":2}}`)
	b.Settle()

	b.change(d, `{"spec":{"replicas":0}}`)
	b.await("the class to be deleted", func() bool { return !slices.Contains(kube.Names(b.Objects().Classes), class.Name) })
	assert.Equal(t, map[string]int32{class.Name: 0}, b.setSizes(), "a set that names the class does not keep it")
	assert.Empty(t, b.Cloud.VMs())
}

func sweepsWithCredentialsAlone(t *testing.T, world NodeWorld) {
	b := newBare(t, world)
	class := b.class("class")
	class.SecretRef.Name = "missing"
	class.CredentialsSecretRef = &corev1.SecretReference{Namespace: b.Namespace, Name: "cloudprovider"}
	b.run(class)
	b.requireSweep()
}

// requireSweep creates a VM that has no Machine, and waits until MCM has deleted it.
func (b bare) requireSweep() {
	b.t.Helper()
	orphan, err := b.Cloud.CreateVM(b.meta("orphan").Name, "none")
	require.NoError(b.t, err)
	b.await("the orphan to be swept", func() bool {
		b.Objects() // The simulator works only during a call.
		return !slices.Contains(b.Cloud.VMs(), orphan)
	})
}
