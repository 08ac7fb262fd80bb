package helper

import (
	"cmp"
	"context"
	"fmt"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// machineNameLabel is on each Node that MCM has created.
const machineNameLabel = "node.gardener.cloud/machine-name"

// NodeLister returns a lister for pools.WithVMLister that reads the Shoot's Nodes, and
// makes no call to the cloud. It does not see a VM that has not joined the cluster.
//
// connect returns a reader of the Shoot: see [ShootReader]. providerID returns a Node's ID
// in the form that the provider's MCM driver writes into a Machine, and nil stands for
// spec.providerID. Compare the two in a running Shoot: on many clouds they differ, and
// MCM deletes a VM whose Machine has another ID than the driver lists.
func NodeLister(connect func(context.Context, *extensionsv1alpha1.Worker) (client.Reader, error), providerID func(*corev1.Node) string,
) func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (map[string]string, error) {
	if providerID == nil {
		providerID = func(node *corev1.Node) string { return node.Spec.ProviderID }
	}
	return func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (map[string]string, error) {
		// A hibernated Shoot has no Nodes, and no API server. A backup's Cluster may be out of date, though.
		switch hibernated := shoot.Hibernated(cluster); {
		case hibernated && worker.Annotations[workers.RequireListAnnotation] != "":
			return nil, fmt.Errorf("the Cluster of %s shows a hibernated Shoot, whose Nodes cannot be listed: if it has woken since, correct the Cluster; "+
				"if it has no VMs, remove the Worker's annotation %s", kube.Describe(worker), workers.RequireListAnnotation)
		case hibernated:
			return nil, nil
		}
		reader, err := connect(ctx, worker)
		if err != nil {
			return nil, fmt.Errorf("connecting to the Shoot of %s: %w", kube.Describe(worker), err)
		}
		nodes, err := kube.List[*corev1.Node](ctx, reader, &corev1.NodeList{})
		if err != nil {
			return nil, fmt.Errorf("listing the Nodes in the Shoot of %s: %w", kube.Describe(worker), err)
		}
		return vmsOf(nodes, providerID)
	}
}

func vmsOf(nodes []*corev1.Node, providerID func(*corev1.Node) string) (map[string]string, error) {
	vms := make(map[string]string, len(nodes))
	for _, node := range nodes {
		id, machine := providerID(node), node.Labels[machineNameLabel]
		switch {
		case id == "" && machine == "": // a virtual node
		case id == "":
			return nil, fmt.Errorf("the Shoot's Node %s has no provider ID: wait until the cloud-controller-manager has set it, or delete the Node if its VM is gone", node.Name)
		case vms[id] != "":
			return nil, fmt.Errorf("the Shoot's Node %s has the same provider ID as another, %s: delete the one that is stale", node.Name, id)
		default:
			// A Node without the label is listed too, because MCM may still sweep its VM.
			vms[id] = cmp.Or(machine, node.Name)
		}
	}
	return vms, nil
}

// ShootReader returns the function that connects [NodeLister] to a Worker's Shoot. It uses
// the kubeconfig that gardenlet keeps for the seed's controllers, in the Secret
// gardener-internal of the Worker's namespace.
func ShootReader(seed client.Reader) func(context.Context, *extensionsv1alpha1.Worker) (client.Reader, error) {
	return func(ctx context.Context, worker *extensionsv1alpha1.Worker) (client.Reader, error) {
		key := client.ObjectKey{Namespace: worker.Namespace, Name: v1beta1constants.SecretNameGardenerInternal}
		var secret corev1.Secret
		if err := seed.Get(ctx, key, &secret); err != nil {
			return nil, fmt.Errorf("reading the Shoot's kubeconfig from Secret %s: %w", key, err)
		}
		config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
		if err != nil {
			// The parser's error may quote the Secret.
			return nil, fmt.Errorf(`there is no valid kubeconfig under the key "kubeconfig" of Secret %s: put the Shoot's there`, key)
		}
		return client.New(config, client.Options{})
	}
}
