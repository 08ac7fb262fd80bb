package actuator

import (
	"context"
	"errors"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/rollout"
)

// stuckAfter is how long MCM may ignore a deployment's new template.
const stuckAfter = 2 * time.Minute

// unobservedChanges remembers since when MCM could have seen each change of a
// deployment. No object records that, and a failed machine in another pool can end
// each Reconcile within seconds. After a restart the time begins anew.
type unobservedChanges struct {
	since *utilcache.Expiring
}

type deploymentVersion struct {
	uid        types.UID
	generation int64
}

// note returns when the deployment's generation was first noted.
func (u unobservedChanges) note(d *machinev1alpha1.MachineDeployment, now time.Time) time.Time {
	version := deploymentVersion{d.UID, d.Generation}
	if since, known := u.since.Get(version); known {
		return since.(time.Time)
	}
	u.since.Set(version, now, time.Hour)
	return now
}

// explain adds to the error of a wait what keeps MCM from working, and restarts an
// MCM that is stuck.
func (o *operation) explain(ctx context.Context, failure error) error {
	if failure == nil || ctx.Err() != nil || errors.Is(failure, lifecycle.ErrOvertaken) {
		return failure
	}
	if stopped := mcm.RequireRunning(ctx, o.client, o.worker.Namespace); stopped != nil {
		return errors.Join(failure, stopped)
	}
	live, err := o.readLive(ctx, machines.Tree|machines.Classes)
	if err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(failure, o.requireClasses(ctx, live), o.restartMCMIfStuck(ctx, live))
}

func (o *operation) restartMCMIfStuck(ctx context.Context, live *machines.Objects) error {
	now := o.clock.Now()
	longAgo := now.Add(-stuckAfter)
	stuck := kube.Filter(rollout.Ignored(live), func(d *machinev1alpha1.MachineDeployment) bool { return o.unobserved.note(d, now).Before(longAgo) })
	if len(stuck) == 0 {
		return nil
	}
	restarted, err := mcm.Restart(ctx, o.client, o.worker.Namespace, longAgo)
	if restarted && err == nil {
		o.announce(corev1.EventTypeWarning, "MCMRestarted", "Restarted machine-controller-manager, which has made no MachineSet for %s", prose.List(kube.Names(stuck)))
	}
	return err
}
