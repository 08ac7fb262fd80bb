package actuator

import (
	"cmp"
	"context"
	"fmt"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
)

// deployAndReadClasses lists the classes after the delegate, unless that has just listed them and written none.
func (r *reconciliation) deployAndReadClasses(ctx context.Context) (err error) {
	if r.classes, err = r.deployGuarded(ctx); err != nil || r.classes != nil {
		r.unconfirmed = true
		return err
	}
	r.classes, err = readConcurrently(ctx, r.client, r.goal.Worker, machines.Classes|machines.Secrets)
	return err
}

// inspectClasses checks the wanted classes, and keeps the old ones usable until they
// are cleaned up.
func (r *reconciliation) inspectClasses(ctx context.Context) error {
	if err := rollout.CheckClasses(r.goal, r.classes.Classes); err != nil {
		return err
	}
	old, secrets := rollout.Leftovers(r.generated, r.classes)
	r.hasLeftovers = len(old)+len(secrets) > 0
	if len(old) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return renewCredentials(ctx, r.client, r.goal.Worker, old)
}

// replaceTerminatingClasses handles a pool that goes back to a class that was deleted
// while its machines held it. Such a class would be removed with its last Machine.
func (r *reconciliation) replaceTerminatingClasses(ctx context.Context) error {
	terminating := rollout.Terminating(r.generated, r.classes)
	if len(terminating.Classes) == 0 {
		return nil
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	for _, secret := range terminating.Secrets {
		if err := machines.DropFinalizers(ctx, r.client, secret); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("replacing the terminating %s: %w", kube.Describe(secret), err)
		}
	}
	for _, class := range terminating.Classes {
		err := client.IgnoreNotFound(machines.DropFinalizers(ctx, r.client, class))
		if err == nil {
			// At once, so that the machines have a class even if the delegate fails next.
			err = r.client.Create(ctx, machines.StandIn(class.Name, class))
		}
		if err != nil {
			return fmt.Errorf("replacing the terminating %s: %w", kube.Describe(class), err)
		}
	}
	return steps.Run(ctx, r.deployAndReadClasses, r.inspectClasses)
}

// rebuildClassesIfMissing asks the cache first, so that an ordinary Reconcile needs no further list.
func (r *reconciliation) rebuildClassesIfMissing(ctx context.Context) error {
	seen, err := r.readCached(ctx)
	if err != nil {
		return err
	}
	seen.Classes, seen.Secrets = r.classes.Classes, r.classes.Secrets
	if len(seen.MissingClasses()) == 0 && len(seen.OldClassesWithoutSecret()) == 0 {
		return nil
	}
	r.hasLeftovers = true
	return r.rebuildClasses(ctx)
}

// rebuildClasses replaces each old class that machines use and that is missing, or lacks its
// secret. Gardener's restore in the middle of a roll leaves classes so.
func (o *operation) rebuildClasses(ctx context.Context) error {
	live, err := o.readLive(ctx, machines.All)
	if err != nil {
		return err
	}
	if err := o.confirm(ctx); err != nil {
		return err
	}
	classes, successors := kube.ByName(live.Classes), live.UsedClasses()
	for _, name := range live.MissingClasses() {
		successor := classes[successors[name]]
		if successor == nil || live.InAnotherZone(name, successor) {
			continue
		}
		standIn := machines.StandIn(name, successor)
		if err := o.client.Create(ctx, standIn); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("rebuilding %s: %w", kube.Describe(standIn), err)
		}
		o.announce(corev1.EventTypeWarning, "ClassRebuilt", "Machines use MachineClass %s, which was missing. It is now a copy of %s", name, successor.Name)
	}
	return steps.EachInParallel(ctx, live.OldClassesWithoutSecret(), func(ctx context.Context, class *machinev1alpha1.MachineClass) error {
		return o.useSuccessorsSecret(ctx, class, classes[successors[class.Name]])
	})
}

// useSuccessorsSecret points a class at its successor's secret, if its own is really gone
// and not merely without its label.
func (o *operation) useSuccessorsSecret(ctx context.Context, class, successor *machinev1alpha1.MachineClass) error {
	own, err := machines.ReadSecret(ctx, o.client, machines.SecretKey(*class.SecretRef, class.Namespace))
	if err != nil || own != nil || successor == nil {
		return err
	}
	patch := kube.LockedPatch(class)
	class.SecretRef = successor.SecretRef
	if err := o.client.Patch(ctx, class, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("replacing the missing secret of %s: %w", kube.Describe(class), err)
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
