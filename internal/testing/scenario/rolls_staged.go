package scenario

import (
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
)

func zonesTakeTurns(m *transfer) {
	m.Pools[0] = pacedPool(3, 3, zones...)
	m.annotateShoot(actuator.StagedRollsAnnotation, "cpu")
	m.begin()
	before := m.Cloud.Ledger()
	heal := m.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.awaitPhases(3, 1)

	arrival := m.move()
	m.to.awaitPhases(3, 1)
	m.to.awaitStatus(gardencorev1beta1.LastOperationStateProcessing, "it is the turn of "+m.to.Namespace+"-cpu-z1")
	require.Len(m.t, m.Cloud.Ledger().Since(before).Created, 1)
	heal()
	m.finishRoll(arrival)
	m.requireExtremes(before, 4, 3)
}

// drainsCountAfterMove leaves the zone one replica short, with two drains that the destination's sets do not count.
func drainsCountAfterMove(m *transfer) {
	m.Pools[0] = pacedPool(4, 4, "a")
	m.Pools[0].MaxUnavailable = new(intstr.FromInt32(1))
	m.annotateShoot(actuator.StagedRollsAnnotation, "cpu")
	m.begin()
	before, heal := m.Cloud.Ledger(), m.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	m.SetImage("2.0.0")
	m.requestReconcile()
	m.from.awaitTerminating(2)

	arrival := m.move()
	m.to.await("the missing replica", func() bool { return len(m.Cloud.VMs()) >= 6 })
	m.to.awaitStatus(gardencorev1beta1.LastOperationStateProcessing, "has 2 machines terminating")
	heal()
	m.finishRoll(arrival)
	peak, _ := m.Cloud.Extremes(before)
	require.Equal(m.t, 6, peak, "the replicas and the two drains")
}

func zonesTakeTurnsInPlace(m *transfer) {
	m.Pools[0] = inPlacePool(gardencorev1beta1.AutoInPlaceUpdate)
	m.Pools[0].Zones = zones[:2]
	m.annotateShoot(actuator.StagedRollsAnnotation, "*")
	m.begin()
	before, heal := m.Cloud.Ledger(), m.stallDrains()
	m.SetImage("2.0.0")
	m.requestReconcile()
	for _, zone := range []string{"-cpu-z1-", "-cpu-z2-"} {
		m.from.await("one machine to be selected, in "+zone, func() bool {
			updating := m.from.updating()
			require.LessOrEqual(m.t, len(updating), 1)
			return len(updating) == 1 && strings.Contains(updating[0].Name, zone)
		})
		heal[m.from.updating()[0].Name]()
	}
	m.from.awaitSuccess()
	m.RequireUntouched(before)
}

func renamedPoolDrainsInSteps(m *transfer) {
	m.Pools[0] = pacedPool(1, 6, "a")
	m.annotateShoot(actuator.StagedRollsAnnotation, "*")
	m.begin()
	m.from.Autoscale("cpu-z1", 6)
	m.from.Settle()
	m.healthy = m.Cloud.VMs()
	before, heal := m.Cloud.Ledger(), m.stallDrains()
	letOneGo := func(s *Site) {
		leaving := s.awaitTerminating(1)[0]
		heal[leaving]()
		s.await("its drain to end", func() bool { return !slices.Contains(s.terminating(), leaving) })
	}

	m.Pools[0].Name = "general"
	m.requestReconcile()
	letOneGo(m.from)
	letOneGo(m.from)
	m.from.awaitTerminating(1)
	require.Len(m.t, m.gone(), 2)
	arrival := m.move()
	for range 4 {
		letOneGo(m.to)
	}
	m.finishRoll(arrival)
	m.requireExtremes(before, 7, 1)
}
