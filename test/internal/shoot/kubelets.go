package shoot

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// bootInterval can be short: a pass that finds no change makes no request.
const bootInterval = 100 * time.Millisecond

// kubelets plays the kubelet of every VM in a cloud. The Node of a lost VM
// turns unready, so that its Machine cannot pass for healthy. Deleting Nodes is
// left to MCM.
type kubelets struct {
	cloud   *actuatortest.Cloud
	nodes   corev1client.NodeInterface
	shootID string
	joined  map[actuatortest.VM]bool
}

func newKubelets(cloud *actuatortest.Cloud, nodes corev1client.NodeInterface, shootID string) *kubelets {
	return &kubelets{cloud: cloud, nodes: nodes, shootID: shootID, joined: map[actuatortest.VM]bool{}}
}

func (k *kubelets) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.sync(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Updating Nodes failed and will be retried")
		}
	}, bootInterval)
}

func (k *kubelets) sync(ctx context.Context) error {
	vms := k.cloud.VMs()
	for vm := range k.joined {
		if slices.Contains(vms, vm) {
			continue
		}
		if err := k.setReady(ctx, vm, corev1.ConditionUnknown); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("marking Node %s as lost: %w", vm.Machine, err)
		}
		delete(k.joined, vm)
	}
	for _, vm := range vms {
		if k.joined[vm] || !k.cloud.Boot(vm) {
			continue
		}
		if err := k.join(ctx, vm); err != nil {
			return fmt.Errorf("registering Node %s: %w", vm.Machine, err)
		}
		k.joined[vm] = true
	}
	return nil
}

func (k *kubelets) join(ctx context.Context, vm actuatortest.VM) error {
	_, err := k.nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: vm.Machine, Labels: map[string]string{nodeLabel: k.shootID}},
		Spec:       corev1.NodeSpec{ProviderID: vm.ID},
		Status:     corev1.NodeStatus{Conditions: readyCondition(corev1.ConditionTrue)},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return k.setReady(ctx, vm, corev1.ConditionTrue)
	}
	return err
}

func (k *kubelets) setReady(ctx context.Context, vm actuatortest.VM, ready corev1.ConditionStatus) error {
	node, err := k.nodes.Get(ctx, vm.Machine, metav1.GetOptions{})
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = append(readyCondition(ready), others...)
	_, err = k.nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

func readyCondition(ready corev1.ConditionStatus) []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: now, LastTransitionTime: now}}
}
