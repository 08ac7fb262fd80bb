package shoot

import (
	"context"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machineutils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// nodeAgents stands in for gardener-node-agent on every Node. Once MCM has drained
// a Node for an update in place, it reports success, unless the cloud stalls that
// machine's drain. It also removes the taint that MCM then sets, as
// gardener-resource-manager would.
type nodeAgents struct {
	cloud    *actuatortest.Cloud
	nodes    corev1client.NodeInterface
	informer cache.SharedInformer
}

func newNodeAgents(cloud *actuatortest.Cloud, nodes corev1client.NodeInterface, selector string) *nodeAgents {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return nodes.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return nodes.Watch(ctx, options)
		},
	}
	return &nodeAgents{cloud: cloud, nodes: nodes, informer: cache.NewSharedInformer(source, &corev1.Node{}, 0)}
}

func (a *nodeAgents) run(ctx context.Context) {
	go a.informer.RunWithContext(ctx)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, node := range a.informer.GetStore().List() {
			if err := a.sync(ctx, node.(*corev1.Node)); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Info("Updating a Node failed and will be retried", "error", err)
			}
		}
	}, bootInterval)
}

func (a *nodeAgents) sync(ctx context.Context, node *corev1.Node) error {
	switch {
	case awaitsUpdate(node) && !a.cloud.FaultFor(node.Name).StallDrain:
		node = node.DeepCopy()
		node.Labels[machinev1alpha1.LabelKeyNodeUpdateResult] = machinev1alpha1.LabelValueNodeUpdateSuccessful
	case slices.ContainsFunc(node.Spec.Taints, isNotReadyTaint):
		node = node.DeepCopy()
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isNotReadyTaint)
	default:
		return nil
	}
	if _, err := a.nodes.Update(ctx, node, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("updating Node %s: %w", node.Name, err)
	}
	return nil
}

func awaitsUpdate(node *corev1.Node) bool {
	return node.Labels[machinev1alpha1.LabelKeyNodeUpdateResult] == "" &&
		slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == machinev1alpha1.NodeInPlaceUpdate && c.Reason == machinev1alpha1.ReadyForUpdate
		})
}

func isNotReadyTaint(taint corev1.Taint) bool {
	return taint.Key == machineutils.TaintNodeCriticalComponentsNotReady
}
