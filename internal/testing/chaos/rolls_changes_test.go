package chaos

import (
	"fmt"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/gardenlet"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/wait"
	"github.com/workerkit/workerkit/internal/workers"
)

// allChanges has the likelier ones more than once.
func (r *rollRun) allChanges() []func() {
	return []func(){
		r.newImage, r.newImage, r.newImage, r.togglePause, r.togglePause, r.autoscale, r.autoscale, r.toggleStall, r.toggleStall,
		r.reorderZones, r.addOrRemoveZone, r.renamePool, r.move, r.move, r.hibernateAndWake,
	}
}

func (r *rollRun) newImage() {
	r.changes++
	version := fmt.Sprintf("3.0.%d", r.changes)
	r.note("== image %s", version)
	versions := &r.shoot.Cluster.CloudProfile.Spec.MachineImages[0].Versions
	*versions = append(*versions, gardencorev1beta1.MachineImageVersion{ExpirableVersion: gardencorev1beta1.ExpirableVersion{Version: version}})
	r.shoot.SetImage(version)
	r.judge.mayReplace = true
	r.site.Request()
}

// control sets an annotation for all pools or for none, on the Worker or on the Shoot.
func (r *rollRun) control(key string, on bool) {
	value := map[bool]string{true: "*"}[on]
	r.site.Request()
	onWorker := r.IntN(2) == 0
	r.note("== %s=%q, on the Worker: %t", key, value, onWorker)
	if !onWorker {
		metav1.SetMetaDataAnnotation(&r.shoot.Cluster.Shoot.ObjectMeta, key, value)
		r.site.Supply()
	}
	require.NoError(r.t, workers.Update(r.ctx, r.site.Client, r.site.Worker(), func(worker *extensionsv1alpha1.Worker) error {
		delete(worker.Annotations, key)
		if onWorker {
			worker.Annotations[key] = value
		}
		return nil
	}))
}

func (r *rollRun) togglePause() { r.setPause(!r.paused) }

// setPause has the judge watch a pause from the moment at which it is applied.
func (r *rollRun) setPause(paused bool) {
	r.paused, r.judge.pause = paused, nil
	r.control(actuator.PauseRollsAnnotation, paused)
	if paused {
		r.judge.interrupted = true
		_ = r.serve(-1) // A wait may fail, after the pause is written.
		r.settleMCM()
		r.judge.watchPause()
	}
}

// autoscale stays within the bounds that the Worker's status gives, as the autoscaler does.
func (r *rollRun) autoscale() {
	published, live := r.site.Worker().Status.MachineDeployments, r.site.Objects().Deployments
	if len(published) == 0 {
		return
	}
	bounds := published[r.IntN(len(published))]
	for _, d := range live {
		if d.Name == bounds.Name && !isRemoved(d) {
			replicas := bounds.Minimum + r.Int32N(bounds.Maximum-bounds.Minimum+1)
			r.judge.mayReplace = r.judge.mayReplace || replicas < d.Spec.Replicas
			r.site.Autoscale(d.Name[len("shoot--rolls-"):], replicas)
			r.noteState("== autoscaler")
		}
	}
}

func (r *rollRun) toggleStall() {
	if len(r.heals) > 0 {
		r.note("== the cloud works again")
		r.heal()
		return
	}
	fault := []actuatortest.Fault{{StallBoot: true}, {StallDrain: true}}[r.IntN(2)]
	r.note("== %+v", fault)
	r.heals = append(r.heals, r.shoot.Cloud.Inject(fault))
}

func (r *rollRun) reorderZones() {
	zones := r.pool().Zones
	r.Shuffle(len(zones), func(i, j int) { zones[i], zones[j] = zones[j], zones[i] })
	r.note("== zones %v", zones)
	r.site.Request()
}

func (r *rollRun) addOrRemoveZone() {
	zone, zones := string(rune('a'+r.IntN(4))), &r.pool().Zones
	if i := slices.Index(*zones, zone); i < 0 {
		*zones = slices.Insert(*zones, r.IntN(len(*zones)+1), zone)
	} else if len(*zones) > 1 {
		*zones = slices.Delete(*zones, i, i+1)
	}
	r.note("== zones %v", *zones)
	r.site.Request()
}

func (r *rollRun) renamePool() {
	r.changes++
	r.pool().Name = fmt.Sprintf("p%d", r.changes)
	r.note("== pool %s", r.pool().Name)
	r.site.Request()
}

func (r *rollRun) hibernateAndWake() {
	r.note("== hibernate")
	r.judge.mayReplace = true
	r.heal()
	r.shoot.SetHibernation(true)
	r.site.Request()
	require.NoError(r.t, r.retry(), "a pause does not hold a hibernation back")
	require.Empty(r.t, r.shoot.Cloud.VMs())
	r.shoot.SetHibernation(false)
	r.site.Request()
	if r.gardenlet {
		r.site.StartMCM()
	}
	_ = r.serve(-1) // It may be paused, or wait for machines.
}

// move creates the Worker anew in another seed, as gardenlet does.
func (r *rollRun) move() {
	r.note("== move")
	r.judge.interrupted = true
	if r.gardenlet {
		ctx := wait.WithObserver(r.ctx, whileWaiting(func() { r.stepMCM(10) }))
		require.NoError(r.t, gardenlet.DeleteMCM(ctx, r.site.Client, r.site.Namespace, time.Minute))
	}
	require.NoError(r.t, r.site.Component().Migrate(r.ctx))
	require.NoError(r.t, r.retry())
	saved := scenario.ShootState(workers.State(r.site.Worker()))
	if r.gardenlet {
		saved = scenario.ModelGardenlet{}.Save(r.t, r.site)
	}
	r.enterNewSeed()
	require.NoError(r.t, r.site.Component().Restore(r.ctx, saved))
	_ = r.serve(1 + r.IntN(60)) // It crashes, as a rule.
	err := r.serve(-1)
	require.Equal(r.t, mcm.Running, r.site.MCM(), "Restore has returned %v", err)
}
