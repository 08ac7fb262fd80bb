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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
)

// ErrWrongCluster means that the Worker's Cluster is missing, or is not the one
// with which the Worker has run, and that a guess could cost nodes.
var ErrWrongCluster = errors.New("the Cluster is missing or wrong")

// Only the Cluster knows whether the Shoot hibernates, and two inputs of a class's
// name: the times of rotations, and the technical ID. Each has its refusal here.

func (o *operation) refuseIfClusterIsLost(ctx context.Context) error {
	if lost, err := o.lostCluster(ctx); !lost {
		return err
	}
	return fmt.Errorf("%w for %s, which has run with one: without it, nodes could be replaced or a hibernated Shoot woken; "+
		"create Cluster %s with the Shoot, or go on without by annotating the Worker with %s=%s",
		ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace, workers.ClusterAnnotation, workers.ClusterOptional)
}

// lostCluster also knows a hibernated Worker that has no annotation, because
// Gardener's actuator or an earlier release reconciled it last.
func (o *operation) lostCluster(ctx context.Context) (bool, error) {
	wantsMachines := slices.ContainsFunc(o.worker.Status.MachineDeployments, func(d extensionsv1alpha1.MachineDeployment) bool { return d.Minimum > 0 })
	if !shoot.Missing(o.cluster) || o.worker.Annotations[workers.ClusterAnnotation] != "" || !wantsMachines {
		return workers.LostCluster(o.worker, o.cluster), nil
	}
	live, err := o.readLive(ctx, machines.Deployments)
	awake := slices.ContainsFunc(live.Deployments, func(d *machinev1alpha1.MachineDeployment) bool { return d.Spec.Replicas > 0 })
	return len(live.Deployments) > 0 && !awake, err
}

func (o *operation) refuseIfRotationIsLost(context.Context) error {
	if o.worker.Annotations[workers.RotatedAnnotation] == "" || !hasInPlacePool(o.worker) || poolhash.Rotated(o.cluster) {
		return nil
	}
	return fmt.Errorf("%w for %s: it shows no credential rotation, so every node of the in-place pools would be updated; "+
		"give Cluster %s the Shoot with its status, or accept that by removing the Worker's annotation %s",
		ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace, workers.RotatedAnnotation)
}

// noteCluster remembers what the refusals need.
func (o *operation) noteCluster(ctx context.Context) error {
	notes := map[string]string{}
	if !shoot.Missing(o.cluster) && o.worker.Annotations[workers.ClusterAnnotation] != workers.ClusterRequired {
		notes[workers.ClusterAnnotation] = workers.ClusterRequired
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

// refuseIfRenamed finds a deployment that its pool wants again under another prefix.
func (r *reconciliation) refuseIfRenamed(ctx context.Context) error {
	wanted := sets.New[string]()
	for _, d := range r.goal.Wanted {
		wanted.Insert(d.Name)
	}
	dropped := kube.Filter(r.worker.Status.MachineDeployments, func(d extensionsv1alpha1.MachineDeployment) bool { return !wanted.Has(d.Name) })
	if len(dropped) == 0 && len(r.worker.Status.MachineDeployments) > 0 {
		return nil
	}
	live, err := r.readLive(ctx, machines.Deployments)
	if err != nil {
		return err
	}
	prefix := helper.TechnicalID(r.worker, r.cluster) + "-"
	for _, old := range r.goal.Unwanted(live.Deployments) {
		for _, d := range r.goal.Wanted {
			rest, prefixed := strings.CutPrefix(d.Name, prefix)
			before, same := strings.CutSuffix(old.Name, "-"+rest)
			if prefixed && same && cmp.Or(old.Labels[v1beta1constants.LabelWorkerPool], d.PoolName) == d.PoolName {
				return fmt.Errorf("%w for %s: deployment %s would be replaced by %s; give Cluster %s a Shoot with status.technicalID %q, or rename the pool to have its nodes replaced",
					ErrWrongCluster, kube.Describe(r.worker), old.Name, d.Name, r.worker.Namespace, before)
			}
		}
	}
	return nil
}
