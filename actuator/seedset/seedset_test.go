package seedset_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	testclock "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator/seedset"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestEveryStage(t *testing.T) {
	const name = "eu-0"
	shootIs := func(outcome gardencorev1beta1.LastOperationState) func(*garden) {
		return func(g *garden) { g.report(name, outcome) }
	}
	step, register := func(g *garden) { g.step() }, func(g *garden) { g.register(name) }
	remove := func(object client.Object) func(*garden) {
		return func(g *garden) { g.must(g.Delete(t.Context(), object)) }
	}
	deleteShoot, deleteManagedSeed := remove(&gardencorev1beta1.Shoot{ObjectMeta: named(name)}), remove(&managedSeed{ObjectMeta: named(name)})
	editShoot := func(edit func(*gardencorev1beta1.Shoot)) func(*garden) {
		return func(g *garden) { change(g, &gardencorev1beta1.Shoot{ObjectMeta: named(name)}, edit) }
	}
	editSeed := func(edit func(*gardencorev1beta1.Seed)) func(*garden) {
		return func(g *garden) { change(g, &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: name}}, edit) }
	}
	type path = []func(*garden)
	ready := path{shootIs("Succeeded"), step, register}
	for why, c := range map[string]struct {
		path
		normally, scalingIn string
	}{
		"reconcile failed": {path{shootIs("Failed")}, "RetryingShootReconciliation ShootReconciling", "DeletingShoot ShootDeleting"},
		"delete failed":    {path{shootIs("Error"), deleteShoot, shootIs("Failed")}, "RetryingShootDeletion ShootDeleting", "RetryingShootDeletion ShootDeleting"},
		"reconciling":      {path{shootIs("Error")}, "WaitingForShootReconciled ShootReconciling", "DeletingShoot ShootDeleting"},
		"an old success": {
			path{shootIs("Succeeded"), editShoot(func(s *gardencorev1beta1.Shoot) { s.Spec.Region = "new" })},
			"WaitingForShootReconciled ShootReconciling", "DeletingShoot ShootDeleting",
		},
		"deleting":              {path{shootIs("Failed"), deleteShoot}, "WaitingForShootDeleted ShootDeleting", "WaitingForShootDeleted ShootDeleting"},
		"reconciled":            {path{shootIs("Succeeded")}, "CreatingManagedSeed ManagedSeedPreparing", "DeletingShoot ShootDeleting"},
		"preparing":             {path{shootIs("Succeeded"), step}, "WaitingForManagedSeedRegistered ManagedSeedPreparing", "DeletingManagedSeed ManagedSeedDeleting"},
		"managed seed deleting": {append(ready, deleteManagedSeed), "WaitingForManagedSeedDeleted ManagedSeedDeleting", "WaitingForManagedSeedDeleted ManagedSeedDeleting"},
		"no backup buckets": {
			append(ready, editSeed(func(s *gardencorev1beta1.Seed) {
				s.Status.Conditions = append(s.Status.Conditions, gardencorev1beta1.Condition{Type: gardencorev1beta1.SeedBackupBucketsReady, Status: "False"})
			})),
			"WaitingForSeedReady SeedNotReady", "DeletingManagedSeed ManagedSeedDeleting",
		},
		"no health label": {
			append(ready, editShoot(func(s *gardencorev1beta1.Shoot) { s.Labels = nil })),
			"WaitingForShootHealthy ShootNotHealthy", "DeletingManagedSeed ManagedSeedDeleting",
		},
		"ready": {ready, " ", "DeletingManagedSeed ManagedSeedDeleting"},
	} {
		for replicas, want := range []string{c.scalingIn, c.normally} {
			g := newGarden(t, 1)
			require.Equal(t, "CreatingShoot", g.step())
			for _, next := range c.path {
				next(g)
			}
			g.resize(int32(replicas))
			event := g.step()
			assert.Equal(t, want, event+" "+string(ptr.Deref(g.set.Status.PendingReplica, seedmanagementv1alpha1.PendingReplica{}).Reason), "%s, %d wanted", why, replicas)
		}
	}
}

func TestScaleInPicksTheReplicaOfLeastWorth(t *testing.T) {
	g := newGarden(t, 6)
	g.settle()
	label := func(name, value string) {
		change(g, &gardencorev1beta1.Shoot{ObjectMeta: named(name)}, func(s *gardencorev1beta1.Shoot) { s.Labels[v1beta1constants.ShootStatus] = value })
	}
	label("eu-2", "progressing")
	label("eu-3", "unhealthy")
	g.must(g.Delete(t.Context(), &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: "eu-4"}}))
	change(g, &managedSeed{ObjectMeta: named("eu-5")}, func(ms *managedSeed) { ms.Status.Conditions = nil })
	g.occupy("eu-0")
	g.resize(0)
	for _, name := range []string{"eu-5", "eu-4", "eu-3", "eu-2", "eu-1"} {
		require.Equal(t, "DeletingManagedSeed", g.step())
		require.Equal(t, name, g.set.Status.PendingReplica.Name)
		g.register(name)
		require.Equal(t, "DeletingShoot", g.step())
		g.report(name, "Succeeded")
	}
	event, err := g.pass()
	assert.ErrorIs(t, err, seedset.ErrNotDeletable)
	assert.Equal(t, "ReconcileError", event)
}

func TestRetriesStopAtTheLimitAndStayStopped(t *testing.T) {
	for want, enter := range map[string]func(*garden){
		"RetryingShootReconciliation": func(*garden) {},
		"RetryingShootDeletion":       func(g *garden) { g.report("eu-0", "Error"); g.resize(0); g.step() },
	} {
		now := testclock.NewFakePassiveClock(time.Unix(0, 0))
		g := newGarden(t, 1, seedset.WithMaxRetries(2), seedset.WithClock(now))
		g.step()
		enter(g)
		seen := map[string]int{}
		for range 6 {
			g.report("eu-0", "Failed")
			seen[g.step()]++
			seen[g.step()]++ // before gardenlet has seen the request
			g.report("eu-0", "Processing")
			seen[g.step()]++
		}
		assert.Equal(t, 2, seen[want])
		assert.Equal(t, 8, seen["Not"+want])

		now.SetTime(time.Unix(60, 0))
		g.step()
		assert.Zero(t, g.set.Status.PendingReplica.Since.Unix(), "since moves only with the rest of the entry")
	}
}

func TestAProtectedPendingReplicaSurvives(t *testing.T) {
	g := newGarden(t, 1)
	g.settle()
	g.resize(2)
	g.step()
	g.report("eu-1", "Succeeded")
	g.protect("eu-1")
	g.resize(1)
	g.settle()
	assert.Equal(t, []string{"eu-1"}, kube.Names(g.shoots()))
}

func TestAForeignShootIsNeverCountedOrDeleted(t *testing.T) {
	g := newGarden(t, 1)
	foreign := &gardencorev1beta1.Shoot{ObjectMeta: named("eu-0")}
	foreign.Labels = g.set.Spec.Selector.MatchLabels
	g.must(g.Create(t.Context(), foreign))
	g.settle()
	assert.Equal(t, []string{"eu-1"}, kube.Names(g.managedSeeds()))
	assert.Equal(t, int32(1), g.set.Status.Replicas)
	g.resize(0)
	g.settle()
	assert.Equal(t, []string{"eu-0"}, kube.Names(g.shoots()))
}

func TestEachReplicaGetsItsOwnDomains(t *testing.T) {
	g := newGarden(t, 2)
	g.settle()
	for i, ms := range g.managedSeeds() {
		config := string(ms.Spec.Gardenlet.Config.Raw)
		assert.Contains(t, config, fmt.Sprintf(`"ingress":{"domain":"ingress.eu-%d.example.com"}`, i))
		assert.Contains(t, config, `"later":9007199254740993`, "an unknown field keeps its digits")
		assert.Equal(t, fmt.Sprintf("eu-%d.example.com", i), *g.shoots()[i].Spec.DNS.Domain)
		assert.Equal(t, ms.Name, ms.Spec.Shoot.Name)
		assert.True(t, metav1.IsControlledBy(ms, g.set) && metav1.IsControlledBy(g.shoots()[i], g.set))
	}
	assert.Len(t, g.managedSeeds(), 2)
	assert.Equal(t, newSet(2).Spec, g.set.Spec)
}

func TestAnErrorsTextIsNoFormat(t *testing.T) {
	g := newGarden(t, 1)
	failing := intercept.Client(g.Client, func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Writes() {
			return errors.New("100% of quota")
		}
		return do()
	})
	status, _, err := seedset.New(failing, g.opts...).Reconcile(t.Context(), logr.Discard(), g.set)
	require.Error(t, err)
	assert.Zero(t, status.Replicas)
	assert.Equal(t, "Warning ReconcileError replica garden/eu-0: creating its Shoot: 100% of quota", <-g.recorder.Events)
}

func TestAStaleCacheOrALostStatusCreatesNothingTwice(t *testing.T) {
	g := newGarden(t, 2)
	empty := fake.NewClientBuilder().WithScheme(g.Scheme()).Build()
	g.opts = append(g.opts, seedset.WithCache(empty))
	require.Equal(t, "CreatingShoot", g.step())
	assert.Equal(t, "WaitingForShootReconciled", g.step())
	g.set.Status = seedmanagementv1alpha1.ManagedSeedSetStatus{}
	assert.Equal(t, "WaitingForShootReconciled", g.step())
	g.settle()
	assert.Len(t, g.shoots(), 2)
}

func TestAStaleCacheDeletesNoSeedThatIsOccupiedByNow(t *testing.T) {
	g := newGarden(t, 1)
	g.settle()
	before := fake.NewClientBuilder().WithScheme(g.Scheme()).WithObjects(g.shoots()[0], g.managedSeeds()[0]).Build()
	g.opts = append(g.opts, seedset.WithCache(before))
	g.occupy("eu-0")
	g.resize(0)
	_, err := g.pass()
	assert.ErrorIs(t, err, seedset.ErrNotDeletable)
}

func TestFieldSelectorsFindAShootThatIsMigratingAway(t *testing.T) {
	g := newGarden(t, 1)
	g.settle()
	g.resize(0)
	guest := g.occupy("elsewhere")
	guest.Status.SeedName = new("eu-0")
	index := func(seed func(*gardencorev1beta1.Shoot) *string) client.IndexerFunc {
		return func(o client.Object) []string { return []string{ptr.Deref(seed(o.(*gardencorev1beta1.Shoot)), "")} }
	}
	// As on Gardener's API server, the selectors work, so no whole list makes up for them.
	indexed := fake.NewClientBuilder().WithScheme(g.Scheme()).WithObjects(g.shoots()[0], g.managedSeeds()[0], guest).
		WithIndex(guest, "spec.seedName", index(func(s *gardencorev1beta1.Shoot) *string { return s.Spec.SeedName })).
		WithIndex(guest, "status.seedName", index(func(s *gardencorev1beta1.Shoot) *string { return s.Status.SeedName })).Build()
	_, _, err := seedset.New(indexed).Reconcile(t.Context(), logr.Discard(), g.set)
	assert.ErrorIs(t, err, seedset.ErrNotDeletable)
}

func TestAnInvalidSetCreatesAndDeletesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*managedSeedSet){
		"correct spec.selector": func(s *managedSeedSet) {
			s.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}
		},
		"give spec.selector a label": func(s *managedSeedSet) { s.Spec.Selector = metav1.LabelSelector{} },
		"labels that match":          func(s *managedSeedSet) { s.Spec.Template.Labels = nil },
		"gardenlet.config":           func(s *managedSeedSet) { s.Spec.Template.Spec.Gardenlet.Config.Raw = []byte(`{"seedConfig":7}`) },
	} {
		for _, replicas := range []int32{0, 2} {
			g := newGarden(t, 1)
			g.settle()
			g.resize(replicas)
			change(g, g.set, spoil)
			event, err := g.pass()
			assert.ErrorIs(t, err, seedset.ErrInvalid)
			assert.ErrorContains(t, err, want)
			assert.Equal(t, "ReconcileError", event)
			assert.Len(t, g.shoots(), 1)
			assert.Nil(t, g.managedSeeds()[0].DeletionTimestamp)
		}
	}
}

func TestAWholeLifeUnderTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGarden(t, 0)
		mgr, err := g.cluster.NewManager()
		g.must(cmp.Or(err, seedset.Add(gated{mgr, g}, g.opts...)))
		scenario.Start(t, mgr)
		time.Sleep(time.Second)
		// No time passes from here on, so only watches move the set on.
		live := func() {
			for range 30 {
				synctest.Wait()
				for _, s := range g.shoots() {
					if last := s.Status.LastOperation; last == nil || s.DeletionTimestamp != nil && last.Type != "Delete" {
						g.report(s.Name, "Failed")
					} else if last.State != "Failed" || s.Annotations[v1beta1constants.GardenerOperation] == "retry" {
						g.report(s.Name, "Succeeded")
					}
					synctest.Wait()
				}
				for _, ms := range g.managedSeeds() {
					g.register(ms.Name)
					synctest.Wait()
				}
			}
			g.must(client.IgnoreNotFound(g.Get(t.Context(), client.ObjectKeyFromObject(g.set), g.set)))
		}
		g.resize(3)
		live()
		assert.Equal(t, seedmanagementv1alpha1.ManagedSeedSetStatus{ObservedGeneration: 2, Replicas: 3, ReadyReplicas: 3, NextReplicaNumber: 3}, g.set.Status)
		assert.Equal(t, []string{"gardener"}, g.set.Finalizers)
		version := g.set.ResourceVersion
		live()
		assert.Equal(t, version, g.set.ResourceVersion, "an unchanged status is not written")

		guest := g.occupy("eu-0")
		change(g, g.set, func(s *managedSeedSet) { s.Spec.Replicas = nil })
		live()
		assert.Equal(t, []string{"eu-0"}, kube.Names(g.shoots()))

		g.must(g.Delete(t.Context(), g.set))
		live()
		assert.Len(t, g.shoots(), 1)
		move := func(set func(*gardencorev1beta1.Shoot), update func(client.Object) error) {
			g.must(g.Get(t.Context(), client.ObjectKeyFromObject(guest), guest))
			set(guest)
			g.must(update(guest))
			live()
		}
		spec := func(o client.Object) error { return g.Update(t.Context(), o) }
		status := func(o client.Object) error { return g.Status().Update(t.Context(), o) }
		move(func(s *gardencorev1beta1.Shoot) { s.Status.SeedName = new("eu-0") }, status)
		move(func(s *gardencorev1beta1.Shoot) { s.Spec.SeedName = new("elsewhere") }, spec)
		assert.Len(t, g.shoots(), 1, "the guest has yet to leave")
		assert.Len(t, g.managedSeeds(), 1)
		move(func(s *gardencorev1beta1.Shoot) { s.Status.SeedName = new("elsewhere") }, status)
		assert.Empty(t, g.shoots())
		assert.True(t, apierrors.IsNotFound(g.Get(t.Context(), client.ObjectKeyFromObject(g.set), g.set)))
	})
}

func TestAnOrdinalOutOfRangeStartsAtMostOneReplica(t *testing.T) {
	for next, want := range map[int32][]string{-5: {"eu-0"}, math.MinInt32: {"eu-0"}, math.MaxInt32: {}} {
		g := newGarden(t, 3)
		g.set.Status.NextReplicaNumber = next
		for range 4 {
			_, err := g.pass()
			assert.Equal(t, len(want) == 0, errors.Is(err, seedset.ErrInvalid), "%v", err)
		}
		assert.Equal(t, want, kube.Names(g.shoots()))
	}
}
