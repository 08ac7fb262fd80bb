package scenario

import (
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// RunRolls runs each control on a roll, with a move in between, under both owners of
// the machine state.
func RunRolls(t *testing.T, world World, g Gardenlet) {
	runUnderBothOwners(t, world, g, map[string]func(*transfer){
		"a pause before a roll lets scaling and healing go on": pauseBeforeRoll,
		"a pause in the middle of a roll survives a move":      pauseInRoll,
		"a pause in the middle of an update in place":          pauseInUpdateInPlace,
		"a paused Shoot hibernates, wakes and is deleted":      pausedShootHibernates,
		"zones take turns, and a bad image reaches one":        zonesTakeTurns,
		"drains count against the surge after a move":          drainsCountAfterMove,
		"zones take turns in an update in place":               zonesTakeTurnsInPlace,
		"a renamed pool is drained in steps":                   renamedPoolDrainsInSteps,
		"zones keep their slots":                               zonesKeepTheirSlots,
		"a release that changes the hash rolls no node":        releaseRollsNoNode,
	})
}

// pacedPool may have one VM too many, and none too few.
func pacedPool(minimum, maximum int32, zones ...string) gardencorev1beta1.Worker {
	pool := Pool("cpu", minimum, maximum, zones...)
	pool.MaxSurge, pool.MaxUnavailable = new(intstr.FromInt32(1)), new(intstr.FromInt32(0))
	return pool
}

// annotateShoot takes effect with the next request.
func (s *Shoot) annotateShoot(key, value string) {
	metav1.SetMetaDataAnnotation(&s.Cluster.Shoot.ObjectMeta, key, value)
}

func (m *transfer) annotateWorker(s *Site, key, value string) {
	m.t.Helper()
	m.patch(s, s.Worker(), `{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

func (m *transfer) removeFromWorker(s *Site, key string) {
	m.t.Helper()
	m.patch(s, s.Worker(), `{"metadata":{"annotations":{%q:null}}}`, key)
}

// awaitStatus waits until the last operation is in that state on the Worker's current spec,
// and its description has the text.
func (s *Site) awaitStatus(state gardencorev1beta1.LastOperationState, text string) {
	s.t.Helper()
	s.await("the state "+string(state)+" with the text "+text, func() bool {
		worker := s.Worker()
		last := worker.Status.LastOperation
		return last != nil && last.State == state && strings.Contains(last.Description, text) &&
			(state == gardencorev1beta1.LastOperationStateProcessing || worker.Status.ObservedGeneration == worker.Generation)
	})
}

// awaitSuccess waits for an operation that nobody has requested.
func (s *Site) awaitSuccess() {
	s.t.Helper()
	s.awaitStatus(gardencorev1beta1.LastOperationStateSucceeded, "")
	s.Settle()
}

// requireExtremes judges the most VMs that existed after before was read, and the fewest that served.
func (s *Shoot) requireExtremes(before actuatortest.Ledger, peak, trough int) {
	s.t.Helper()
	gotPeak, gotTrough := s.Cloud.Extremes(before)
	s.t.Logf("The peak was %d VMs, and the trough %d.", gotPeak, gotTrough)
	assert.Equal(s.t, peak, gotPeak, "the peak")
	assert.Equal(s.t, trough, gotTrough, "the trough")
}

// vmsByClass counts the VMs that were created from each class.
func (s *Shoot) vmsByClass() map[string]int {
	counts := map[string]int{}
	for _, vm := range s.Cloud.VMs() {
		counts[vm.Class]++
	}
	return counts
}

// stallDrains stalls that of each VM, and returns by Machine what lets it go on.
func (s *Shoot) stallDrains() map[string]func() {
	heal := map[string]func(){}
	for _, vm := range s.Cloud.VMs() {
		heal[vm.Machine] = s.Cloud.Inject(actuatortest.Fault{Match: vm.Machine, StallDrain: true})
	}
	return heal
}

// finishReplaced requires that the destination has replaced each healthy VM.
func (m *transfer) finishReplaced() {
	m.t.Helper()
	m.lost = func() int { return 0 } // The roll replaces them.
	m.to.awaitSuccess()
	require.Len(m.t, m.gone(), len(m.healthy))
	requireOneClassEach(m.to)
}
