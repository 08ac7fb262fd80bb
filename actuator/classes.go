package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
)

// inspectClasses reads the classes, and keeps the old ones usable until they are
// cleaned up.
func (r *reconciliation) inspectClasses(ctx context.Context) (err error) {
	if r.classes, err = readAtOnce(ctx, r.client, r.goal.Worker, machines.Classes|machines.Secrets); err != nil {
		return err
	}
	old, secrets := rollout.Leftovers(r.goal.Wanted, r.classes)
	r.hasLeftovers = len(old)+len(secrets) > 0
	return renewCredentials(ctx, r.client, r.goal.Worker, old)
}

// replaceTerminatingClasses serves a pool that goes back to a class that was deleted
// while its machines held it. Such a class would vanish with its last Machine.
func (r *reconciliation) replaceTerminatingClasses(ctx context.Context) error {
	if rollout.Terminating(r.goal.Wanted, r.classes).Summary() == "" {
		return nil
	}
	err := wait.Until(ctx, r.timeout, nil, func(ctx context.Context) (wait.Status, error) {
		live, err := r.readLive(ctx, machines.Classes|machines.Secrets)
		if err != nil {
			return wait.Status{}, err
		}
		terminating := rollout.Terminating(r.goal.Wanted, live)
		return terminating.Gone(), parallel.Each(ctx, slices.Concat(terminating.Stages()...), func(ctx context.Context, object client.Object) error {
			if err := machines.DropFinalizers(ctx, r.client, object); !apierrors.IsConflict(err) {
				return client.IgnoreNotFound(err)
			}
			return nil // The next check reads it again.
		})
	})
	// Even after a timeout, some may have been deleted.
	return errors.Join(err, steps.Run(ctx, r.deployClasses, r.inspectClasses))
}

// rebuildClassesIfMissing spares an ordinary Reconcile the live lists.
func (r *reconciliation) rebuildClassesIfMissing(ctx context.Context) error {
	seen, err := r.readCached(ctx)
	if err != nil {
		return err
	}
	seen.Classes = r.classes.Classes
	if len(seen.MissingClasses()) == 0 {
		return nil
	}
	r.hasLeftovers = true
	return r.rebuildClasses(ctx)
}

// rebuildClasses stands in for each class that machines use and that is gone, as
// after Gardener's restore in the middle of a roll.
func (o *operation) rebuildClasses(ctx context.Context) error {
	live, err := o.readLive(ctx, machines.Tree|machines.Classes)
	if err != nil {
		return err
	}
	classes, successors := kube.ByName(live.Classes), live.UsedClasses()
	for _, name := range live.MissingClasses() {
		successor := classes[successors[name]]
		if successor == nil {
			continue
		}
		standIn := machines.StandIn(name, successor)
		if err := o.client.Create(ctx, standIn); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("rebuilding %s: %w", kube.Describe(standIn), err)
		}
		o.announce(corev1.EventTypeWarning, "ClassRebuilt", "Machines use MachineClass %s, which was missing. It is now a copy of %s", name, successor.Name)
	}
	return nil
}

// requireClasses returns an error that names the used classes through which MCM
// cannot work, because they or their secrets are missing.
func (o *operation) requireClasses(ctx context.Context, live *machines.Objects) error {
	if missing := live.MissingClasses(); len(missing) > 0 {
		return fmt.Errorf("machines of %s use the missing MachineClass %s, so machine-controller-manager can neither create nor delete them: "+
			"create it, as a copy of a class of the same zone", kube.Describe(o.worker), prose.List(missing))
	}
	used := live.UsedClasses()
	for _, class := range live.Classes {
		if _, needed := used[class.Name]; !needed || class.SecretRef == nil {
			continue
		}
		key := machines.SecretKey(*class.SecretRef, class.Namespace)
		if secret, err := machines.ReadSecret(ctx, o.client, key); secret == nil {
			return cmp.Or(err, fmt.Errorf("%s refers to the missing Secret %s, so machine-controller-manager can neither create nor delete its machines: "+
				"create it, as a copy of another class's secret", kube.Describe(class), key))
		}
	}
	return nil
}
