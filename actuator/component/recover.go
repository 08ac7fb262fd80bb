package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// ErrRecoveryRefused means that the checks before a recovery have failed. The error
// lists every cause with its remedy, and nothing was changed.
var ErrRecoveryRefused = errors.New("recovery refused")

// Backup is what is left of a Worker whose seed has died. It needs Worker or Values.
type Backup struct {
	// Worker is the object as it was backed up, with or without its status.
	Worker *extensionsv1alpha1.Worker
	// Values, if set, give the spec in place of Worker's. Their namespace is not read.
	Values *Values
	// ShootState, if it has the Worker's machine state, gives that in place of Worker's.
	ShootState *gardencorev1beta1.ShootState
}

// RecoveryResult says what a recovery did. [CheckRecover] fills Snapshot and Resumed alone,
// because only the extension can ask the cloud.
type RecoveryResult struct {
	// Snapshot is the backup's, and empty if that has none.
	Snapshot *state.Snapshot
	// Resumed says that an earlier call had begun the recovery.
	Resumed bool
	// Kept names the saved Machines that run in the destination on the same VM.
	Kept []string
	// Adopted names the Machines of VMs that the snapshot lacks.
	Adopted []string
	// Unverified names those of them whose VM may be out of date. They are kept.
	Unverified []string
	// Retired names the other saved Machines: their VM was gone, or they belonged to a
	// deletion, a roll, a scale-down or a removed pool.
	Retired []string
}

// CheckRecover is the dry run of [Recover]: the same checks of the backup and the
// destination, and no write. It does not need [WithFencedSource].
func CheckRecover(ctx context.Context, backup Backup, to Location, opts ...Option) (*RecoveryResult, error) {
	r := newRecovery(backup, to, append(slices.Clone(opts), WithFencedSource()))
	return &r.result, r.preflight(ctx)
}

// Recover creates a Worker whose seed is lost in another seed, and has its extension
// adopt every VM that the cloud lists. The destination needs what it needs for a [Move].
//
// Nothing here can stop the dead seed's MCM, so the caller must pass [WithFencedSource].
// The provider must have a [delegate.VMLister], unless [WithCompleteBackup] is passed.
//
// After an error, run it again to resume. Until the machines have been restored, it takes
// a corrected backup too.
func Recover(ctx context.Context, backup Backup, to Location, opts ...Option) (*RecoveryResult, error) {
	r := newRecovery(backup, to, opts)
	if err := r.preflight(ctx); err != nil {
		return &r.result, err
	}
	if err := steps.Run(ctx, r.putWorker, r.putStatus, r.restore, r.report); err != nil {
		return &r.result, fmt.Errorf("recovering Worker %s: %w; run the recovery again to resume", r.key(), err)
	}
	return &r.result, nil
}

type recovery struct {
	side
	backup Backup
	// wanted is the Worker to create, with the part of its status that is to be kept.
	wanted *extensionsv1alpha1.Worker
	result RecoveryResult
}

func newRecovery(backup Backup, to Location, opts []Option) *recovery {
	var values Values
	if backup.Values != nil {
		values = *backup.Values
	}
	values.Namespace = to.Namespace
	if backup.Worker != nil {
		values.Name = cmp.Or(values.Name, backup.Worker.Name)
	}
	return &recovery{backup: backup, side: side{role: "destination", Worker: New(to.Client, values, opts...)}}
}

// whileOpen makes a decision only until the Worker's machines have been restored.
func whileOpen(decide workers.Decision) workers.Decision {
	return func(live *extensionsv1alpha1.Worker) error {
		if open, err := lifecycle.ResumeRecovery(live); !open {
			return err
		}
		return decide(live)
	}
}

func (r *recovery) putWorker(ctx context.Context) error {
	fill := func(worker *extensionsv1alpha1.Worker) error {
		worker.Labels, worker.Annotations = labels.Merge(worker.Labels, r.wanted.Labels), labels.Merge(worker.Annotations, r.wanted.Annotations)
		if r.trusted {
			delete(worker.Annotations, workers.RequireListAnnotation)
		} else if worker.ResourceVersion == "" {
			worker.Annotations[workers.RequireListAnnotation] = "true"
		}
		r.wanted.Spec.DeepCopyInto(&worker.Spec)
		lifecycle.MarkRecovery(worker)
		annotate(worker, v1beta1constants.GardenerOperationWaitForState)
		return nil
	}
	if r.end.Exists {
		return workers.Update(ctx, r.client, r.object(), whileOpen(fill))
	}
	r.progress("Creating the Worker from the backup")
	worker := r.object()
	if err := cmp.Or(fill(worker), r.client.Create(ctx, worker)); err != nil {
		return fmt.Errorf("creating %s: %w", kube.Describe(worker), err)
	}
	return nil
}

func (r *recovery) putStatus(ctx context.Context) error {
	status := r.wanted.Status
	if r.backup.ShootState != nil && !r.end.Active {
		if err := r.putResources(ctx, status.Resources, r.backup.ShootState.Spec.Resources); err != nil {
			return err
		}
	}
	return workers.UpdateStatus(ctx, r.client, r.object(), whileOpen(func(live *extensionsv1alpha1.Worker) error {
		live.Status.State, live.Status.Resources = status.State, status.Resources
		live.Status.ProviderStatus = cmp.Or(live.Status.ProviderStatus, status.ProviderStatus)
		return nil
	}))
}

func (r *recovery) restore(ctx context.Context) error {
	if r.end.Ready {
		return nil
	}
	r.progress(fmt.Sprintf("Restoring %s: compare with the cloud, start MCM, wait for the machines", prose.Count(len(r.result.Snapshot.Machines()), "saved machine")))
	if err := r.ask(ctx, r.object(), func(live *extensionsv1alpha1.Worker) error {
		_, err := lifecycle.ResumeRecovery(live)
		annotate(live, v1beta1constants.GardenerOperationRestore)
		return err
	}); err != nil {
		return err
	}
	_, err := r.await(ctx, goal{pending: func(worker *extensionsv1alpha1.Worker) string {
		// A paused roll keeps its Restore from ever succeeding, but the machines have arrived.
		if last := worker.Status.LastOperation; last != nil && rollout.ReportsPause(last.Description) {
			return ""
		}
		return r.unready(worker)
	}})
	return err
}

func (r *recovery) report(ctx context.Context) error {
	worker, err := workers.Get(ctx, r.client, r.key())
	if err != nil {
		return err
	}
	live, err := machines.Read(ctx, r.client, r.values.Namespace, machines.Machines)
	if err != nil {
		return err
	}
	r.result.sort(live)
	r.progress(fmt.Sprintf("Recovered: %s kept, %d adopted (%d unverified), %d retired",
		prose.Count(len(r.result.Kept), "machine"), len(r.result.Adopted), len(r.result.Unverified), len(r.result.Retired)))
	return r.clearState(ctx, worker)
}

func (result *RecoveryResult) sort(live *machines.Objects) {
	present := kube.ByName(live.Machines)
	for _, saved := range result.Snapshot.Machines() {
		if twin := present[saved.Name]; twin != nil && twin.DeletionTimestamp == nil && cmp.Or(saved.Spec.ProviderID, twin.Spec.ProviderID) == twin.Spec.ProviderID {
			result.Kept = append(result.Kept, saved.Name)
		} else {
			result.Retired = append(result.Retired, saved.Name)
		}
		delete(present, saved.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		switch present[name].Labels[machines.RecoveredLabel] {
		case machines.Unverified:
			result.Unverified = append(result.Unverified, name)
			fallthrough
		case machines.Adopted:
			result.Adopted = append(result.Adopted, name)
		}
	}
}
