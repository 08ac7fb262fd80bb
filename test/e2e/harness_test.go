package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/mcm"
	"github.com/workerkit/workerkit/test/internal/world"
)

// These tests use no part of the SDK. When they fail, the harness is at fault.

func TestHarnessRunsMCMAsItsDeploymentSays(t *testing.T) {
	t.Parallel()
	s := newBareShoot(t)
	deployment := s.createMachines(2)
	s.scaleMCM(1)
	s.awaitMachines(2, inPhase(machinev1alpha1.MachineRunning))
	require.Len(t, s.cloud.VMs(), 2)

	first := s.awaitPods(1)[0]
	require.NoError(t, s.client.Delete(t.Context(), &first))
	realWorld.Eventually(t, func() error {
		if pods := s.awaitPods(1); pods[0].UID == first.UID {
			return errors.New("the deleted Pod is not replaced yet")
		}
		return nil
	})

	s.scaleMCM(0)
	s.awaitPods(0)

	require.NoError(t, s.client.Delete(t.Context(), deployment))
	s.scaleMCM(1)
	s.awaitMachines(0, inPhase(machinev1alpha1.MachineTerminating))
	assert.Empty(t, s.cloud.VMs())
	assert.Len(t, s.cloud.Ledger().Created, 2)

	require.NoError(t, s.client.Delete(t.Context(), mcm.NewDeployment(s.namespace)))
	s.awaitPods(0)
}

func TestHarnessHonoursFaults(t *testing.T) {
	t.Parallel()
	s := newBareShoot(t)
	healCreate := s.cloud.Inject(actuatortest.Fault{CreateError: errors.New("out of quota")})
	healBoot := s.cloud.Inject(actuatortest.Fault{StallBoot: true})
	healDrain := s.cloud.Inject(actuatortest.Fault{StallDrain: true})
	healDelete := s.cloud.Inject(actuatortest.Fault{DeleteError: errors.New("VM is locked")})
	deployment := s.createMachines(1)
	s.scaleMCM(1)

	s.awaitMachines(1, saying("out of quota"))
	healCreate()
	s.awaitMachines(1, inPhase(machinev1alpha1.MachinePending))
	node := client.ObjectKey{Name: s.cloud.VMs()[0].Machine}
	require.True(t, apierrors.IsNotFound(realWorld.Seed(world.NodeSeed).Client.Get(t.Context(), node, &corev1.Node{})))
	healBoot()
	s.awaitMachines(1, inPhase(machinev1alpha1.MachineRunning))

	require.NoError(t, s.client.Delete(t.Context(), deployment))
	s.awaitMachines(1, saying("Initiate VM deletion"))
	healDrain()
	s.awaitMachines(1, saying("VM is locked"))
	require.Len(t, s.cloud.VMs(), 1)
	healDelete()
	s.awaitMachines(0, inPhase(machinev1alpha1.MachineTerminating))
	assert.Empty(t, s.cloud.VMs())
}

func TestHarnessUsersAreBoundByRBAC(t *testing.T) {
	t.Parallel()
	user, err := realWorld.Seed(scenario.SeedA).AddUser("nobody")
	require.NoError(t, err)
	c, err := client.New(user.Config, client.Options{})
	require.NoError(t, err)

	err = c.List(t.Context(), &corev1.SecretList{})
	assert.True(t, apierrors.IsForbidden(err), "got %v", err)
}

// bareShoot has an MCM and no Worker. It lives on seed B, away from its Nodes.
type bareShoot struct {
	t         *testing.T
	namespace string
	cloud     *actuatortest.Cloud
	client    client.Client
}

func newBareShoot(t *testing.T) bareShoot {
	t.Helper()
	s := bareShoot{t: t, namespace: "harness-" + rand.String(5), cloud: actuatortest.NewCloud()}
	s.client = client.NewNamespacedClient(realWorld.Host(t, scenario.SeedB, s.namespace, s.cloud), s.namespace)
	return s
}

func (s bareShoot) createMachines(replicas int32) *machinev1alpha1.MachineDeployment {
	s.t.Helper()
	meta := metav1.ObjectMeta{Name: s.namespace, Namespace: s.namespace}
	labels := map[string]string{"name": meta.Name}
	secret := &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"userData": "boot"}}
	class := &machinev1alpha1.MachineClass{
		ObjectMeta:   meta,
		ProviderSpec: runtime.RawExtension{Raw: []byte("{}")},
		SecretRef:    &corev1.SecretReference{Name: meta.Name, Namespace: meta.Namespace},
		NodeTemplate: &machinev1alpha1.NodeTemplate{
			InstanceType: "small", Region: "north", Zone: "north-1",
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "gpu": {}, "memory": resource.MustParse("8Gi")},
		},
	}
	deployment := &machinev1alpha1.MachineDeployment{ObjectMeta: meta}
	deployment.Spec.Replicas = replicas
	deployment.Spec.Strategy.Type = machinev1alpha1.RollingUpdateMachineDeploymentStrategyType
	deployment.Spec.Strategy.RollingUpdate = &machinev1alpha1.RollingUpdateMachineDeployment{}
	deployment.Spec.Strategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(1))
	deployment.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(0))
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
	deployment.Spec.Template.Labels = labels
	deployment.Spec.Template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: class.Name}
	for _, object := range []client.Object{secret, class, deployment} {
		require.NoError(s.t, s.client.Create(s.t.Context(), object))
	}
	return deployment
}

func (s bareShoot) scaleMCM(replicas int32) {
	s.t.Helper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
	require.NoError(s.t, s.client.Patch(s.t.Context(), mcm.NewDeployment(s.namespace), patch))
}

func (s bareShoot) awaitPods(count int) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	realWorld.Eventually(s.t, func() error {
		require.NoError(s.t, s.client.List(s.t.Context(), &pods, client.MatchingLabels{"role": "machine-controller-manager"}))
		if len(pods.Items) != count {
			return fmt.Errorf("%d Pods, want %d", len(pods.Items), count)
		}
		return nil
	})
	return pods.Items
}

func (s bareShoot) awaitMachines(count int, wanted func(machinev1alpha1.MachineStatus) bool) {
	s.t.Helper()
	realWorld.Eventually(s.t, func() error {
		var machines machinev1alpha1.MachineList
		require.NoError(s.t, s.client.List(s.t.Context(), &machines))
		if len(machines.Items) != count {
			return fmt.Errorf("%d Machines, want %d", len(machines.Items), count)
		}
		for _, m := range machines.Items {
			if !wanted(m.Status) {
				return fmt.Errorf("%s is %q: %s", m.Name, m.Status.CurrentStatus.Phase, m.Status.LastOperation.Description)
			}
		}
		return nil
	})
}

func inPhase(phase machinev1alpha1.MachinePhase) func(machinev1alpha1.MachineStatus) bool {
	return func(s machinev1alpha1.MachineStatus) bool { return s.CurrentStatus.Phase == phase }
}

func saying(text string) func(machinev1alpha1.MachineStatus) bool {
	return func(s machinev1alpha1.MachineStatus) bool { return strings.Contains(s.LastOperation.Description, text) }
}
