package restore

import (
	"context"
	"fmt"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/shoot"
	"github.com/workerkit/workerkit/state"
)

// load returns the snapshot to replay.
func (r *restoration) load(ctx context.Context) (*state.Snapshot, error) {
	data := r.view.State()
	if jsonx.Blank(data) {
		var err error
		if data, err = r.lookElsewhere(ctx); err != nil {
			return nil, err
		}
	}
	snapshot, err := state.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kube.Describe(r.worker), err)
	}
	return snapshot, nil
}

// lookElsewhere holds invariant 6: no data and no error means that there is
// proof of an empty state, or that the cloud's list takes the state's place.
func (r *restoration) lookElsewhere(ctx context.Context) ([]byte, error) {
	provablyEmpty := shoot.Hibernated(r.cluster) || r.gardenletHadNoState()
	key := client.ObjectKeyFromObject(shoot.Of(r.cluster))
	why := "there is no ShootState to ask"
	if r.garden != nil && key.Name != "" {
		var shootState gardencorev1beta1.ShootState
		err := r.garden.Get(ctx, key, &shootState)
		if err == nil {
			return state.FromShootState(&shootState, r.worker.Name), nil
		}
		if !apierrors.IsNotFound(err) && !provablyEmpty {
			return nil, fmt.Errorf("%w from %s, and ShootState %s cannot be read: %w", ErrMissingState, kube.Describe(r.worker), key, err)
		}
		why = fmt.Sprintf("ShootState %s does not exist", key)
	}
	// In the middle of gardenlet's flow the state may still arrive, and would not fit rebuilt sets.
	mayArrive := r.owner != state.OwnerExtension && shoot.Unfinished(r.cluster, gardencorev1beta1.LastOperationTypeRestore) &&
		r.worker.Annotations[lifecycle.RecoveryAnnotation] == ""
	if _, lists := r.delegate.(delegate.VMLister); lists && !mayArrive || provablyEmpty {
		return nil, nil
	}
	return nil, fmt.Errorf(`%w from %s, and %s; put the source's state into status.state, or {"machineDeployments":{}} if it had no machines`,
		ErrMissingState, kube.Describe(r.worker), why)
}

// gardenletHadNoState is false for a Worker with pools in the middle of gardenlet's flow, where
// somebody else may have asked for restore before the state has arrived. It is also false for
// one that has lost its objects, because a Worker that gardenlet restores has published no deployments.
func (r *restoration) gardenletHadNoState() bool {
	lost := !r.view.Objects && len(r.worker.Status.MachineDeployments) > 0
	return r.owner != state.OwnerExtension && handsStateOver(shoot.GardenerVersion(r.cluster)) &&
		(len(r.worker.Spec.Pools) == 0 || !lost && !shoot.Unfinished(r.cluster, gardencorev1beta1.LastOperationTypeRestore))
}

// handsStateOver reports whether a gardenlet puts any state that is not empty
// into the Worker. A pre-release of 1.134 may not do so yet.
func handsStateOver(gardenerVersion string) bool {
	version, err := semver.NewVersion(gardenerVersion)
	return err == nil && !version.LessThan(semver.New(1, 134, 0, "", ""))
}
