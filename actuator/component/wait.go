package component

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/seal"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// Wait returns when the extension has served the last request. If it keeps
// reporting an error, Wait returns that error with its codes.
//
// Under a gardenlet, Wait then clears status.state, as gardenlet does: it has
// been replayed, and would be stale at the next move. State that the extension
// owns is never cleared.
func (w *Worker) Wait(ctx context.Context) error {
	worker, err := w.await(ctx, goal{pending: unready})
	if err != nil {
		return err
	}
	w.deployments = worker.Status.MachineDeployments
	return w.clearState(ctx, worker)
}

// WaitMachineDeployments returns as soon as the extension has published the
// deployments for the last request, long before their machines are ready.
func (w *Worker) WaitMachineDeployments(ctx context.Context) error {
	worker, err := w.await(ctx, goal{pending: func(worker *extensionsv1alpha1.Worker) string {
		if at := worker.Status.MachineDeploymentsLastUpdateTime; at == nil || w.publishedBefore != nil && !at.After(w.publishedBefore.Time) {
			return "publish its machine deployments"
		}
		return ""
	}})
	if err == nil {
		w.deployments = worker.Status.MachineDeployments
	}
	return err
}

// WaitMigrate returns when the Worker is migrated, or does not exist.
func (w *Worker) WaitMigrate(ctx context.Context) error {
	_, err := w.await(ctx, goal{mayBeGone: true, pending: func(worker *extensionsv1alpha1.Worker) string {
		if !workers.Migrated(worker) || workers.Request(worker) == v1beta1constants.GardenerOperationMigrate {
			return "be migrated"
		}
		return ""
	}})
	return err
}

// WaitCleanup returns when the Worker is gone. It bears with reported errors
// until it times out, and then returns the last one.
func (w *Worker) WaitCleanup(ctx context.Context) error {
	_, err := w.await(ctx, goal{mayBeGone: true, patient: true, pending: func(*extensionsv1alpha1.Worker) string { return "go" }})
	return err
}

// goal is the end of a wait.
type goal struct {
	// pending completes "waiting for the Worker to", and is "" at the goal.
	pending func(*extensionsv1alpha1.Worker) string
	// mayBeGone makes a missing Worker a success.
	mayBeGone bool
	// patient does not let a reported error end the wait.
	patient bool
}

func (w *Worker) await(ctx context.Context, g goal) (*extensionsv1alpha1.Worker, error) {
	var (
		worker       *extensionsv1alpha1.Worker
		reported     error
		failingSince time.Time
		lastLine     string
	)
	err := wait.Until(ctx, w.timeout, nil, func(ctx context.Context) (_ wait.Status, err error) {
		worker, err = workers.Get(ctx, w.client, w.key())
		switch gone := apierrors.IsNotFound(err) || meta.IsNoMatchError(err); {
		case gone && g.mayBeGone:
			return wait.Status{}, nil
		case apierrors.IsNotFound(err), err == nil && requestTime(worker).Before(w.asked):
			return wait.For("Worker %s to show the request", w.key()), nil
		case err != nil:
			return wait.Status{}, err
		}
		pending := g.pending(worker)
		if pending == "" {
			return wait.Status{}, nil
		}
		if line := progressOf(worker); line != lastLine && line != "" {
			lastLine = line
			w.progress(line)
		}
		if reported = failureOf(worker); reported == nil {
			failingSince = time.Time{}
		} else if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if reported != nil && !g.patient && time.Since(failingSince) >= w.tolerance {
			return wait.Status{}, reported
		}
		return wait.For("Worker %s to %s", w.key(), pending), nil
	})
	if err != nil && reported != nil && !errors.Is(err, reported) {
		err = delegate.WithCodes(fmt.Errorf("%w: %w", err, reported))
	}
	return worker, err
}

// unready is gardenlet's test of a Worker.
func unready(worker *extensionsv1alpha1.Worker) string {
	last := worker.Status.LastOperation
	switch {
	case workers.Request(worker) != "":
		return fmt.Sprintf("serve the request %q", workers.Request(worker))
	case last == nil || workers.Migrated(worker) || last.LastUpdateTime.Time.Before(requestTime(worker).Truncate(time.Second)):
		return "be reconciled"
	case last.State != gardencorev1beta1.LastOperationStateSucceeded:
		return fmt.Sprintf("finish its %s (%s)", last.Type, last.Description)
	case worker.Status.ObservedGeneration != worker.Generation:
		return fmt.Sprintf("observe generation %d", worker.Generation)
	case worker.Status.LastError != nil:
		return "recover"
	default:
		return ""
	}
}

// failureOf ignores an error from before the request, which may be its remedy.
func failureOf(worker *extensionsv1alpha1.Worker) error {
	failure := worker.Status.LastError
	if failure == nil || failure.LastUpdateTime != nil && failure.LastUpdateTime.Time.Before(requestTime(worker).Truncate(time.Second)) {
		return nil
	}
	return delegate.WithCodes(fmt.Errorf("%s reports: %s", kube.Describe(worker), failure.Description), failure.Codes...)
}

func progressOf(worker *extensionsv1alpha1.Worker) string {
	if last := worker.Status.LastOperation; last != nil && last.State == gardencorev1beta1.LastOperationStateProcessing && strings.Contains(last.Description, "waiting for") {
		return last.Description
	}
	return ""
}

func (w *Worker) clearState(ctx context.Context, worker *extensionsv1alpha1.Worker) error {
	if worker.Status.State == nil {
		return nil
	}
	cluster, err := helper.ReadCluster(ctx, w.client, worker.Namespace)
	if err != nil || w.owner.Resolve(cluster) != state.OwnerGardenlet {
		return err
	}
	return workers.UpdateStatus(ctx, w.client, worker, func(live *extensionsv1alpha1.Worker) error {
		// Gardener's controller may be reconciling again already, but nobody has asked.
		if workers.Request(live) == "" && !workers.Migrated(live) && !seal.Sealed(live) {
			live.Status.State = nil
		}
		return nil
	})
}
