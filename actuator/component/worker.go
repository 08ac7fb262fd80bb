package component

import (
	"context"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Values is what a Worker is made from. Deploy and Restore replace its spec, so
// they need all of it. The other methods need the namespace and the name alone.
type Values struct {
	Namespace, Name string
	// Type is the provider's, and Region the Shoot's.
	Type, Region string
	// Class, if set, is the extension class that is to serve the Worker.
	Class *extensionsv1alpha1.ExtensionClass
	// Pools are the Shoot's spec.provider.workers. To remove the last one, pass
	// an empty slice: nil is taken for a mistake.
	Pools []gardencorev1beta1.Worker
	// KubernetesVersion and KubeletConfig serve the pools that have none of their own.
	KubernetesVersion string
	KubeletConfig     *gardencorev1beta1.KubeletConfig
	// MachineTypes are the CloudProfile's.
	MachineTypes []gardencorev1beta1.MachineType
	// NodeLocalDNS says whether the Shoot has it enabled.
	NodeLocalDNS bool

	SSHPublicKey                 []byte
	InfrastructureProviderStatus *runtime.RawExtension
	// OperatingSystemConfigs must have an entry for each pool's name.
	OperatingSystemConfigs map[string]OperatingSystemConfig
}

// OperatingSystemConfig names the secrets from which a pool's nodes are set up.
type OperatingSystemConfig struct {
	// UserDataSecretName is that of the script that a new VM runs.
	UserDataSecretName string
	// NodeAgentSecretName is that of the node agent's config. A new one rolls the pool.
	NodeAgentSecretName string
}

// Worker manages one Worker object. It is not safe for concurrent use.
type Worker struct {
	settings
	client client.Client
	values Values

	// asked is the time on the last request. A copy with an older one is stale.
	asked time.Time
	// before is the status at that time.
	before      extensionsv1alpha1.WorkerStatus
	deployments []extensionsv1alpha1.MachineDeployment
}

// New returns the component for a Worker. c must be uncached.
func New(c client.Client, values Values, opts ...Option) *Worker {
	return &Worker{settings: newSettings(opts), client: c, values: values}
}

// MachineDeployments returns what the extension had published when the last Wait
// or WaitMachineDeployments succeeded.
func (w *Worker) MachineDeployments() []extensionsv1alpha1.MachineDeployment { return w.deployments }

// Deploy creates or updates the Worker, and asks for a Reconcile.
func (w *Worker) Deploy(ctx context.Context) error {
	return w.deploy(ctx, v1beta1constants.GardenerOperationReconcile, w.fillSpec)
}

// Migrate asks for a Migrate. A Worker that does not exist needs none.
func (w *Worker) Migrate(ctx context.Context) error {
	return client.IgnoreNotFound(w.request(ctx, v1beta1constants.GardenerOperationMigrate))
}

// Destroy confirms the Worker's deletion, and deletes it. Unless the Worker is
// migrated, that deletes its VMs. A Worker that does not exist counts as deleted.
func (w *Worker) Destroy(ctx context.Context) error {
	worker := w.object()
	err := w.ask(ctx, worker, func(live *extensionsv1alpha1.Worker) error {
		confirmDeletion(live)
		return nil
	})
	if err == nil {
		err = w.client.Delete(ctx, worker)
	}
	return client.IgnoreNotFound(err)
}

func (w *Worker) key() client.ObjectKey {
	return client.ObjectKey{Namespace: w.values.Namespace, Name: w.values.Name}
}

func (w *Worker) object() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: w.values.Namespace, Name: w.values.Name}}
}
