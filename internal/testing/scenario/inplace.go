package scenario

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
)

// RunInPlace runs the lifecycle scenarios of pools that are updated in place.
func RunInPlace(t *testing.T, world NodeWorld) {
	runAll(t, world, map[string]func(*testing.T, NodeWorld){
		"update twice and delete": updateTwiceAndDelete,
		"update by hand":          updateByHand,
		"hibernate half updated":  hibernateHalfUpdated,
		"move after an update":    moveAfterUpdate,
		"grow half updated":       growHalfUpdated,
	})
}

func inPlacePool(strategy gardencorev1beta1.MachineUpdateStrategy) gardencorev1beta1.Worker {
	pool := Pool("cpu", 2, 2, "a")
	pool.UpdateStrategy, pool.MaxSurge, pool.MaxUnavailable = &strategy, new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	return pool
}

// wantedClass returns the class of the site's only deployment.
func (s *Site) wantedClass() string {
	return s.Objects().Deployments[0].Spec.Template.Spec.Class.Name
}

// requireUpdated judges the Machines after an update in place. Under the old MCM
// they go on naming the class that they were created from, which must then stay.
func (s *Site) requireUpdated(createdFrom string) {
	s.t.Helper()
	var deployment appsv1.Deployment
	require.NoError(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: mcm.Name}, &deployment))
	live, wanted := s.Objects(), s.wantedClass()
	require.NotEqual(s.t, wanted, createdFrom)
	named := wanted
	if deployment.Labels[VersionLabel] == OldMCM {
		named = createdFrom
	}
	sets := kube.ByName(live.Sets)
	require.Len(s.t, live.Machines, 2)
	for _, machine := range live.Machines {
		assert.Equal(s.t, wanted, sets[machines.Owner(machine, "MachineSet")].Spec.Template.Spec.Class.Name)
		assert.Equal(s.t, named, machine.Spec.Class.Name)
	}
	require.Contains(s.t, kube.Names(live.Classes), named)
	assert.Nil(s.t, kube.ByName(live.Classes)[named].DeletionTimestamp)
}

func updateTwiceAndDelete(t *testing.T, world NodeWorld) {
	site := NewShoot(t, world, inPlacePool(gardencorev1beta1.AutoInPlaceUpdate)).In(SeedA)
	site.Deploy()
	first, before := site.wantedClass(), site.Cloud.Ledger()

	heal := site.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	site.SetImage("2.0.0")
	update := site.Request()
	site.await("one machine to be selected, and the other to be a candidate", func() bool {
		candidates, selected := 0, 0
		for _, machine := range site.Objects().Machines {
			switch machines.InPlaceReason(machine) {
			case machinev1alpha1.CandidateForUpdate:
				candidates++
			case machinev1alpha1.SelectedForUpdate, machinev1alpha1.DrainSuccessful, machinev1alpha1.ReadyForUpdate:
				selected++
			}
		}
		return candidates == 1 && selected == 1
	})
	heal()
	require.NoError(t, update.Wait(t.Context()))
	site.requireUpdated(first)

	site.SetImage("1.0.0")
	site.Deploy()
	assert.Equal(t, int32(2), site.setSizes()[first])
	site.RequireUntouched(before)

	site.Destroy()
	assert.Empty(t, site.Cloud.VMs())
	requireVacated(site)
}

func updateByHand(t *testing.T, world NodeWorld) {
	site := NewShoot(t, world, inPlacePool(gardencorev1beta1.ManualInPlaceUpdate)).In(SeedA)
	site.Deploy()
	digest := func() string { return site.Worker().Status.InPlaceUpdates.WorkerPoolToHashMap["cpu"] }
	first, firstDigest, before := site.wantedClass(), digest(), site.Cloud.Ledger()

	site.SetImage("2.0.0")
	site.Deploy()
	next := site.wantedClass()
	for i, machine := range site.Objects().Machines {
		site.awaitSetSizes(map[string]int32{first: int32(2 - i), next: int32(i)})
		assert.Equal(t, firstDigest, digest(), "the pool is not reported as updated yet")
		world.SelectForUpdate(t, SeedA, client.ObjectKeyFromObject(machine))
	}
	site.await("the Worker to report the update", func() bool { return digest() != firstDigest })
	site.requireUpdated(first)
	site.RequireUntouched(before)
}

func hibernateHalfUpdated(t *testing.T, world NodeWorld) {
	site := NewShoot(t, world, inPlacePool(gardencorev1beta1.ManualInPlaceUpdate)).In(SeedA)
	site.Deploy()
	first := site.wantedClass()
	site.SetImage("2.0.0")
	site.Deploy()
	next := site.wantedClass()
	world.SelectForUpdate(t, SeedA, client.ObjectKeyFromObject(site.Objects().Machines[0]))
	site.awaitSetSizes(map[string]int32{first: 1, next: 1})

	site.SetHibernation(true)
	site.Deploy()
	assert.Empty(t, site.Cloud.VMs())

	site.SetHibernation(false)
	site.Deploy()
	for _, vm := range site.Cloud.VMs() {
		assert.Equal(t, next, vm.Class)
	}
	assert.Len(t, site.Cloud.VMs(), 2)
}

// growHalfUpdated raises the minimum of a pool whose update may make no node unavailable.
func growHalfUpdated(t *testing.T, world NodeWorld) {
	pool := inPlacePool(gardencorev1beta1.AutoInPlaceUpdate)
	pool.MaxSurge, pool.MaxUnavailable = pool.MaxUnavailable, pool.MaxSurge
	site := NewShoot(t, world, pool).In(SeedA)
	site.Deploy()
	first, before := site.wantedClass(), site.Cloud.Ledger()

	heal := site.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	site.SetImage("2.0.0")
	site.Request()
	site.await("the VM of the surge", func() bool { return len(site.Cloud.VMs()) == 3 })
	site.Pools[0].Minimum, site.Pools[0].Maximum = 4, 4
	update := site.Request()
	site.await("the new replicas", func() bool { return site.Objects().Deployments[0].Spec.Replicas == 4 })
	heal()
	require.NoError(t, update.Wait(t.Context()))

	site.await("the old set to be empty", func() bool { return site.setSizes()[first] == 0 && len(site.Cloud.VMs()) == 4 })
	since := site.Cloud.Ledger().Since(before)
	assert.Len(t, since.Created, 3)
	assert.Len(t, since.Deleted, 1, "the surge replaces one node")
}

func moveAfterUpdate(t *testing.T, world NodeWorld) {
	s := NewShoot(t, world, inPlacePool(gardencorev1beta1.AutoInPlaceUpdate))
	from, to := s.In(SeedA), s.In(SeedB)
	from.Deploy()
	ids, before := from.Machines(), s.Cloud.Ledger()
	s.SetImage("2.0.0")
	from.Deploy()

	_, err := component.Move(t.Context(), from.Key().Name, from.Location, to.Location)
	require.NoError(t, err)
	to.Settle()
	s.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())

	to.Destroy()
	assert.Empty(t, s.Cloud.VMs(), "the destination has a class for each Machine")
}
