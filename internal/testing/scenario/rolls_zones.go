package scenario

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
)

// giveUpZone returns the Machines of a zone such as "cpu-z1", which need not survive.
func (m *transfer) giveUpZone(zone string) []string {
	var names []string
	for _, vm := range m.healthy {
		if strings.Contains(vm.Machine, zone) {
			names = append(names, vm.Machine)
		}
	}
	m.giveUp(names)
	return names
}

// zonesBySlot maps the end of each deployment's name, such as "z1", to the zone of its class.
func (s *Site) zonesBySlot() map[string]string {
	live, bySlot := s.Objects(), map[string]string{}
	for _, d := range live.Deployments {
		bySlot[d.Name[len(d.Name)-2:]] = kube.ByName(live.Classes)[d.Spec.Template.Spec.Class.Name].NodeTemplate.Zone
	}
	return bySlot
}

func zonesKeepTheirSlots(m *transfer) {
	m.Pools[0] = Pool("cpu", 4, 4, "a", "b", "c")
	m.begin()
	before := m.Cloud.Ledger()
	m.Pools[0].Zones = []string{"c", "b", "a"}
	m.reconcile()
	m.RequireUntouched(before)

	leaving := m.giveUpZone("cpu-z1")
	m.Pools[0] = Pool("cpu", 2, 2, "c", "b")
	m.reconcile()
	require.Len(m.t, m.Cloud.Ledger().Deleted, len(leaving))
	m.requireExtremes(before, 4, 2)

	slots := map[string]string{"z2": "b", "z3": "c"}
	m.finish(m.move())
	require.Equal(m.t, slots, m.to.zonesBySlot())

	m.healthy = nil
	m.SetHibernation(true)
	m.to.Deploy()
	m.SetHibernation(false)
	if m.Gardenlet != nil {
		m.scaleUpMCM(m.to)
	}
	m.Pools[0] = Pool("cpu", 3, 3, "b", "c", "d")
	m.to.Deploy()
	slots["z1"] = "d"
	assert.Equal(m.t, slots, m.to.zonesBySlot())
}

// removedZoneIsDrained removes the first zone from the destination's spec only.
func removedZoneIsDrained(m *transfer) {
	m.Pools[0] = Pool("cpu", 2, 2, "a", "b")
	m.begin()
	leaving := m.giveUpZone("cpu-z1")
	heal := m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	saved := m.leave()

	m.Pools[0] = Pool("cpu", 1, 1, "b")
	arrival := m.restore(saved)
	m.requireDrained(leaving...)
	heal()
	m.finish(arrival)
	assert.Equal(m.t, map[string]string{"z2": "b"}, m.to.zonesBySlot())
}
