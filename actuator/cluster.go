package actuator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/workers"
)

// ErrWrongCluster means that the Worker's Cluster is missing, or is not the one
// with which the Worker has run, and that a guess could cost nodes.
var ErrWrongCluster = errors.New("the Cluster is missing or wrong")

// rotatedAnnotation on a Worker says that the time of a credential rotation has
// gone into its in-place hashes. A Shoot never forgets such a time.
const rotatedAnnotation = "workerkit.github.io/rotated"

// A class's name has two inputs that only the Cluster knows: the times of
// rotations, and the technical ID. Each has its refusal here.

func (o *operation) refuseIfRotationIsLost(context.Context) error {
	if o.worker.Annotations[rotatedAnnotation] == "" || !hasInPlacePool(o.worker) || poolhash.Rotated(o.cluster) {
		return nil
	}
	return fmt.Errorf("%w for %s: it shows no credential rotation, so every node of the in-place pools would be updated; "+
		"give Cluster %s the Shoot with its status, or accept that by removing the Worker's annotation %s",
		ErrWrongCluster, kube.Describe(o.worker), o.worker.Namespace, rotatedAnnotation)
}

func (o *operation) noteRotation(ctx context.Context) error {
	if o.worker.Annotations[rotatedAnnotation] != "" || !hasInPlacePool(o.worker) || !poolhash.Rotated(o.cluster) {
		return nil
	}
	return workers.Update(ctx, o.client, o.worker, func(live *extensionsv1alpha1.Worker) error {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, rotatedAnnotation, "true")
		return nil
	})
}

func hasInPlacePool(worker *extensionsv1alpha1.Worker) bool {
	return slices.ContainsFunc(worker.Spec.Pools, helper.UpdatesInPlace)
}

// refuseIfRenamed finds a published deployment that is wanted again under
// another prefix.
func (r *reconciliation) refuseIfRenamed(context.Context) error {
	prefix := helper.TechnicalID(r.worker, r.cluster) + "-"
	for _, old := range r.worker.Status.MachineDeployments {
		if strings.HasPrefix(old.Name, prefix) || slices.ContainsFunc(r.goal.Wanted, func(d delegate.MachineDeployment) bool { return d.Name == old.Name }) {
			continue
		}
		for _, d := range r.goal.Wanted {
			rest, prefixed := strings.CutPrefix(d.Name, prefix)
			if before, same := strings.CutSuffix(old.Name, "-"+rest); prefixed && same {
				return fmt.Errorf("%w for %s: deployment %s would be replaced by %s; give Cluster %s a Shoot with status.technicalID %q, or rename the pool to have its nodes replaced",
					ErrWrongCluster, kube.Describe(r.worker), old.Name, d.Name, r.worker.Namespace, before)
			}
		}
	}
	return nil
}
