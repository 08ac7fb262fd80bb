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
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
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
	worker, err := w.await(ctx, goal{pending: w.unready})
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
		if !w.publishedSince(worker) {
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

// WaitCleanup returns when the Worker is gone. It tolerates reported errors
// until it times out, and then returns the last one.
func (w *Worker) WaitCleanup(ctx context.Context) error {
	_, err := w.await(ctx, goal{mayBeGone: true, patient: true, pending: func(*extensionsv1alpha1.Worker) string { return "be deleted" }})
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
	var worker *extensionsv1alpha1.Worker
	reports := w.follow(g.patient)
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
		return wait.For("Worker %s to %s", w.key(), pending), reports.read(worker)
	})
	return worker, reports.explain(err)
}

// reports follows what the extension says during one wait.
type reports struct {
	*Worker
	// patient does not let a reported error end the wait.
	patient      bool
	lastLine     string
	failure      error
	failingSince time.Time
}

func (w *Worker) follow(patient bool) *reports { return &reports{Worker: w, patient: patient} }

// read passes progress on, and returns an error that has lasted too long.
func (r *reports) read(worker *extensionsv1alpha1.Worker) error {
	if line := progressOf(worker); line != r.lastLine && line != "" {
		r.lastLine = line
		r.progress(line)
	}
	r.failure = r.failureOf(worker)
	switch {
	case r.failure == nil:
		r.failingSince = time.Time{}
	case r.failingSince.IsZero():
		r.failingSince = time.Now()
	}
	if r.failure != nil && !r.patient && time.Since(r.failingSince) >= r.tolerance {
		return r.failure
	}
	return nil
}

// explain adds the last reported error to the one that has ended the wait.
func (r *reports) explain(err error) error {
	if err != nil && r.failure != nil && !errors.Is(err, r.failure) {
		return delegate.WithCodes(fmt.Errorf("%w: %w", err, r.failure))
	}
	return err
}

func (w *Worker) publishedSince(worker *extensionsv1alpha1.Worker) bool {
	at, before := worker.Status.MachineDeploymentsLastUpdateTime, w.before.MachineDeploymentsLastUpdateTime
	return at != nil && (before == nil || at.After(before.Time))
}

// answered reports whether the last operation is that of the last request. Gardenlet
// compares its own clock with the extension's. If this component has made the request,
// a change of the status will do too.
func (w *Worker) answered(worker *extensionsv1alpha1.Worker) bool {
	return !worker.Status.LastOperation.LastUpdateTime.Time.Before(requestTime(worker).Truncate(time.Second)) ||
		!w.asked.IsZero() && w.publishedSince(worker)
}

// unready is gardenlet's test of a Worker.
func (w *Worker) unready(worker *extensionsv1alpha1.Worker) string {
	last := worker.Status.LastOperation
	switch {
	case workers.Request(worker) != "":
		return fmt.Sprintf("finish the requested operation %q", workers.Request(worker))
	case last == nil || workers.Migrated(worker) || !w.answered(worker):
		return "be reconciled"
	case last.State != gardencorev1beta1.LastOperationStateSucceeded:
		return fmt.Sprintf("finish its %s (%s)", last.Type, last.Description)
	case worker.Status.ObservedGeneration != worker.Generation:
		return fmt.Sprintf("observe generation %d", worker.Generation)
	case worker.Status.LastError != nil:
		return "clear its last error"
	default:
		return ""
	}
}

// failureOf ignores an error from before the request, which may be its remedy.
func (w *Worker) failureOf(worker *extensionsv1alpha1.Worker) error {
	failure := worker.Status.LastError
	switch {
	case failure == nil:
		return nil
	case !w.asked.IsZero():
		if equality.Semantic.DeepEqual(failure, w.before.LastError) {
			return nil
		}
	case failure.LastUpdateTime != nil && failure.LastUpdateTime.Time.Before(requestTime(worker).Truncate(time.Second)):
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
		if workers.Request(live) == "" && lifecycle.Glance(live).HasReplayed() {
			live.Status.State = nil
		}
		return nil
	})
}
