package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// ErrWrongCluster means that the Worker's Cluster is missing, or is not the one
// with which the Worker has run, and that a guess could cost nodes.
var ErrWrongCluster = errors.New("the Cluster is missing or wrong")

// Only the Cluster knows whether the Shoot hibernates, and two inputs of a class's
// name: the times of rotations, and the technical ID. This file refuses a Cluster that has lost one of them.

func (o *operation) refuseIfClusterIsLost(context.Context) error {
	if !workers.LostCluster(o.worker, o.cluster) {
		return nil
	}
	return o.errNoCluster()
}

func (o *operation) errNoCluster() error {
	return fmt.Errorf("%w for %s: without it, nodes could be replaced or a hibernated Shoot woken; "+
		"create Cluster %s with the Shoot, or go on without by annotating the Worker with %s=%s",
		ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace, workers.ClusterAnnotation, workers.ClusterOptional)
}

func (o *operation) refuseIfRotationIsLost(context.Context) error {
	if o.worker.Annotations[workers.RotatedAnnotation] == "" || !hasInPlacePool(o.worker) || poolhash.Rotated(o.cluster) {
		return nil
	}
	return fmt.Errorf("%w for %s: it shows no credential rotation, so every node of the in-place pools would be updated; "+
		"give Cluster %s the Shoot with its status, or accept that by removing the Worker's annotation %s",
		ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace, workers.RotatedAnnotation)
}

// noteCluster records on the Worker that it has a Cluster, and whether that shows a rotation.
func (o *operation) noteCluster(ctx context.Context) error {
	notes := map[string]string{}
	switch noted := o.worker.Annotations[workers.ClusterAnnotation]; {
	case !shoot.Missing(o.cluster) && noted != workers.ClusterRequired:
		notes[workers.ClusterAnnotation] = workers.ClusterRequired
	case noted == "":
		notes[workers.ClusterAnnotation] = workers.ClusterOptional
	}
	if o.worker.Annotations[workers.RotatedAnnotation] == "" && hasInPlacePool(o.worker) && poolhash.Rotated(o.cluster) {
		notes[workers.RotatedAnnotation] = "true"
	}
	if len(notes) == 0 {
		return nil
	}
	return workers.Update(ctx, o.client, o.worker, func(live *extensionsv1alpha1.Worker) error {
		live.Annotations = labels.Merge(live.Annotations, notes)
		return nil
	})
}

func hasInPlacePool(worker *extensionsv1alpha1.Worker) bool {
	return slices.ContainsFunc(worker.Spec.Pools, helper.UpdatesInPlace)
}

// refuseUnaskedReplacement looks at the live deployments if there is a sign that
// the wanted ones would replace them by mistake.
func (r *reconciliation) refuseUnaskedReplacement(ctx context.Context) error {
	published := r.worker.Status.MachineDeployments
	dropped := slices.ContainsFunc(published, func(old extensionsv1alpha1.MachineDeployment) bool {
		return !slices.ContainsFunc(r.goal.Wanted, func(d delegate.MachineDeployment) bool { return d.Name == old.Name })
	})
	if len(published) > 0 && !dropped && !r.clusterMayBeLost() {
		return nil
	}
	live, err := r.readLive(ctx, machines.Deployments)
	if err != nil || len(live.Deployments) == 0 {
		return err
	}
	return cmp.Or(r.refuseIfRenamed(live.Deployments), r.refuseIfClusterMayBeLost(live.Deployments), r.refuseIfAllAreForeign(live.Deployments))
}

// clusterMayBeLost is true for a Worker that Gardener's actuator or an earlier
// release has reconciled last. Neither notes whether there was a Cluster.
func (r *reconciliation) clusterMayBeLost() bool {
	return shoot.Missing(r.cluster) && r.worker.Annotations[workers.ClusterAnnotation] == ""
}

func (r *reconciliation) refuseIfClusterMayBeLost(live []*machinev1alpha1.MachineDeployment) error {
	asleep := !slices.ContainsFunc(live, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas > 0 })
	if r.clusterMayBeLost() && (asleep || slices.ContainsFunc(r.goal.Plan(live), rollout.Change.Rolls)) {
		return r.errNoCluster()
	}
	return nil
}

// refuseIfAllAreForeign stops a second Worker once the first one is gone.
func (r *reconciliation) refuseIfAllAreForeign(live []*machinev1alpha1.MachineDeployment) error {
	if r.worker.Status.MachineDeploymentsLastUpdateTime != nil || r.view.Marker || len(r.goal.Unwanted(live)) < len(live) {
		return nil
	}
	return fmt.Errorf("%w: %s has never run, and would delete all MachineDeployments that another Worker has left here (%s); give it their pools, or delete them first",
		workers.ErrSecondWorker, kube.Describe(r.worker), prose.List(kube.Names(live)))
}

// refuseIfRenamed finds a deployment that its pool wants again under another prefix.
func (r *reconciliation) refuseIfRenamed(live []*machinev1alpha1.MachineDeployment) error {
	prefix := helper.TechnicalID(r.worker, r.cluster) + "-"
	for _, old := range r.goal.Unwanted(live) {
		pool := old.Labels[v1beta1constants.LabelWorkerPool]
		for _, d := range r.goal.Wanted {
			rest, prefixed := strings.CutPrefix(d.Name, prefix)
			before, same := strings.CutSuffix(old.Name, "-"+rest)
			if prefixed && same && (pool == d.PoolName || pool == "" && !strings.HasPrefix(old.Name, prefix)) {
				return fmt.Errorf("%w for %s: deployment %s would be replaced by %s; give Cluster %s a Shoot with status.technicalID %q, or rename the pool to have its nodes replaced",
					ErrWrongCluster, kube.Describe(r.worker), old.Name, d.Name, r.worker.Namespace, before)
			}
		}
	}
	return nil
}
