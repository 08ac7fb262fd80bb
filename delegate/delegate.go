package delegate

import (
	"context"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkerDelegate is a provider's knowledge of one Worker. It serves a single
// operation, and its methods are never called concurrently, so it may cache
// what it computes.
type WorkerDelegate interface {
	// GenerateMachineDeployments returns the deployments that should exist: at
	// least one for each pool, and the same ones for the same input.
	//
	// Reconcile, Restore and Plan call it before any machine object is written.
	// It must change nothing, because Plan is a dry run. If it fails, or its
	// result is invalid, the operation ends with the machines as they were.
	GenerateMachineDeployments(context.Context) (MachineDeployments, error)

	// DeployMachineClasses creates or updates the MachineClass and the class
	// secret of every generated deployment. The secrets must be labelled
	// gardener.cloud/purpose=machineclass, or they are never cleaned up.
	//
	// Reconcile calls it before it applies the deployments, and again if it had
	// to wait out the deletion of one. Restore calls it after the Machines are
	// back. Delete calls it if a machine object or MCM's finalizer on the
	// credentials is left, with no earlier call of GenerateMachineDeployments.
	// It must delete nothing. If it fails, what it wrote stays and the operation
	// ends, except that Delete goes on if the classes in the seed are intact.
	DeployMachineClasses(context.Context) error

	// UpdateMachineImagesStatus records the images in use in the Worker's
	// status.providerStatus, so that they still resolve once the CloudProfile
	// has dropped them.
	//
	// Reconcile calls it after DeployMachineClasses. It may change that field
	// alone. If it fails, the classes stay and no deployment is touched.
	UpdateMachineImagesStatus(context.Context) error
}

// Factory makes a provider's delegates.
type Factory interface {
	// WorkerDelegate returns the delegate for one operation on a Worker. The
	// Cluster, and each of its parts, may be nil.
	//
	// It is called for many Workers at once: at the start of an operation, and
	// again for the Reconcile that ends a Restore. It must change nothing.
	//
	// An error ends Reconcile, Restore and Plan. The other operations try four
	// times. Then ForceDelete and Migrate go on without their hooks, and Delete
	// deletes the VMs without its hooks, and fails.
	// An error with [RetryAfter] ends Migrate and Delete at once.
	WorkerDelegate(context.Context, *extensionsv1alpha1.Worker, *Cluster) (WorkerDelegate, error)
}

// FactoryFunc turns a function into a [Factory].
type FactoryFunc func(context.Context, *extensionsv1alpha1.Worker, *Cluster) (WorkerDelegate, error)

// WorkerDelegate calls f.
func (f FactoryFunc) WorkerDelegate(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *Cluster) (WorkerDelegate, error) {
	return f(ctx, worker, cluster)
}

// Cluster is the decoded Cluster object of a Worker's namespace. A part that
// the object lacks is nil.
//
// Its layout equals that of Gardener's own type, so (*delegate.Cluster)(c)
// converts between the two.
type Cluster struct {
	ObjectMeta   metav1.ObjectMeta
	CloudProfile *gardencorev1beta1.CloudProfile
	Seed         *gardencorev1beta1.Seed
	Shoot        *gardencorev1beta1.Shoot
}
