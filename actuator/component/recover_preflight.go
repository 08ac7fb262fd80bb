package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
	"github.com/workerkit/workerkit/state"
)

func (r *recovery) preflight(ctx context.Context) error {
	r.progress("Checking the backup and the destination")
	if r.client == nil || r.values.Namespace == "" || r.values.Name == "" {
		return fmt.Errorf("%w: pass a destination with a client and a namespace, and a backup whose Worker or Values have a name", ErrRecoveryRefused)
	}
	if err := r.identify(ctx); err != nil {
		return err
	}
	err := r.observe(ctx)
	if err != nil && !errors.Is(err, workers.ErrSecondWorker) && !errors.Is(err, lifecycle.ErrDamagedRecord) {
		return err
	}
	if err := cmp.Or(err, r.check(ctx)); err != nil {
		return fmt.Errorf("%w for Worker %s: %w", ErrRecoveryRefused, r.key(), err)
	}
	return nil
}

func (r *recovery) check(ctx context.Context) error {
	var causes []error
	if !r.fenced {
		causes = append(causes, errors.New("the dead seed's MCM could start again and delete the new VMs: revoke its credentials, and confirm that with WithFencedSource"))
	}
	if err := r.readBackup(); err != nil {
		return errors.Join(append(causes, err)...)
	}
	if r.end.Exists {
		open, err := lifecycle.ResumeRecovery(r.worker)
		r.result.Resumed = err == nil
		if !open {
			return errors.Join(append(causes, err)...)
		}
	}
	return errors.Join(append(causes, r.checkBackup(), r.checkCluster(), r.checkSupplies(ctx, r.wanted, true), r.checkVacant(ctx))...)
}

// readBackup works out the Worker to create.
func (r *recovery) readBackup() (err error) {
	from, wanted := cmp.Or(r.backup.Worker, &extensionsv1alpha1.Worker{}).DeepCopy(), r.object()
	wanted.Labels, wanted.Annotations, wanted.Spec = from.Labels, lifecycle.WithoutMarks(from.Annotations), from.Spec
	if wanted.Spec.SecretRef.Namespace == from.Namespace {
		wanted.Spec.SecretRef.Namespace = wanted.Namespace
	}
	if r.backup.Values != nil {
		if err := r.fillSpec(wanted); err != nil {
			return err
		}
	}
	saved, resources := workers.State(from), from.Status.Resources
	if newer := state.FromShootState(r.backup.ShootState, wanted.Name); !jsonx.Blank(newer) {
		saved = newer
	}
	if entry := workers.Entry(r.backup.ShootState, wanted.Name); entry != nil {
		resources = entry.Resources
	}
	if r.result.Snapshot, err = state.Decode(saved); err != nil {
		return fmt.Errorf("the backup's machine state cannot be used, so take another or leave it out: %w", err)
	}
	wanted.Status.State, wanted.Status.Resources, wanted.Status.ProviderStatus = rawState(saved), resources, from.Status.ProviderStatus
	r.wanted = wanted
	return state.CheckSize(wanted, saved)
}

func (r *recovery) checkBackup() error {
	var causes []error
	if r.wanted.Spec.Type == "" {
		causes = append(causes, errors.New("the backup's Worker has no spec.type: pass the whole object, or Values"))
	}
	if r.trusted && !workers.HasState(r.wanted) {
		causes = append(causes, fmt.Errorf("%w from the backup, so it is not complete: pass one with a state, or leave WithCompleteBackup out", restore.ErrMissingState))
	}
	if r.backup.Worker != nil {
		causes = append(causes, lifecycle.RequireRecoverable(r.backup.Worker, r.end.Seed))
	}
	return errors.Join(causes...)
}

// checkCluster finds what would have the destination refuse the Worker, or delete its VMs.
func (r *recovery) checkCluster() error {
	switch {
	case r.cluster == nil, workers.LostCluster(r.wanted, r.cluster):
		return fmt.Errorf("the destination has no Cluster %s with the Shoot: create it", r.values.Namespace)
	case r.namedAfterAnotherShoot():
		return fmt.Errorf("the backup's deployments are not named after %q: give the destination's Cluster the Shoot's status.technicalID", helper.TechnicalID(r.wanted, r.cluster))
	case r.areOfAnotherShoot(slices.Collect(maps.Keys(r.result.Snapshot.MachineDeployments))):
		return fmt.Errorf("the backup's machine state is not named after %q, so it is another Shoot's: give the ShootState of this one", helper.TechnicalID(r.wanted, r.cluster))
	case shoot.Failed(r.cluster):
		return errors.New("the Shoot in the destination's Cluster has failed, so the extension would skip its Worker: retry the Shoot")
	case shoot.WantsHibernation(r.cluster) && len(r.result.Snapshot.Machines()) > 0:
		return errors.New("the destination's Cluster asks for hibernation, which would delete the backup's machines: turn that off until the Worker is recovered")
	default:
		return nil
	}
}

// namedAfterAnotherShoot reports whether the backup shows another technical ID than the
// destination. A lister would then look for the wrong Shoot's VMs, and find none.
func (r *recovery) namedAfterAnotherShoot() bool {
	names := slices.Collect(maps.Keys(r.result.Snapshot.MachineDeployments))
	if r.backup.Worker != nil {
		for _, published := range r.backup.Worker.Status.MachineDeployments {
			names = append(names, published.Name)
		}
	}
	return r.areOfAnotherShoot(names)
}

func (r *recovery) areOfAnotherShoot(names []string) bool {
	own := helper.TechnicalID(r.wanted, r.cluster) + "-"
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(name, own) || !strings.HasPrefix(name, v1beta1constants.TechnicalIDPrefix)
	})
}
