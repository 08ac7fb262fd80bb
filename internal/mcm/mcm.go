// Package mcm starts and stops the machine-controller-manager of a namespace.
// A missing MCM Deployment is never an error: somebody else runs MCM then.
package mcm

import (
	"context"
	"fmt"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/wait"
)

// Name is that of MCM's Deployment, and the role label of its pods.
const Name = v1beta1constants.DeploymentNameMachineControllerManager

// State is what MCM's Deployment asks for.
type State int

// The states.
const (
	Absent State = iota
	Stopped
	Running
)

// StateOf reads MCM's Deployment.
func StateOf(ctx context.Context, r client.Reader, namespace string) (State, error) {
	deployment, err := read(ctx, r, namespace)
	return stateOf(deployment), err
}

func stateOf(deployment *appsv1.Deployment) State {
	switch {
	case deployment == nil:
		return Absent
	case ptr.Deref(deployment.Spec.Replicas, 1) == 0:
		return Stopped
	default:
		return Running
	}
}

// Start scales a stopped MCM to 1.
func Start(ctx context.Context, c client.Client, namespace string) error {
	deployment, err := read(ctx, c, namespace)
	if stateOf(deployment) != Stopped {
		return err
	}
	return scale(ctx, c, deployment, 1)
}

// ScaleDown scales MCM to 0. Its pods may act for a while yet.
func ScaleDown(ctx context.Context, c client.Client, namespace string) error {
	deployment, err := read(ctx, c, namespace)
	if stateOf(deployment) != Running {
		return err
	}
	return scale(ctx, c, deployment, 0)
}

// Stop scales MCM to 0 and returns when none of its pods is left.
func Stop(ctx context.Context, c client.Client, namespace string, timeout time.Duration) error {
	return wait.Until(ctx, timeout, nil, func(ctx context.Context) (wait.Status, error) {
		// Scaled on every round, in case somebody starts it again meanwhile.
		deployment, err := read(ctx, c, namespace)
		if stateOf(deployment) == Running {
			err = scale(ctx, c, deployment, 0)
		}
		if err != nil {
			return wait.Status{}, err
		}
		live, err := pods(ctx, c, namespace)
		if len(live) == 0 && err == nil && mayYetStart(deployment) {
			return wait.For("Deployment %s/%s to report 0 replicas", namespace, Name), nil
		}
		if len(live) == 0 {
			return wait.Status{}, err
		}
		return wait.For("the %s pods %s in namespace %s to end", Name, prose.List(kube.Names(live)), namespace), nil
	})
}

// mayYetStart reports whether a pod could still come of an earlier scale-up. A
// Deployment that no controller has ever observed has no pods.
func mayYetStart(d *appsv1.Deployment) bool {
	return d != nil && d.Status.ObservedGeneration > 0 && (d.Status.ObservedGeneration < d.Generation || d.Status.Replicas > 0)
}

// Restart deletes MCM's pods.
func Restart(ctx context.Context, c client.Client, namespace string) error {
	live, err := pods(ctx, c, namespace)
	if err != nil {
		return err
	}
	return kube.Delete(ctx, c, live)
}

func read(ctx context.Context, r client.Reader, namespace string) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: Name}, deployment); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Deployment %s/%s: %w", namespace, Name, err)
	}
	return deployment, nil
}

func scale(ctx context.Context, c client.Writer, deployment *appsv1.Deployment, replicas int32) error {
	logr.FromContextOrDiscard(ctx).Info("Scaling machine-controller-manager", "replicas", replicas)
	patch := client.MergeFrom(deployment.DeepCopy())
	deployment.Spec.Replicas = &replicas
	if err := c.Patch(ctx, deployment, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("scaling %s to %d: %w", kube.Describe(deployment), replicas, err)
	}
	return nil
}

// pods returns those that may still act. An evicted pod stays listed for days.
func pods(ctx context.Context, r client.Reader, namespace string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := r.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{v1beta1constants.LabelRole: Name}); err != nil {
		return nil, fmt.Errorf("listing the %s pods in namespace %s: %w", Name, namespace, err)
	}
	return kube.Filter(kube.Pointers(list.Items), func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
	}), nil
}
