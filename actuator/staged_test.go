package actuator_test

import (
	"errors"
	"testing"
	"testing/synctest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func pacedPool(size int32, surge, unavailable string, zones ...string) pool {
	p := rig.Pool("cpu", size, size, zones...)
	p.MaxSurge, p.MaxUnavailable = intstr.Parse(surge), intstr.Parse(unavailable)
	return p
}

func stage(r *rig.Rig) *rig.Rig {
	r.Options = append(r.Options, actuator.WithStagedRolls())
	return r
}

func draining(r *rig.Rig) (names []string) {
	for _, machine := range r.Objects().Machines {
		if machine.DeletionTimestamp != nil {
			names = append(names, machine.Name)
		}
	}
	return names
}

func TestAStagedRollKeepsThePoolsBounds(t *testing.T) {
	for name, c := range map[string]struct {
		pool         pool
		peak, trough int
	}{
		"surge":       {pacedPool(3, "1", "0", "a", "b", "c"), 4, 3},
		"drain first": {pacedPool(3, "0", "1", "a", "b", "c"), 3, 2},
		"percent":     {pacedPool(12, "25%", "0", "a", "b", "c"), 15, 12},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := stage(rig.Running(t, c.pool))
			old, before := r.Cloud.VMs(), r.Cloud.Ledger()
			r.NewImage()
			require.NoError(t, r.Reconcile())
			assert.ElementsMatch(t, old, r.Cloud.Ledger().Deleted)
			peak, trough := r.Cloud.Extremes(before)
			assert.Equal(t, [2]int{c.peak, c.trough}, [2]int{peak, trough})
		})
	}
}

func TestAnAnnotationOverridesTheProvidersDefaultToStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := stage(rig.Running(t, pacedPool(3, "1", "0", "a", "b", "c")))
		annotateShoot(r, actuator.StagedRollsAnnotation, "")
		r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		r.NewImage()
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
		assert.Len(t, r.Cloud.VMs(), 6)
	})
}

func TestAZoneThatFailsStopsTheLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := stage(rig.Running(t, pacedPool(3, "0", "1", "a", "b", "c")))
		heal := r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("no such image")})
		r.NewImage()
		const turn = "staged: it is the turn of shoot--test--demo-cpu-z1"
		assert.Equal(t, []string{"", turn, turn}, heldBack(r))
		for range 3 {
			require.ErrorContains(t, r.Reconcile(), "no such image")
		}
		others := r.Cloud.VMs()
		require.Len(t, others, 2)

		heal()
		r.EditPool(func(p *pool) { p.MachineImage.Version = "1.0.0" })
		require.NoError(t, r.Reconcile())
		assert.Subset(t, r.Cloud.VMs(), others, "going back replaces nothing in the other zones")
	})
}

func TestAStagedPoolThatIsRemovedDrainsWithinItsUnavailability(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := stage(rig.New(t, pacedPool(6, "1", "2", "a", "b")))
		require.NoError(t, r.Reconcile())
		heal := map[string]func(){}
		for name := range r.Machines() {
			heal[name] = r.Cloud.Inject(actuatortest.Fault{Match: name, StallDrain: true})
		}
		r.EditPool(func(p *pool) { p.Name, p.Minimum, p.MaxUnavailable = "new", 1, intstr.FromInt32(0) })
		boot := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
		require.Empty(t, draining(r), "the new pool does not serve yet")
		assert.Contains(t, heldBack(r), "staged: it has 3 machines left, and its pool drains 2 at a time")

		boot()
		for range 3 {
			require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
			step := draining(r)
			require.Len(t, step, 2)
			heal[step[0]]()
			require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
			require.Equal(t, step[1:], draining(r), "the next step waits for the last drain")
			heal[step[1]]()
		}
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []int32{1, 0}, r.Replicas())
	})
}

func TestAZoneGivesUpItsShareInStepsOnceTheNewZoneServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := stage(rig.Running(t, pacedPool(6, "1", "0", "a")))
		before, boot := r.Cloud.Ledger(), r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		drain := r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
		r.EditPool(func(p *pool) { p.Zones = []string{"a", "b"} })
		assert.Equal(t, []string{"staged: it has 3 machines to give up to other zones", ""}, heldBack(r))
		for range 2 {
			require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
			require.Empty(t, draining(r))
		}
		boot()
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
		require.Len(t, draining(r), 1)

		drain()
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []int32{3, 3}, r.Replicas())
		_, trough := r.Cloud.Extremes(before)
		assert.Equal(t, 6, trough)
	})
}

func TestAStagedPoolIsScaledDownAtOnce(t *testing.T) {
	r := stage(rig.Running(t, pacedPool(6, "1", "0", "a", "b")))
	r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	r.EditPool(func(p *pool) { p.Minimum, p.Maximum = 2, 2 })
	require.NoError(t, r.Reconcile())
	assert.Len(t, draining(r), 4)
}

func TestAZoneWithoutCapacityGivesUpItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := stage(rig.Running(t, pacedPool(3, "1", "0", "a")))
		r.Cloud.Inject(actuatortest.Fault{Match: "-z1-", CreateError: errors.New("no capacity")})
		r.EditPool(func(p *pool) { p.Minimum, p.Maximum = 6, 6 })
		require.ErrorContains(t, r.Reconcile(), "no capacity")
		r.EditPool(func(p *pool) { p.Zones = []string{"a", "b"} })
		require.NoError(t, r.Reconcile())
		assert.Equal(t, []int32{3, 3}, r.Replicas())
		assert.Empty(t, r.Cloud.Ledger().Deleted)
	})
}

func TestAZoneShrinksBeforeItRolls(t *testing.T) {
	for strategy, created := range map[gardencorev1beta1.MachineUpdateStrategy]int{gardencorev1beta1.AutoRollingUpdate: 6, gardencorev1beta1.AutoInPlaceUpdate: 4} {
		rig.Test(t, string(strategy), func(t *testing.T) {
			p := pacedPool(6, "1", "0", "a")
			p.UpdateStrategy = &strategy
			r := stage(rig.Running(t, p))
			before := r.Cloud.Ledger()
			r.NewImage()
			r.EditPool(func(p *pool) { p.Zones = []string{"a", "b"} })
			require.NoError(t, r.Reconcile())
			assert.Len(t, r.Cloud.Ledger().Since(before).Created, created)
		})
	}
}
