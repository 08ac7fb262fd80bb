package actuator

import (
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
)

// cleanUp removes classes after deployments, because MCM deletes a Machine
// through its class.
func (r *reconciliation) cleanUp(ctx context.Context) error {
	return steps.Run(ctx, r.removeDeployments, r.removeClasses)
}

func (r *reconciliation) removeDeployments(ctx context.Context) error {
	unwanted := r.applied.Deletable()
	if len(unwanted) == 0 {
		return nil
	}
	r.log.Info("Deleting the MachineDeployments that are no longer wanted", "deployments", kube.Names(unwanted))
	if err := rollout.MarkUnwanted(ctx, r.client, r.worker.Namespace, kube.Names(unwanted), r.confirm); err != nil {
		return err
	}
	if err := kube.OnConflict(func() error { return r.deleteDeployments(ctx, kube.ByName(unwanted)) }); err != nil {
		return err
	}
	// A stopped MCM finishes the deletion when the Shoot wakes up.
	if controller, err := mcm.StateOf(ctx, r.client, r.worker.Namespace); err != nil {
		return err
	} else if controller != mcm.Running {
		return rollout.UnmarkDeleted(ctx, r.client, r.worker.Namespace, r.confirm)
	}
	return r.explain(ctx, r.awaitGone(ctx, among(unwanted)))
}

// deleteDeployments names the versions that it has read, because a newer Reconcile may want a pool back.
func (r *reconciliation) deleteDeployments(ctx context.Context, unwanted map[string]*machinev1alpha1.MachineDeployment) error {
	live, err := r.readLive(ctx, machines.Deployments)
	if err != nil {
		return err
	}
	if err := steps.Run(ctx, r.guardRollsAgain, r.confirm); err != nil {
		return err
	}
	return steps.EachInParallel(ctx, live.Deployments, func(ctx context.Context, d *machinev1alpha1.MachineDeployment) error {
		if seen := unwanted[d.Name]; seen == nil || seen.UID != d.UID || d.DeletionTimestamp != nil {
			return nil
		}
		if err := r.client.Delete(ctx, d, kube.SameVersion(d)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %s: %w", kube.Describe(d), err)
		}
		return nil
	})
}

func (r *reconciliation) removeClasses(ctx context.Context) error {
	if !r.hasLeftovers {
		return nil
	}
	live, err := r.readLive(ctx, machines.All)
	if err != nil {
		return err
	}
	classes, secrets := rollout.Leftovers(r.generated, live)
	if err := r.confirm(ctx); err != nil {
		return err
	}
	// A roll may take several Reconciles. The one that deletes its old classes reports its end.
	replaced := rollout.Replaced(classes, r.applied.Deletable())
	if err := kube.Delete(ctx, r.client, classes); err != nil {
		return err
	}
	if len(replaced) > 0 && !r.goal.Hibernating && r.failIfHeldBack(ctx) == nil {
		r.announce(corev1.EventTypeNormal, "RollFinished", "The deployments are ready, and their old classes %s are deleted", prose.List(replaced))
	}
	return kube.Delete(ctx, r.client, secrets)
}

// among picks the given deployments and their Machines for awaitGone. A Machine that
// a restore has deleted again has no owner, so its deployment does not wait for it.
func among(deployments []*machinev1alpha1.MachineDeployment) func(*machines.Objects) *machines.Objects {
	names := sets.New(kube.Names(deployments)...)
	return func(seen *machines.Objects) *machines.Objects {
		return &machines.Objects{
			Deployments: kube.Filter(seen.Deployments, func(d *machinev1alpha1.MachineDeployment) bool { return names.Has(d.Name) }),
			Machines: kube.Filter(seen.Machines, func(m *machinev1alpha1.Machine) bool {
				return m.DeletionTimestamp != nil && names.Has(m.Labels[machines.NameLabel])
			}),
		}
	}
}
