package e2e

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestTakeOverAndBack(t *testing.T) {
	t.Parallel()
	for name, successor := range map[string]build{"our controller": ourBuild, "adapter": adaptedBuild} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			takeOverAndBack(t, successor)
		})
	}
}

func takeOverAndBack(t *testing.T, successor build) {
	shoot := scenario.NewShoot(t, realWorld,
		scenario.Pool("rolling", 1, 3, "a"),
		inPlacePool("auto", gardencorev1beta1.AutoInPlaceUpdate),
		inPlacePool("manual", gardencorev1beta1.ManualInPlaceUpdate),
	).UnderGardenlet()
	shoot.Type = "taken-over"
	site := shoot.In(scenario.SeedB)
	site.StartMCM()

	stop := serve(t, scenario.SeedB, site, gardenerBuild)
	reconcile(t, site, gardenletComponent(site))
	site.Autoscale("rolling-z1", 2)
	site.Settle()
	want, before := footprintOf(t, site), shoot.Cloud.Ledger()
	require.Len(t, want.Sets, 3)
	require.Len(t, want.Machines, 4)
	require.Len(t, want.InPlaceHashes, 2)

	for _, next := range []struct {
		step  string
		build build
	}{{"taking over", successor}, {"handing back", gardenerBuild}} {
		stop()
		// Gardenlet compares times in whole seconds, so its wait could take the
		// predecessor's answer for the successor's.
		unobserve := client.RawPatch(types.MergePatchType, []byte(`{"status":{"observedGeneration":0}}`))
		require.NoError(t, site.Client.Status().Patch(t.Context(), site.Worker(), unobserve))
		stop = serve(t, scenario.SeedB, site, next.build)
		reconcile(t, site, gardenletComponent(site))
		assert.Equal(t, want, footprintOf(t, site), "after %s", next.step)
		shoot.RequireUntouched(before)
	}
}

func inPlacePool(name string, strategy gardencorev1beta1.MachineUpdateStrategy) gardencorev1beta1.Worker {
	pool := scenario.Pool(name, 1, 1, "a")
	pool.UpdateStrategy, pool.MaxSurge, pool.MaxUnavailable = &strategy, new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	return pool
}

// footprint is what a change of actuator must leave as it is. Maps are by name.
type footprint struct {
	// Deployments holds whole specs. While they stay, MCM has no cause for a
	// MachineSet, however late it looks.
	Deployments   map[string]machinev1alpha1.MachineDeploymentSpec
	Sets, Classes map[string]types.UID
	Machines      map[string]string
	InPlaceHashes map[string]string
}

func footprintOf(t *testing.T, site *scenario.Site) footprint {
	t.Helper()
	inPlace, live := site.Worker().Status.InPlaceUpdates, site.Objects()
	require.NotNil(t, inPlace)
	f := footprint{
		Deployments: map[string]machinev1alpha1.MachineDeploymentSpec{}, Sets: map[string]types.UID{}, Classes: map[string]types.UID{},
		Machines: site.Machines(), InPlaceHashes: inPlace.WorkerPoolToHashMap,
	}
	for _, deployment := range live.Deployments {
		f.Deployments[deployment.Name] = deployment.Spec
	}
	for _, set := range live.Sets {
		f.Sets[set.Name] = set.UID
	}
	for _, class := range live.Classes {
		f.Classes[class.Name] = class.UID
	}
	return f
}
