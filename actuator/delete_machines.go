package actuator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

func (o *operation) deleteObjects(ctx context.Context) error {
	// A Worker that never had a class may be one whose classes cannot be made.
	if found, err := o.anythingLeft(ctx); !found {
		return err
	}
	if err := steps.Run(ctx, o.markRunning, o.prepareClassesForDeletion, o.renewAllCredentials); err != nil {
		return err
	}
	if err := o.resumeMCM(ctx, mcm.ToDeleteAll); err != nil {
		return err
	}
	return o.explain(ctx, steps.Run(ctx, o.awaitMCMFinalizers, o.deleteMachines, o.deleteClasses, o.awaitCredentialsReleased))
}

// prepareClassesForDeletion deploys the classes again, because their secrets may
// hold credentials. If that fails, it uses those in the seed.
func (o *operation) prepareClassesForDeletion(ctx context.Context) error {
	var failure error
	if workers.LostCluster(o.worker, o.cluster) {
		// Classes that are generated without it might not lead the driver to the VMs.
		failure = fmt.Errorf("%w for %s, so its classes cannot be generated", ErrWrongCluster, kube.Describe(o.worker))
	} else {
		failure = withoutPanic(ctx, o.deployClasses)
	}
	if err := o.rebuildClasses(ctx); err != nil || failure == nil {
		return cmp.Or(failure, err)
	}
	live, err := o.readLive(ctx, machines.Tree|machines.Classes)
	if err != nil {
		return errors.Join(failure, err)
	}
	if err := o.requireClasses(ctx, live); err != nil {
		return errors.Join(failure, err)
	}
	o.announce(corev1.EventTypeWarning, "ClassesKept", "Deleting the machines through the classes as they are in the seed: %v", failure)
	return nil
}

func (o *operation) renewAllCredentials(ctx context.Context) error {
	live, err := o.readLive(ctx, machines.Classes)
	if err != nil {
		return err
	}
	return renewCredentials(ctx, o.client, o.worker, live.Classes)
}

// awaitMCMFinalizers waits for the finalizers that MCM is about to set. One that
// reached the credentials after the last class had gone would never be removed,
// and a restored Machine without one would leave its VM behind.
func (o *operation) awaitMCMFinalizers(ctx context.Context) error {
	controller, err := mcm.StateOf(ctx, o.client, o.worker.Namespace)
	if err != nil {
		return err
	}
	return wait.Until(ctx, o.timeout, nil, func(ctx context.Context) (wait.Status, error) {
		live, errObjects := o.readLive(ctx, machines.Machines|machines.Classes)
		credentials, err := machines.ReadSecret(ctx, o.client, machines.Credentials(o.worker))
		if err := cmp.Or(errObjects, err); err != nil {
			return wait.Status{}, err
		}
		return finalizersDue(live, credentials, controller, o.view.Marker), nil
	})
}

func finalizersDue(live *machines.Objects, credentials *metav1.PartialObjectMetadata, controller mcm.State, restored bool) wait.Status {
	unheld := kube.Filter(live.Machines, func(m *machinev1alpha1.Machine) bool { return machines.HasVM(m) && !machines.Held(m) })
	atWork := len(live.Classes) > 0 && (controller == mcm.Running || slices.ContainsFunc(live.Classes, machines.Held))
	switch {
	case len(unheld) > 0 && restored && controller != mcm.Absent:
		// These wait even for an MCM that gardenlet has yet to start.
		return wait.For("machine-controller-manager to put its finalizer on %s", prose.List(kube.Names(unheld)))
	case atWork && credentials != nil && credentials.DeletionTimestamp == nil && !machines.Held(credentials):
		return wait.For("machine-controller-manager to put its finalizer on %s", kube.Describe(credentials))
	default:
		return wait.Status{}
	}
}

func (o *operation) deleteMachines(ctx context.Context) error {
	live, err := o.readLive(ctx, machines.Tree)
	if err != nil {
		return err
	}
	if err := o.confirm(ctx); err != nil {
		return err
	}
	o.log.Info("Deleting all machines", "machines", len(live.Machines))
	if err := machines.SkipDrain(ctx, o.client, live.Machines); err != nil {
		return err
	}
	for _, roots := range live.Roots() {
		if err := kube.Delete(ctx, o.client, roots); err != nil {
			return err
		}
	}
	return o.await(ctx, gone(tree))
}

// tree picks all but the classes and their secrets.
func tree(seen *machines.Objects) *machines.Objects {
	return &machines.Objects{Machines: seen.Machines, Sets: seen.Sets, Deployments: seen.Deployments}
}

// deleteClasses comes after the Machines have gone, so that MCM can sweep a VM
// whose creation was cut off. It checks that on the API server.
func (o *operation) deleteClasses(ctx context.Context) error {
	live, err := o.poll(ctx, machines.All, gone(tree))
	if err != nil || live.Summary() == "" {
		return err
	}
	if err := kube.Delete(ctx, o.client, live.Classes); err != nil {
		return err
	}
	if err := kube.Delete(ctx, o.client, live.Secrets); err != nil {
		return err
	}
	_, err = o.poll(ctx, machines.All, func(left *machines.Objects) (wait.Status, error) { return left.Gone(), nil })
	return err
}

func (o *operation) awaitCredentialsReleased(ctx context.Context) error {
	return wait.Until(ctx, o.timeout, nil, func(ctx context.Context) (wait.Status, error) {
		if held, err := o.credentialsHeld(ctx); !held {
			return wait.Status{}, err
		}
		return wait.For("machine-controller-manager to remove its finalizer from Secret %s", machines.Credentials(o.worker)), nil
	})
}

func (o *operation) credentialsHeld(ctx context.Context) (bool, error) {
	secret, err := machines.ReadSecret(ctx, o.client, machines.Credentials(o.worker))
	return secret != nil && machines.Held(secret), err
}
