package controller

import (
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/workers"
)

// This file is the Worker protocol as pure functions.

const (
	opNone      gardencorev1beta1.LastOperationType = ""
	opCreate                                        = gardencorev1beta1.LastOperationTypeCreate
	opReconcile                                     = gardencorev1beta1.LastOperationTypeReconcile
	opDelete                                        = gardencorev1beta1.LastOperationTypeDelete
	opMigrate                                       = gardencorev1beta1.LastOperationTypeMigrate
	opRestore                                       = gardencorev1beta1.LastOperationTypeRestore
)

// due returns the operation to run.
func due(worker *extensionsv1alpha1.Worker) gardencorev1beta1.LastOperationType {
	request := workers.Request(worker)
	switch {
	case request == v1beta1constants.GardenerOperationMigrate:
		return opMigrate
	case worker.DeletionTimestamp != nil:
		if workers.Migrated(worker) || !controllerutil.ContainsFinalizer(worker, Finalizer) {
			return opNone
		}
		return opDelete
	case request == v1beta1constants.GardenerOperationWaitForState:
		return opNone
	case request == v1beta1constants.GardenerOperationRestore:
		return opRestore
	case worker.Status.LastOperation == nil, workers.Unfinished(worker, opCreate):
		return opCreate
	case request == v1beta1constants.GardenerOperationReconcile && workers.Unfinished(worker, opMigrate) && lifecycle.Glance(worker).Active():
		// Nothing has been released, and a refusal's remedy may need a Reconcile.
		return opReconcile
	case workers.Unfinished(worker, opMigrate), workers.Unfinished(worker, opRestore):
		return worker.Status.LastOperation.Type
	case workers.Migrated(worker):
		return opNone
	default:
		return opReconcile
	}
}

// asksForWork reports whether one of the three working annotations is present.
func asksForWork(worker *extensionsv1alpha1.Worker) bool {
	switch workers.Request(worker) {
	case v1beta1constants.GardenerOperationReconcile, v1beta1constants.GardenerOperationMigrate, v1beta1constants.GardenerOperationRestore:
		return true
	default:
		return false
	}
}

// sameRequest reports whether two versions of a Worker carry one request.
func sameRequest(a, b *extensionsv1alpha1.Worker) bool {
	return workers.Request(a) == workers.Request(b) &&
		a.Annotations[v1beta1constants.GardenerTimestamp] == b.Annotations[v1beta1constants.GardenerTimestamp]
}

// supersedes reports whether a change makes a running operation pointless. None
// of the controller's own writes does.
func supersedes(before, after *extensionsv1alpha1.Worker) bool {
	return before.Generation != after.Generation ||
		before.DeletionTimestamp == nil && after.DeletionTimestamp != nil ||
		workers.Request(after) != "" && !sameRequest(before, after) ||
		controlsChanged(before, after)
}

// controlsChanged reports whether a roll is to be paused, resumed, staged or allowed.
func controlsChanged(before, after *extensionsv1alpha1.Worker) bool {
	return rollout.ControlsDiffer(before, after) && slices.Contains([]gardencorev1beta1.LastOperationType{opCreate, opReconcile, opRestore}, due(after))
}

// admitsNew decides on a Worker that is new, or seen at start-up.
func (s settings) admitsNew(worker *extensionsv1alpha1.Worker) bool {
	last := worker.Status.LastOperation
	return s.ignoreAnnotation || asksForWork(worker) || worker.DeletionTimestamp != nil ||
		last == nil || last.State != gardencorev1beta1.LastOperationStateSucceeded
}

// admitsChange decides on a change of a Worker.
func (s settings) admitsChange(before, after *extensionsv1alpha1.Worker) bool {
	// Admitting our own writes would retry a failure at once, without back-off.
	if !supersedes(before, after) && (!equality.Semantic.DeepEqual(before.Status, after.Status) ||
		controllerutil.ContainsFinalizer(before, Finalizer) != controllerutil.ContainsFinalizer(after, Finalizer) ||
		lifecycle.MarksDiffer(before, after) || notesCluster(before, after)) {
		return false
	}
	return asksForWork(after) || after.DeletionTimestamp != nil || controlsChanged(before, after) || s.ignoreAnnotation && before.Generation != after.Generation
}

// notesCluster reports whether a change is the actuator's note on the Cluster.
func notesCluster(before, after *extensionsv1alpha1.Worker) bool {
	gains := func(key, value string) bool {
		return before.Annotations[key] != value && after.Annotations[key] == value
	}
	return gains(workers.ClusterAnnotation, workers.ClusterRequired) || gains(workers.ClusterAnnotation, workers.ClusterOptional) ||
		gains(workers.RotatedAnnotation, "true")
}
