package health

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// Gardener's reasons.
const (
	reasonHealthy   = "HealthCheckSuccessful"
	reasonUnhealthy = "HealthCheckUnsuccessful"
)

const (
	// observeTime is how long MCM may take to see a change. The autoscaler's would otherwise
	// make a Shoot unhealthy for a moment.
	observeTime = 10 * time.Second
	// maxMessage leaves the Worker room for its state.
	maxMessage = 4 << 10
)

type reconciler struct {
	settings
	live                client.Client
	cached, controllers client.Reader
	// unobserved holds, by namespace, since when MCM has not seen a change.
	unobserved *utilcache.Expiring
}

// Reconcile checks one namespace. It reads the Cluster from the API server only if no deployment has replicas.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var list extensionsv1alpha1.WorkerList
	if err := r.cached.List(ctx, &list, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	checked := kube.Filter(kube.Pointers(list.Items), r.checks)
	if len(checked) == 0 {
		return reconcile.Result{}, nil
	}
	found, err := r.healthOf(ctx, request.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	if left := r.timeToObserve(request.Namespace, found); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	for _, worker := range checked {
		err = errors.Join(err, r.write(ctx, worker, r.conditionOf(found)))
	}
	return reconcile.Result{}, err
}

// checks leaves a Worker alone whose machine objects are being removed.
func (r *reconciler) checks(worker *extensionsv1alpha1.Worker) bool {
	last := worker.Status.LastOperation
	return workers.Selected(worker, r.workerType, r.classes) && worker.DeletionTimestamp == nil &&
		workers.Request(worker) != v1beta1constants.GardenerOperationMigrate && (last == nil || last.Type != gardencorev1beta1.LastOperationTypeMigrate)
}

func (r *reconciler) healthOf(ctx context.Context, namespace string) (rollout.Health, error) {
	seen, err := machines.Read(ctx, r.cached, namespace, machines.Deployments, client.UnsafeDisableDeepCopy)
	if err != nil {
		return rollout.Health{}, err
	}
	controller, err := mcm.Read(ctx, r.controllers, namespace)
	found := rollout.HealthOf(seen.Deployments, controller)
	awake := slices.ContainsFunc(seen.Deployments, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas > 0 })
	if err != nil || awake || len(found.Problems)+len(found.Notes) == 0 {
		return found, err
	}
	cluster, err := helper.ReadCluster(ctx, r.live, namespace)
	if shoot.WantsHibernation(cluster) {
		return rollout.Health{Notes: []string{"The Shoot is hibernated"}}, nil
	}
	return found, err
}

func (r *reconciler) timeToObserve(namespace string, found rollout.Health) time.Duration {
	if !found.Unobserved {
		r.unobserved.Delete(namespace)
		return 0
	}
	since, known := r.unobserved.Get(namespace)
	if !known {
		since = time.Now()
	}
	r.unobserved.Set(namespace, since, time.Hour)
	return observeTime - time.Since(since.(time.Time))
}

func (r *reconciler) conditionOf(found rollout.Health) gardencorev1beta1.Condition {
	condition := gardencorev1beta1.Condition{Type: gardencorev1beta1.ShootEveryNodeReady, Status: gardencorev1beta1.ConditionTrue, Reason: reasonHealthy}
	sentences := []string{"All MachineDeployments are healthy"}
	if len(found.Problems) > 0 {
		condition.Status, condition.Reason, sentences = gardencorev1beta1.ConditionFalse, reasonUnhealthy, found.Problems
	}
	condition.Message = prose.Plain(strings.Join(slices.Concat(sentences, found.Notes), ". ")+".", maxMessage)
	if r.classify != nil {
		codes := sets.New[gardencorev1beta1.ErrorCode]()
		for _, problem := range found.Problems {
			codes.Insert(r.classify(errors.New(problem))...)
		}
		condition.Codes = sets.List(codes)
	}
	return condition
}

func (r *reconciler) write(ctx context.Context, cached *extensionsv1alpha1.Worker, want gardencorev1beta1.Condition) error {
	if _, changed := withCondition(cached.Status.Conditions, want); !changed {
		return nil
	}
	return client.IgnoreNotFound(workers.UpdateStatus(ctx, r.live, cached.DeepCopy(), func(live *extensionsv1alpha1.Worker) error {
		if r.checks(live) {
			live.Status.Conditions, _ = withCondition(live.Status.Conditions, want)
		}
		return nil
	}))
}

// withCondition does not change the given conditions.
func withCondition(all []gardencorev1beta1.Condition, want gardencorev1beta1.Condition) (_ []gardencorev1beta1.Condition, changed bool) {
	want.LastUpdateTime = metav1.Now()
	want.LastTransitionTime = want.LastUpdateTime
	i := slices.IndexFunc(all, func(c gardencorev1beta1.Condition) bool { return c.Type == want.Type })
	if i < 0 {
		return append(slices.Clip(all), want), true
	}
	old := all[i]
	if old.Status == want.Status && old.Reason == want.Reason && old.Message == want.Message && slices.Equal(old.Codes, want.Codes) {
		return all, false
	}
	if old.Status == want.Status {
		want.LastTransitionTime = old.LastTransitionTime
	}
	return slices.Replace(slices.Clone(all), i, i+1, want), true
}
