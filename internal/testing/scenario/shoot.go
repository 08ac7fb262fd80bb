package scenario

import (
	"fmt"
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

// Shoot is one scenario's cluster: its pools, its cloud, and its site in each seed.
// A test changes Pools and Cluster, and then calls [Site.Deploy].
type Shoot struct {
	Cloud   *actuatortest.Cloud
	Pools   []gardencorev1beta1.Worker
	Cluster *delegate.Cluster
	// Type is the Worker's spec.type, by default that of the test provider.
	Type string
	// Class is its spec.class, by default none.
	Class *extensionsv1alpha1.ExtensionClass

	t     *testing.T
	world World
	// release is the provider that serves the Worker by hand.
	release func(client.Client) *actuator.Actuator
}

// Pool returns a rolling pool on image 1.0.0. The CloudProfile has 2.0.0 too.
func Pool(name string, minimum, maximum int32, zones ...string) gardencorev1beta1.Worker {
	return gardencorev1beta1.Worker{
		Name: name, Minimum: minimum, Maximum: maximum, Zones: zones, MaxSurge: new(intstr.FromInt32(max(minimum, 1))),
		Machine: gardencorev1beta1.Machine{Type: "medium", Image: &gardencorev1beta1.ShootMachineImage{Name: "linux", Version: new("1.0.0")}},
	}
}

// NewShoot returns a Shoot with a name of its own, and no Worker yet.
func NewShoot(t *testing.T, world World, all ...gardencorev1beta1.Worker) *Shoot {
	old, next := actuatortest.NewPool("old", 0, 0), actuatortest.NewPool("next", 0, 0)
	next.MachineImage.Version = "2.0.0"
	sample := actuatortest.NewWorker(provider.Type, old, next)
	sample.Namespace = "shoot--" + utilrand.String(8)
	return &Shoot{Cloud: actuatortest.NewCloud(), Pools: all, Cluster: actuatortest.NewCluster(sample), Type: provider.Type, t: t, world: world, release: exampleRelease}
}

func exampleRelease(c client.Client) *actuator.Actuator {
	return actuator.New(c, provider.NewFactory(c), actuator.WithRollGuard())
}

// UnderGardenlet makes the Cluster say that a gardenlet owns the machine state.
func (s *Shoot) UnderGardenlet() *Shoot {
	s.Cluster.Shoot.Status.Gardener.Version = "v1.155.2"
	return s
}

// SetImage gives every pool the image version.
func (s *Shoot) SetImage(version string) {
	for i := range s.Pools {
		s.Pools[i].Machine.Image.Version = &version
	}
}

// SetHibernation sets what the Shoot's spec asks for.
func (s *Shoot) SetHibernation(enabled bool) {
	s.Cluster.Shoot.Spec.Hibernation = &gardencorev1beta1.Hibernation{Enabled: &enabled}
}

// RequireUntouched fails the test if a VM was created or deleted after before.
func (s *Shoot) RequireUntouched(before actuatortest.Ledger) {
	s.t.Helper()
	since := s.Cloud.Ledger().Since(before)
	require.Empty(s.t, since.Deleted, "VMs were deleted")
	require.Empty(s.t, since.Created, "VMs were created")
}

// Site is a Shoot's namespace in one seed. Its methods fail the test on an error.
type Site struct {
	*Shoot
	component.Location
}

// In hosts the Shoot in a seed, in the namespace that is its technical ID.
func (s *Shoot) In(seed Seed) *Site {
	return s.InNamespace(seed, s.Cluster.Shoot.Status.TechnicalID)
}

// InNamespace hosts the Shoot in a seed, with its Cluster and secrets.
func (s *Shoot) InNamespace(seed Seed, namespace string) *Site {
	site := &Site{s, component.Location{Client: s.world.Host(s.t, seed, namespace, s.Cloud), Namespace: namespace}}
	site.Supply()
	return site
}

// Key is the Worker's.
func (s *Site) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: s.Namespace, Name: "worker"}
}

// Supply brings the Cluster up to date, and creates the secrets that are missing.
func (s *Site) Supply() {
	s.t.Helper()
	sample := actuatortest.NewWorker(s.Type)
	sample.Namespace = s.Namespace
	for _, pool := range s.Pools {
		sample.Spec.Pools = append(sample.Spec.Pools, actuatortest.NewPool(pool.Name, 0, 0))
	}
	objects, err := actuatortest.Surroundings(sample, s.Cluster)
	require.NoError(s.t, err)
	for _, object := range objects {
		err := s.Client.Create(s.t.Context(), object.DeepCopyObject().(client.Object))
		if cluster, ok := object.(*extensionsv1alpha1.Cluster); ok && apierrors.IsAlreadyExists(err) {
			live := &extensionsv1alpha1.Cluster{}
			require.NoError(s.t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(cluster), live))
			live.Spec = cluster.Spec
			err = s.Client.Update(s.t.Context(), live)
		}
		require.NoError(s.t, client.IgnoreAlreadyExists(err))
	}
}

// Values returns the component's input for the Shoot as it is now.
func (s *Site) Values() component.Values {
	values := component.Values{
		Namespace: s.Namespace, Name: s.Key().Name, Type: s.Type, Class: s.Class, Region: "region-1", Pools: s.Pools, KubernetesVersion: "1.34.0",
		MachineTypes: s.Cluster.CloudProfile.Spec.MachineTypes, OperatingSystemConfigs: map[string]component.OperatingSystemConfig{},
	}
	for _, pool := range s.Pools {
		values.OperatingSystemConfigs[pool.Name] = component.OperatingSystemConfig{
			UserDataSecretName: "user-data-" + pool.Name, NodeAgentSecretName: "node-agent-" + pool.Name,
		}
	}
	return values
}

// Component returns a new component for the Shoot as it is now.
func (s *Site) Component(opts ...component.Option) *component.Worker {
	return component.New(s.Client, s.Values(), opts...)
}

// Request asks for a Reconcile of the Shoot as it is now, and does not wait.
func (s *Site) Request() *component.Worker {
	s.t.Helper()
	s.Supply()
	c := s.Component()
	require.NoError(s.t, c.Deploy(s.t.Context()))
	return c
}

// Deploy reconciles the Shoot as it is now, and waits until all has settled.
func (s *Site) Deploy() {
	s.t.Helper()
	require.NoError(s.t, s.Request().Wait(s.t.Context()))
	s.Settle()
}

// Settle waits until each deployment has just its replicas, and each VM its
// running Machine.
func (s *Site) Settle() {
	s.t.Helper()
	s.Eventually(func() error {
		live, want := s.Objects(), 0
		for _, deployment := range live.Deployments {
			want += int(deployment.Spec.Replicas)
		}
		running := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool {
			return m.DeletionTimestamp == nil && m.Status.CurrentStatus.Phase == machinev1alpha1.MachineRunning
		})
		if vms := len(s.Cloud.VMs()); len(running) != want || len(live.Machines) != want || vms != want {
			return fmt.Errorf("%d replicas have %d Machines, of which %d run, and %d VMs", want, len(live.Machines), len(running), vms)
		}
		return nil
	})
}

// Eventually is the world's.
func (s *Site) Eventually(check func() error) {
	s.t.Helper()
	s.world.Eventually(s.t, check)
}

// Destroy deletes the Worker, and waits until it is gone.
func (s *Site) Destroy() {
	s.t.Helper()
	c := s.Component()
	require.NoError(s.t, c.Destroy(s.t.Context()))
	require.NoError(s.t, c.WaitCleanup(s.t.Context()))
}

// Worker reads the Worker.
func (s *Site) Worker() *extensionsv1alpha1.Worker {
	s.t.Helper()
	worker, err := workers.Get(s.t.Context(), s.Client, s.Key())
	require.NoError(s.t, err)
	return worker
}

// Objects reads the machine objects.
func (s *Site) Objects() *machines.Objects {
	s.t.Helper()
	live, err := machines.Read(s.t.Context(), s.Client, s.Namespace, machines.All)
	require.NoError(s.t, err)
	return live
}

// Machines returns the provider ID of each Machine, by name.
func (s *Site) Machines() map[string]string {
	ids := map[string]string{}
	for _, machine := range s.Objects().Machines {
		ids[machine.Name] = machine.Spec.ProviderID
	}
	return ids
}

// Replicas returns those of each deployment, by the part of its name that
// follows the technical ID: "cpu-z1".
func (s *Site) Replicas() map[string]int32 {
	replicas := map[string]int32{}
	for _, deployment := range s.Objects().Deployments {
		replicas[strings.TrimPrefix(deployment.Name, s.Cluster.Shoot.Status.TechnicalID+"-")] = deployment.Spec.Replicas
	}
	return replicas
}

// Autoscale sets a deployment's replicas as the cluster-autoscaler would.
func (s *Site) Autoscale(deployment string, replicas int32) {
	s.t.Helper()
	object := &machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Cluster.Shoot.Status.TechnicalID + "-" + deployment}}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
	require.NoError(s.t, s.Client.Patch(s.t.Context(), object, patch))
}

// MCM returns what MCM's Deployment asks for.
func (s *Site) MCM() mcm.State {
	s.t.Helper()
	current, err := mcm.StateOf(s.t.Context(), s.Client, s.Namespace)
	require.NoError(s.t, err)
	return current
}

// StartMCM does that as gardenlet would.
func (s *Site) StartMCM() {
	s.t.Helper()
	require.NoError(s.t, mcm.Start(s.t.Context(), s.Client, s.Namespace))
}

// StopMCM does that as gardenlet would.
func (s *Site) StopMCM() {
	s.t.Helper()
	require.NoError(s.t, mcm.Stop(s.t.Context(), s.Client, s.Namespace, wait.DefaultTimeout, nil))
}
