package seedset_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/workerkit/workerkit/actuator/seedset"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

func TestRandomInterleavings(t *testing.T) {
	runs := 100
	if testing.Short() {
		runs = 15
	}
	for seed := range uint64(runs) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			interleave(newGarden(t, 2), rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func interleave(g *garden, random *rand.Rand) {
	used, guarded := sets.New[string](), sets.New[string]()
	// unfinished has the replicas that are on their way up or down.
	unfinished := func() []string {
		registered := sets.New(kube.Names(kube.Filter(g.managedSeeds(), func(ms *managedSeed) bool {
			return ms.DeletionTimestamp == nil && len(ms.Status.Conditions) > 0
		}))...)
		return kube.Filter(kube.Names(g.shoots()), func(name string) bool { return !registered.Has(name) })
	}
	judged := intercept.Client(g.Client, func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb == "create" && call.Kind == "Shoot" {
			require.False(g.t, used.Has(call.Name), "an ordinal is used again")
			used.Insert(call.Name)
		}
		require.False(g.t, call.Verb == "delete" && guarded.Has(call.Name), "%s is protected or occupied", call.Name)
		if err := do(); err != nil || !call.Writes() || random.IntN(8) > 0 {
			return err
		}
		return errors.New("the answer is lost")
	})
	for range 150 {
		shoots := g.shoots()
		var one *gardencorev1beta1.Shoot
		if len(shoots) > 0 {
			one = shoots[random.IntN(len(shoots))]
		}
		switch roll := random.IntN(100); {
		case roll < 8:
			g.resize(random.Int32N(5))
		case roll < 55 || one == nil:
			status, _, _ := seedset.New(judged, seedset.WithMaxRetries(100)).Reconcile(g.t.Context(), logr.Discard(), g.set)
			change(g, g.set, func(s *managedSeedSet) { s.Status = *status })
			require.LessOrEqual(g.t, len(unfinished()), 1, "more than one replica is in flight")
		case roll < 57 && !slices.Contains(unfinished(), one.Name):
			guarded.Insert(one.Name)
			if random.IntN(2) == 0 {
				g.protect(one.Name)
			} else {
				g.occupy(one.Name)
			}
		case roll < 70 && slices.Contains(unfinished(), one.Name):
			g.report(one.Name, []gardencorev1beta1.LastOperationState{"Failed", "Processing"}[random.IntN(2)])
		default:
			g.gardenlet()
		}
	}
	g.resize(int32(len(guarded)) + 1)
	g.gardenlet()
	g.settle()
	require.Equal(g.t, int32(len(guarded))+1, g.set.Status.ReadyReplicas)
	require.Subset(g.t, kube.Names(g.managedSeeds()), guarded.UnsortedList())
}
