package restore

import (
	"cmp"
	"context"
	"errors"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// AbandonAnnotation on a Worker lists the saved deployments that Restore may
// leave out although they have machines: names separated by commas, or "*".
// MCM then deletes their VMs, without a drain. It applies to one restore, which removes it.
const AbandonAnnotation = workers.AbandonAnnotation

// AbandonVMsAnnotation on a Worker lists the VMs that Restore may leave without a
// Machine because they fit no deployment: provider IDs or Machine names, separated by
// commas, or "*". MCM then deletes them, without a drain. A VM that fits is adopted
// all the same. The annotation applies to one restore, which removes it.
const AbandonVMsAnnotation = workers.AbandonVMsAnnotation

// Refusals, each made before MCM starts. Test for them with [errors.Is].
var (
	// ErrMissingState means that the Worker has no state, and that nothing shows
	// that it had no machines. A [delegate.VMLister] does.
	ErrMissingState = errors.New("machine state is missing")
	// ErrConflict means that an object in the seed has a saved object's name,
	// and cannot be taken for it.
	ErrConflict = errors.New("the seed has conflicting machine objects")
	// ErrUnwanted means that machines were saved for a deployment that the
	// delegate no longer generates, and that cannot be restored to be drained. See
	// [AbandonAnnotation]. It also means that a listed VM fits no deployment. See
	// [AbandonVMsAnnotation].
	ErrUnwanted = errors.New("saved machines have no deployment")
)

// Result says what a restore did. After an error it says how far it got.
type Result struct {
	// Resumed says that an earlier call had finished the replay.
	Resumed bool
	// Created and Existing list the saved objects that this call created, and
	// those that were there already. Created also has the classes that it
	// restored for the machines of an unfinished roll or a removed pool.
	Created, Existing []state.Object
	// Deleting names the Machines whose deletion MCM will finish.
	Deleting []string
	// LeftOut lists the saved Machines that were not restored, and the VMs that were given up.
	LeftOut []state.Omission

	// The rest needs a [delegate.VMLister].

	// Adopted names the Machines that were made for VMs that the snapshot lacks.
	Adopted []string
	// Unverified names those of them whose VM may be out of date. They are kept.
	Unverified []string
	// Gone names the saved Machines whose VM is not listed. MCM replaces those that
	// their deployment still needs, and deletes the others.
	Gone []string
}

// Option configures [Run].
type Option func(*restoration)

// WithTimeout bounds each wait. The default is five minutes.
func WithTimeout(timeout time.Duration) Option {
	return func(r *restoration) { r.timeout = cmp.Or(timeout, r.timeout) }
}

// WithGardenReader has the state read from the ShootState in the garden cluster
// if the Worker has none. Gardenlets before 1.134 leave it there.
func WithGardenReader(garden client.Reader) Option {
	return func(r *restoration) { r.garden = garden }
}

// WithOwner says who owns the machine state. Only a gardenlet's version can prove
// that missing state is empty. The default is [state.OwnerAuto].
func WithOwner(owner state.Owner) Option {
	return func(r *restoration) { r.owner = owner }
}

// WithStagedRolls is the actuator's option of that name. A roll that the restore
// starts or continues is then staged from the first moment.
func WithStagedRolls() Option {
	return func(r *restoration) { r.rolls.Staged = true }
}

// WithRollGuard is the actuator's option of that name. A deployment whose roll nobody
// has asked for is restored with its saved class.
func WithRollGuard() Option {
	return func(r *restoration) { r.rolls.Guard = true }
}

type restoration struct {
	rolls    rollout.Options
	owner    state.Owner
	client   client.Client
	garden   client.Reader
	timeout  time.Duration
	worker   *extensionsv1alpha1.Worker
	cluster  *delegate.Cluster
	delegate delegate.WorkerDelegate
	result   Result
	view     *lifecycle.View
}

// Run replays the Worker's state, and starts MCM unless the Shoot is hibernated.
// If the delegate is a [delegate.VMLister], its list corrects the state first.
// It does not wait for the machines: a Reconcile does that. c must be uncached.
// Run updates the given Worker's metadata and status as it writes them.
func Run(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster, d delegate.WorkerDelegate, opts ...Option) (*Result, error) {
	r := &restoration{client: c, timeout: wait.DefaultTimeout, worker: worker, cluster: cluster, delegate: d}
	for _, opt := range opts {
		opt(r)
	}
	return &r.result, r.run(ctx)
}

func (r *restoration) run(ctx context.Context) error {
	if r.worker == nil || r.delegate == nil {
		return errors.New("cannot restore: pass the Worker and its delegate")
	}
	verdict, err := r.observe(ctx)
	if err != nil {
		return err
	}
	// Invariant 5: MCM may have replaced machines since, which must stay gone.
	r.result.Resumed = verdict == lifecycle.Skip && !r.mayLackMachines()
	if !r.result.Resumed {
		replay := &replay{restoration: r, retry: r.view.Stage == lifecycle.ReplayingStage}
		if err := replay.run(ctx); err != nil {
			return errors.Join(err, replay.removeLateObjects(ctx))
		}
	}
	if err := r.view.MarkReplayed(ctx, r.client); err != nil {
		return err
	}
	purpose := mcm.ToRun
	if shoot.Hibernated(r.cluster) {
		purpose = mcm.ToStayStopped
	}
	return mcm.Resume(ctx, r.client, r.worker.Namespace, purpose, r.confirm)
}

func (r *restoration) observe(ctx context.Context) (_ lifecycle.Verdict, err error) {
	r.view, err = lifecycle.Observe(ctx, r.client, r.worker, lifecycle.Given{
		Cluster: r.cluster, Gardenlet: r.owner.Resolve(r.cluster) == state.OwnerGardenlet, Restoring: true,
		State: workers.State(r.worker), ShootState: r.garden != nil,
	})
	if err != nil {
		return "", err
	}
	return r.view.Permit(lifecycle.Restore)
}

// mayLackMachines reports whether a running Worker is to be compared with the cloud: its
// namespace is empty, or an operator says that its objects are out of date.
func (r *restoration) mayLackMachines() bool {
	_, lists := r.delegate.(delegate.VMLister)
	emptied := !r.view.Objects && len(r.worker.Spec.Pools) > 0
	return lists && !r.view.Deleting && (emptied || r.recovering())
}

func (r *restoration) confirm(ctx context.Context) error {
	return r.view.Confirm(ctx, lifecycle.Restore)
}
