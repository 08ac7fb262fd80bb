package mcm

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/wait"
)

const (
	// FenceAnnotation on MCM's Deployment says that a move has stopped it, because the machine objects may be incomplete.
	// Its value changes with each stage of a move.
	FenceAnnotation = "workerkit.github.io/fence"
	// ignoreScaling keeps dependency-watchdog from starting an MCM that it finds stopped.
	ignoreScaling = "dependency-watchdog.gardener.cloud/ignore-scaling"
	// keepIgnoring ends the fence's value if somebody else had set ignoreScaling.
	keepIgnoring = ",keep-ignore-scaling"
)

// Guard is asked between reading MCM's Deployment and the conditional write to it.
// Its error stops that write.
type Guard func(context.Context) error

// Fence stops MCM, keeps others from starting it, and returns when none of its pods is
// left. It also returns the Deployment's generation, which changes if MCM is started.
func Fence(ctx context.Context, c client.Client, namespace, value string, timeout time.Duration, guard Guard) (generation int64, _ error) {
	err := wait.Until(ctx, timeout, nil, func(ctx context.Context) (wait.Status, error) {
		deployment, err := update(ctx, c, namespace, guard, func(d *appsv1.Deployment) {
			old, fenced := d.Annotations[FenceAnnotation]
			fence := value
			if strings.HasSuffix(old, keepIgnoring) || !fenced && d.Annotations[ignoreScaling] == "true" {
				fence += keepIgnoring
			}
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, FenceAnnotation, fence)
			d.Annotations[ignoreScaling] = "true"
			d.Spec.Replicas = new(int32)
		})
		if err != nil {
			return wait.Status{}, err
		}
		if deployment != nil {
			generation = deployment.Generation
		}
		return stopped(ctx, c, namespace, deployment)
	})
	return generation, err
}

// FencedBy returns the value of the fence behind which MCM is stopped, or "" if it is not.
func FencedBy(ctx context.Context, r client.Reader, namespace string) (string, error) {
	deployment, err := Read(ctx, r, namespace)
	if stateOf(deployment) != Stopped {
		return "", err
	}
	return deployment.Annotations[FenceAnnotation], err
}

// NeedsResume reports whether MCM is stopped or fenced.
func NeedsResume(ctx context.Context, r client.Reader, namespace string) (bool, error) {
	deployment, err := Read(ctx, r, namespace)
	return deployment != nil && (stateOf(deployment) == Stopped || metav1.HasAnnotation(deployment.ObjectMeta, FenceAnnotation)), err
}

// Purpose is why the fence is lifted.
type Purpose int

// The purposes.
const (
	// ToStayStopped leaves the replicas as they are.
	ToStayStopped Purpose = iota
	// ToRun starts MCM, unless dependency-watchdog has stopped it.
	ToRun
	// ToDeleteAll starts it even then, because no VM is left to protect.
	ToDeleteAll
)

// Resume lifts the fence, and scales a stopped MCM to 1, in one compare-and-swap.
func Resume(ctx context.Context, c client.Client, namespace string, purpose Purpose, guard Guard) error {
	var refusal error
	_, err := update(ctx, c, namespace, guard, func(d *appsv1.Deployment) {
		if fence, fenced := d.Annotations[FenceAnnotation]; fenced && !strings.HasSuffix(fence, keepIgnoring) {
			delete(d.Annotations, ignoreScaling)
		}
		delete(d.Annotations, FenceAnnotation)
		refusal = nil
		if purpose == ToStayStopped || stateOf(d) != Stopped {
			return
		}
		if purpose == ToRun {
			refusal = protected(d)
		}
		if refusal == nil {
			delete(d.Annotations, meltdownAnnotation)
			d.Spec.Replicas = new(int32(1))
		}
	})
	return cmp.Or(err, refusal)
}

// update writes what change does to MCM's Deployment, and returns that, or nil.
func update(ctx context.Context, c client.Client, namespace string, guard Guard, change func(*appsv1.Deployment)) (deployment *appsv1.Deployment, err error) {
	err = kube.OnConflict(func() error {
		if deployment, err = Read(ctx, c, namespace); deployment == nil {
			return err
		}
		before := deployment.DeepCopy()
		change(deployment)
		if stateOf(before) == stateOf(deployment) && maps.Equal(before.Annotations, deployment.Annotations) {
			return nil
		}
		if err := guard(ctx); err != nil {
			return err
		}
		return scale(ctx, c, deployment, kube.LockedPatch(before), ptr.Deref(deployment.Spec.Replicas, 1))
	})
	return deployment, err
}
