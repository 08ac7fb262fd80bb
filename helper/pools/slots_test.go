package pools_test

import (
	"fmt"
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// layout describes each deployment as "<end of its name> <zone> <replicas>".
func (f *fixture) layout() (all []string) {
	f.T.Helper()
	live := f.Objects()
	for _, d := range live.Deployments {
		spec, err := helper.Decode[machine](&kube.ByName(live.Classes)[d.Spec.Template.Spec.Class.Name].ProviderSpec)
		require.NoError(f.T, err)
		all = append(all, fmt.Sprintf("%s %s %d", strings.TrimPrefix(d.Name, "shoot--test--demo-cpu-"), spec.Zone, d.Spec.Replicas))
	}
	return all
}

func (f *fixture) setZones(size int32, zones ...string) {
	f.EditPool(func(p *pool) { p.Minimum, p.Maximum, p.Zones = size, size, zones })
}

func TestZonesKeepTheirSlots(t *testing.T) {
	for name, c := range map[string]struct {
		naming           pools.Naming
		size             int32
		zones, want      string
		created, deleted int
	}{
		"reordered":                {size: 4, zones: "c a b", want: "z1 a 2, z2 b 1, z3 c 1"},
		"under AlwaysZoneIndex":    {size: 4, zones: "c a b", naming: pools.AlwaysZoneIndex, want: "z1 a 2, z2 b 1, z3 c 1"},
		"names carry the zones":    {size: 4, zones: "c a b", naming: pools.ZoneName, want: "a a 2, b b 1, c c 1"},
		"names end in the zones":   {size: 4, zones: "c a b", naming: pools.ZoneLast, want: "za a 2, zb b 1, zc c 1"},
		"the first is removed":     {size: 2, zones: "c b", want: "z2 b 1, z3 c 1", deleted: 2},
		"the middle is removed":    {size: 3, zones: "a c", want: "z1 a 2, z3 c 1", deleted: 1},
		"one is added in front":    {size: 5, zones: "d a b c", want: "z1 a 2, z2 b 1, z3 c 1, z4 d 1", created: 1},
		"one is replaced":          {size: 3, zones: "d b c", want: "z2 b 1, z3 c 1, z4 d 1", created: 1, deleted: 2},
		"all of them are replaced": {size: 1, zones: "d", want: "z4 d 1", created: 1, deleted: 4},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 4, 4, "a", "b", "c"), pools.WithNaming(c.naming))
			require.NoError(t, f.Reconcile())
			before := f.Cloud.Ledger()
			f.setZones(c.size, strings.Fields(c.zones)...)
			for range 2 {
				require.NoError(t, f.Reconcile())
				assert.Equal(t, c.want, strings.Join(f.layout(), ", "))
			}
			since := f.Cloud.Ledger().Since(before)
			assert.Len(t, since.Created, c.created)
			assert.Len(t, since.Deleted, c.deleted)
		})
	}
}

// withoutFirstZone has run in a, b and c, and now lists c and b.
func withoutFirstZone(t *testing.T, p pool) *fixture {
	p.Zones, p.Minimum, p.Maximum = []string{"a", "b", "c"}, 3, 3
	f := newFixture(t, p)
	require.NoError(t, f.Reconcile())
	f.setZones(3, "c", "b")
	require.NoError(t, f.Reconcile())
	require.Equal(t, []string{"z2 b 2", "z3 c 1"}, f.layout())
	return f
}

func TestANewZoneTakesAFreeSlot(t *testing.T) {
	f := withoutFirstZone(t, rig.Pool("cpu", 0, 0))
	f.setZones(3, "c", "b", "d")
	require.NoError(t, f.Reconcile())
	assert.Equal(t, []string{"z1 d 1", "z2 b 1", "z3 c 1"}, f.layout())
}

func TestSlotsSurviveANewHash(t *testing.T) {
	for _, strategy := range []gardencorev1beta1.MachineUpdateStrategy{gardencorev1beta1.AutoRollingUpdate, gardencorev1beta1.AutoInPlaceUpdate} {
		p := rig.Pool("cpu", 0, 0)
		p.UpdateStrategy = &strategy
		f := withoutFirstZone(t, p)
		class := f.generate()[0].ClassName
		f.EditPool(func(p *pool) { p.Zones, p.NodeAgentSecretName = []string{"b", "c"}, new("another") })
		require.NoError(t, f.Reconcile())
		assert.NotEqual(t, class, f.generate()[0].ClassName)
		assert.Equal(t, []string{"z2 b 2", "z3 c 1"}, f.layout(), strategy)
	}
}

func TestSlotsSurviveHibernationAndAMoveInIt(t *testing.T) {
	f := withoutFirstZone(t, rig.Pool("cpu", 0, 0))
	f.Hibernate(true, false)
	require.NoError(t, f.Reconcile())
	f.Hibernate(true, true)

	f.Rig = f.Moved()
	f.use()
	require.NoError(t, f.Restore())
	f.Hibernate(false, true)
	require.NoError(t, f.Reconcile())
	assert.Equal(t, []string{"z2 b 2", "z3 c 1"}, f.layout())
}

func TestSlotsAreReadFromTheClassesOfAnotherDelegate(t *testing.T) {
	for name, earlier := range map[string]func(*machinev1alpha1.MachineClass){
		"by its own name for the zone": func(c *machinev1alpha1.MachineClass) { c.NodeTemplate.Zone = "region-1-" + c.NodeTemplate.Zone },
		"by the providerSpec alone":    func(c *machinev1alpha1.MachineClass) { c.NodeTemplate = nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 3, 3, "a", "b"))
			require.NoError(t, f.Reconcile())
			for _, class := range f.Objects().Classes {
				rig.Edit(f.Rig, class, earlier)
			}
			untouched := f.Untouched()
			f.setZones(3, "b", "a")
			require.NoError(t, f.Reconcile())
			assert.Equal(t, []string{"z1 a 2", "z2 b 1"}, f.layout())
			untouched()
		})
	}
}

func TestAProvidersOwnNameForAZoneKeepsItsSlot(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 3, 3, "a", "b"))
	require.NoError(t, f.Reconcile())
	untouched := f.Untouched()
	f.each(func(z *zone) { z.NodeTemplate.Zone = "region-" + z.Name })
	require.NoError(t, f.Reconcile(), "the class has the plain name")
	f.setZones(3, "b", "a")
	require.NoError(t, f.Reconcile(), "the class has the provider's name")
	assert.Equal(t, []string{"z1 a 2", "z2 b 1"}, f.layout())
	untouched()
}

func TestAClassOfAnUnknownZoneIsNotTakenForANewZones(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	require.NoError(t, f.Reconcile())
	class, untouched := f.Objects().Classes[0], f.Untouched()
	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) {
		c.NodeTemplate.Zone, c.ProviderSpec = "elsewhere", runtime.RawExtension{Raw: []byte("{}")}
	})
	assert.ErrorContains(t, f.Reconcile(), `where it had "elsewhere", in which the machines of shoot--test--demo-cpu-z1 run`)

	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) { c.NodeTemplate.Zone = "a" })
	require.NoError(t, f.Reconcile(), "the remedy works")
	untouched()

	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) {
		c.NodeTemplate.Zone, c.ProviderSpec = "elsewhere", runtime.RawExtension{Raw: []byte("{}")}
	})
	f.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{"test"} })
	require.NoError(t, f.Client.Delete(t.Context(), f.Worker()))
	f.deploy()
	assert.Equal(t, class, f.Objects().Classes[0], "a deletion leaves the class in its zone")
	require.NoError(t, f.Delete())
	assert.Empty(t, f.Cloud.VMs())
}

func TestPlanShowsThatOnlyTheRemovedZoneGoes(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 3, 3, "a", "b", "c"))
	require.NoError(t, f.Reconcile())
	f.setZones(2, "c", "b")
	plan, err := actuator.New(f.Client, f.Factory).Plan(t.Context(), logr.Discard(), f.Worker(), f.Cluster)
	require.NoError(t, err)
	var gone []string
	for _, change := range plan.Changes {
		assert.NotEqual(t, actuator.ActionRoll, change.Action)
		gone = append(gone, change.Removed...)
	}
	assert.Equal(t, kube.Names(f.Objects().Machines[:1]), gone)
}

func TestAZoneCanHaveSizesOfItsOwn(t *testing.T) {
	type sizes struct{ minimum, maximum *int32 }
	for want, own := range map[string]map[string]sizes{
		"2-4 1-3 1-3": {},
		"2-5 2-5 0-0": {"c": {maximum: new(int32(0))}},
		"0-3 4-4 0-3": {"b": {minimum: new(int32(4))}},
		"5-8 0-1 0-1": {"a": {new(int32(5)), new(int32(8))}},

		`zone "a" has the minimum 3 and the maximum 2`:    {"a": {new(int32(3)), new(int32(2))}},
		`zone "a" has the minimum -1`:                     {"a": {minimum: new(int32(-1))}},
		"allow 11 machines, and the pool's maximum is 10": {"a": {maximum: new(int32(11))}},
		"ensure 3 machines, and the pool's minimum is 4":  {"a": {minimum: new(int32(1))}, "b": {minimum: new(int32(1))}, "c": {maximum: new(int32(1))}},
	} {
		f := newFixture(t, rig.Pool("cpu", 4, 10, "a", "b", "c"))
		f.each(func(z *zone) { z.Minimum, z.Maximum = own[z.Name].minimum, own[z.Name].maximum })
		all, err := f.delegate().GenerateMachineDeployments(t.Context())
		if err != nil {
			assert.ErrorContains(t, err, want)
			assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorConfigurationProblem}, delegate.Codes(err))
			continue
		}
		assert.Equal(t, want, strings.Join(column(all, func(d delegate.MachineDeployment) string { return fmt.Sprintf("%d-%d", d.Minimum, d.Maximum) }), " "))
	}
}
