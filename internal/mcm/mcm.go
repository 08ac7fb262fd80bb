// Package mcm starts and stops the machine-controller-manager of a namespace.
// A missing MCM Deployment is never an error: somebody else runs MCM then.
package mcm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	deployment, err := Read(ctx, r, namespace)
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

// meltdownAnnotation says that dependency-watchdog has stopped MCM.
const meltdownAnnotation = "dependency-watchdog.gardener.cloud/meltdown-protection-active"

// ErrProtected means that dependency-watchdog keeps MCM stopped. The Shoot's nodes
// cannot reach its API server then, and MCM would replace all of them.
var ErrProtected = errors.New("dependency-watchdog has stopped machine-controller-manager")

// Start scales a stopped MCM to 1 as gardenlet or an operator does, whatever its
// annotations say. The SDK's operations use [Resume].
func Start(ctx context.Context, c client.Client, namespace string) error {
	deployment, err := Read(ctx, c, namespace)
	if stateOf(deployment) != Stopped {
		return err
	}
	return scale(ctx, c, deployment, client.MergeFrom(deployment.DeepCopy()), 1)
}

func protected(deployment *appsv1.Deployment) error {
	if !metav1.HasAnnotation(deployment.ObjectMeta, meltdownAnnotation) {
		return nil
	}
	return fmt.Errorf("%w in namespace %s, so that it does not replace nodes that cannot reach their API server; "+
		"it starts it again when they can, or remove the annotation %s from %s and scale that to 1", ErrProtected, deployment.Namespace, meltdownAnnotation, kube.Describe(deployment))
}

// RequireUnprotected returns [ErrProtected] if dependency-watchdog has stopped MCM.
func RequireUnprotected(ctx context.Context, r client.Reader, namespace string) error {
	deployment, err := Read(ctx, r, namespace)
	if stateOf(deployment) != Stopped {
		return err
	}
	return protected(deployment)
}

// RequireRunning returns an error that says why, if MCM is stopped.
func RequireRunning(ctx context.Context, r client.Reader, namespace string) error {
	deployment, err := Read(ctx, r, namespace)
	if stateOf(deployment) != Stopped {
		return err
	}
	return cmp.Or(protected(deployment), fmt.Errorf("%s has 0 replicas", kube.Describe(deployment)))
}

// Hibernate scales MCM to 0 when no machine is left. dependency-watchdog does not
// watch a hibernated Shoot, so it would never remove its annotation.
func Hibernate(ctx context.Context, c client.Client, namespace string, guard Guard) error {
	_, err := update(ctx, c, namespace, guard, func(d *appsv1.Deployment) {
		delete(d.Annotations, meltdownAnnotation)
		d.Spec.Replicas = new(int32)
	})
	return err
}

// Stop scales MCM to 0 and returns when none of its pods is left. guard may be nil.
func Stop(ctx context.Context, c client.Client, namespace string, timeout time.Duration, guard Guard) error {
	if guard == nil {
		guard = func(context.Context) error { return nil }
	}
	return wait.Until(ctx, timeout, nil, func(ctx context.Context) (wait.Status, error) {
		// Scaled on every round, in case somebody starts it again meanwhile.
		deployment, err := update(ctx, c, namespace, guard, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32) })
		if err != nil {
			return wait.Status{}, err
		}
		return stopped(ctx, c, namespace, deployment)
	})
}

// stopped is the status of the wait for a Deployment that is scaled to 0, or nil.
func stopped(ctx context.Context, r client.Reader, namespace string, deployment *appsv1.Deployment) (wait.Status, error) {
	live, err := pods(ctx, r, namespace)
	if len(live) == 0 && err == nil && mayYetStart(deployment) {
		return wait.For("Deployment %s/%s to report 0 replicas", namespace, Name), nil
	}
	if len(live) == 0 {
		return wait.Status{}, err
	}
	return wait.For("the %s pods %s in namespace %s to terminate", Name, prose.List(kube.Names(live)), namespace), nil
}

// mayYetStart reports whether an earlier scale-up could still create a pod. A
// Deployment that no controller has ever observed has no pods.
func mayYetStart(d *appsv1.Deployment) bool {
	return d != nil && d.Status.ObservedGeneration > 0 && (d.Status.ObservedGeneration < d.Generation || d.Status.Replicas > 0)
}

// Restart deletes those of MCM's pods that were created before the given time,
// and reports whether there was one.
func Restart(ctx context.Context, c client.Client, namespace string, before time.Time) (bool, error) {
	live, err := pods(ctx, c, namespace)
	if err != nil {
		return false, err
	}
	old := kube.Filter(live, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.Time.Before(before) })
	return len(old) > 0, kube.Delete(ctx, c, old)
}

// Read returns MCM's Deployment, or nil.
func Read(ctx context.Context, r client.Reader, namespace string) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: Name}, deployment); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Deployment %s/%s: %w", namespace, Name, err)
	}
	return deployment, nil
}

func scale(ctx context.Context, c client.Writer, deployment *appsv1.Deployment, patch client.Patch, replicas int32) error {
	logr.FromContextOrDiscard(ctx).Info("Scaling machine-controller-manager", "replicas", replicas)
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

// WhyStopped describes a Deployment with 0 replicas, and returns "" for any other, or for nil.
func WhyStopped(deployment *appsv1.Deployment) string {
	const stopped = "machine-controller-manager is stopped, so no machine is created or replaced"
	switch {
	case stateOf(deployment) != Stopped:
		return ""
	case protected(deployment) != nil:
		return stopped + ": dependency-watchdog starts it again when the nodes can reach their API server"
	case deployment.Annotations[FenceAnnotation] != "":
		return stopped + ": finish the Worker's move to another seed"
	default:
		return stopped + ": have the Shoot reconciled, or scale Deployment " + Name + " to 1"
	}
}
