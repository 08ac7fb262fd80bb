package rig

import (
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// Create stores objects.
func (r *Rig) Create(objects ...client.Object) {
	r.T.Helper()
	for _, object := range objects {
		require.NoError(r.T, r.Client.Create(r.T.Context(), object))
	}
}

// Meta returns the metadata of an object in the Worker's namespace.
func (r *Rig) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Key.Namespace, Name: name}
}

// Edit reads an object again, changes it and stores it.
func Edit[T client.Object](r *Rig, object T, change func(T)) {
	r.T.Helper()
	ctx := r.T.Context()
	require.NoError(r.T, kube.OnConflict(func() error {
		require.NoError(r.T, r.Client.Get(ctx, client.ObjectKeyFromObject(object), object))
		change(object)
		return r.Client.Update(ctx, object)
	}))
}

// Worker reads the Worker.
func (r *Rig) Worker() *extensionsv1alpha1.Worker {
	r.T.Helper()
	worker, err := workers.Get(r.T.Context(), r.Client, r.Key)
	require.NoError(r.T, err)
	return worker
}

// EditWorker changes the Worker's metadata or spec.
func (r *Rig) EditWorker(change func(*extensionsv1alpha1.Worker)) {
	r.T.Helper()
	Edit(r, r.Worker(), change)
}

// EditPool changes the first pool.
func (r *Rig) EditPool(change func(*extensionsv1alpha1.WorkerPool)) {
	r.T.Helper()
	r.EditWorker(func(worker *extensionsv1alpha1.Worker) { change(&worker.Spec.Pools[0]) })
}

// EditStatus changes the Worker's status.
func (r *Rig) EditStatus(change func(*extensionsv1alpha1.WorkerStatus)) {
	r.T.Helper()
	require.NoError(r.T, workers.PatchStatus(r.T.Context(), r.Client, r.Worker(), change))
}

// NewImage asks for a roll of the first pool.
func (r *Rig) NewImage() {
	r.EditPool(func(pool *extensionsv1alpha1.WorkerPool) { pool.MachineImage.Version = "2.0.0" })
}

// Request sets the operation annotation, or removes it if operation is "".
func (r *Rig) Request(operation string) {
	r.EditWorker(func(worker *extensionsv1alpha1.Worker) {
		delete(worker.Annotations, v1beta1constants.GardenerOperation)
		if operation != "" {
			metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerOperation, operation)
		}
	})
}

// SetLastOperation writes status.lastOperation.
func (r *Rig) SetLastOperation(operation gardencorev1beta1.LastOperationType, outcome gardencorev1beta1.LastOperationState) {
	r.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) {
		s.LastOperation = &gardencorev1beta1.LastOperation{Type: operation, State: outcome}
	})
}

// SetState writes status.state.
func (r *Rig) SetState(saved []byte) {
	r.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) {
		s.State = nil
		if saved != nil {
			s.State = &runtime.RawExtension{Raw: saved}
		}
	})
}

// Saved decodes status.state.
func (r *Rig) Saved() *state.Snapshot {
	r.T.Helper()
	snapshot, err := state.Decode(workers.State(r.Worker()))
	require.NoError(r.T, err)
	return snapshot
}

// Hibernate sets what the Cluster says of hibernation, in the spec and the status.
func (r *Rig) Hibernate(spec, status bool) {
	r.Cluster.Shoot.Spec.Hibernation, r.Cluster.Shoot.Status.IsHibernated = &gardencorev1beta1.Hibernation{Enabled: &spec}, status
}

// UnderGardenlet names a Gardener version in the Cluster.
func (r *Rig) UnderGardenlet(version string) {
	r.Cluster.Shoot.Status.Gardener.Version = version
}

// StoreCluster writes Cluster to the seed, for code that reads it there.
func (r *Rig) StoreCluster() {
	r.T.Helper()
	objects, err := actuatortest.Surroundings(r.Worker(), r.Cluster)
	require.NoError(r.T, err)
	spec := objects[0].(*extensionsv1alpha1.Cluster).Spec
	Edit(r, objects[0].(*extensionsv1alpha1.Cluster), func(cluster *extensionsv1alpha1.Cluster) { cluster.Spec = spec })
}

// Objects reads the machine objects.
func (r *Rig) Objects() *machines.Objects {
	r.T.Helper()
	live, err := machines.Read(r.T.Context(), r.Client, r.Key.Namespace, machines.All)
	require.NoError(r.T, err)
	return live
}

// Machines returns the provider ID of each Machine, by name.
func (r *Rig) Machines() map[string]string {
	return IDs(r.Objects().Machines)
}

// IDs returns the provider ID of each Machine, by name.
func IDs(all []*machinev1alpha1.Machine) map[string]string {
	ids := map[string]string{}
	for _, machine := range all {
		ids[machine.Name] = machine.Spec.ProviderID
	}
	return ids
}

// Replicas returns those of the deployments, in the order of their names.
func (r *Rig) Replicas() []int32 {
	var replicas []int32
	for _, deployment := range r.Objects().Deployments {
		replicas = append(replicas, deployment.Spec.Replicas)
	}
	return replicas
}

// Autoscale sets the replicas of the first deployment.
func (r *Rig) Autoscale(replicas int32) {
	Edit(r, r.Objects().Deployments[0], func(d *machinev1alpha1.MachineDeployment) { d.Spec.Replicas = replicas })
}

// Credentials reads the Worker's credentials secret.
func (r *Rig) Credentials() *corev1.Secret {
	r.T.Helper()
	secret := &corev1.Secret{}
	require.NoError(r.T, r.Client.Get(r.T.Context(), machines.Credentials(r.Worker()), secret))
	return secret
}

// MCM returns what MCM's Deployment asks for.
func (r *Rig) MCM() mcm.State {
	r.T.Helper()
	current, err := mcm.StateOf(r.T.Context(), r.Client, r.Key.Namespace)
	require.NoError(r.T, err)
	return current
}

// StartMCM does that behind the SDK's back.
func (r *Rig) StartMCM() { require.NoError(r.T, mcm.Start(r.T.Context(), r.Client, r.Key.Namespace)) }

// StopMCM does that behind the SDK's back.
func (r *Rig) StopMCM() {
	require.NoError(r.T, mcm.Stop(r.T.Context(), r.Client, r.Key.Namespace, time.Minute, nil))
}

// Untouched returns the function that fails the test if a VM has been created or
// deleted since.
func (r *Rig) Untouched() (check func()) {
	before := r.Cloud.Ledger()
	return func() {
		r.T.Helper()
		since := r.Cloud.Ledger().Since(before)
		require.Empty(r.T, since.Deleted, "VMs were deleted")
		require.Empty(r.T, since.Created, "VMs were created")
	}
}

// Test runs a test on a clock of its own, so that a wait's timeout takes no time.
func Test(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
