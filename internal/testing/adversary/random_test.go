package adversary

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	// The live heap is tiny, so by default much of the time goes to collecting it.
	debug.SetGCPercent(1000)
	m.Run()
}

func TestRandom(t *testing.T) {
	runs := 200
	if testing.Short() {
		runs = 10
	}
	first, replay := setting(t, "CHAOS_SEED", 1), os.Getenv("CHAOS_SEED") != "" && setting(t, "CHAOS_RUNS", 1) == 1
	if replay {
		runs = 1
	}
	runs = setting(t, "CHAOS_RUNS", runs)
	acts, moves := map[string]int{}, 0
	deaths, recoveries, mistakes := map[string]int{}, map[string]int{}, map[string]int{}
	for number := first; number < first+runs; number++ {
		result := play(t, number)
		moves += result.moves
		deaths[result.owner] += result.deaths
		recoveries[result.owner] += result.recoveries
		mistakes[result.owner] += result.mistakes
		for _, act := range result.acts {
			acts[result.owner+act]++
		}
		if done := number - first + 1; done%500 == 0 && done < runs {
			t.Logf("%d runs so far", done)
		}
		if replay {
			t.Log("\n" + result.story())
		}
		if result.failure != "" {
			t.Errorf("seed %d (%s) %q: %s\nreplay it: CHAOS_SEED=%d go test -v -run TestRandom ./internal/testing/adversary",
				number, result.title, slices.Compact(slices.Sorted(slices.Values(result.acts))), result.failure, number)
		}
	}
	t.Logf("%d runs, with %d completed moves", runs, moves)
	assert.True(t, runs < 200 || moves > runs/2, "most moves are never completed")
	for _, owner := range owners {
		t.Logf("%s: %d dead seeds, %d completed recoveries, %d Workers applied by mistake", owner, deaths[owner], recoveries[owner], mistakes[owner])
		assert.True(t, runs < 200 || deaths[owner] > 0, "%s: no seed has died", owner)
		assert.True(t, runs < 200 || recoveries[owner] > deaths[owner]/4, "%s: most recoveries are never completed", owner)
		assert.True(t, runs < 200 || mistakes[owner] > 0, "%s: no Worker was applied by mistake", owner)
	}
	for _, a := range adversaries {
		extension, gardenlet := acts[owners[0]+a.name], acts[owners[1]+a.name]
		t.Logf("%-22s %6d times when the extension owns the state, %6d under a gardenlet", a.name, extension, gardenlet)
		assert.True(t, runs < 200 || extension > 0 && gardenlet > 0, "the adversary that %s never acted", a.name)
	}
}

// Few runs reach these cases.
func TestRareRuns(t *testing.T) {
	for name, number := range map[string]int{
		"two stale replicas replay a pool that has drained":             8204,
		"the stage is removed between the fence and the seal":           9019,
		"a Worker without its stage and its snapshot is restored":       3901,
		"the end of a move that survives is being deleted":              2038,
		"a snapshot was taken in the middle of a scale-down":            1954,
		"a second replay follows a scale-down":                          1944,
		"a restore with a lister is asked for before the state arrives": 6942,
		"a Migrate interrupts a replay that has adopted VMs":            1054,
		"MCM is started while only the deployments are left":            1393,
		"a stale replica leaves Machines without a deployment":          344,
		"a stale replica finishes a replay that a retry removes":        8289,
		"a backup has a VM over the maximum that is gone":               1681,
		"a stale replica reports a failure after the success":           6697,
		"a stale replica creates a smaller deployment before a replay":  9944,
		"a stale replica creates an adopted Machine that has drained":   7351,
		"a stale replica replays before gardenlet moves the Shoot back": 3147,
		"the Worker is deleted while gardenlet waits for its Restore":   8574,
		"a stale Delete of an earlier Worker meets a Migrate":           8502,
		"a backup has a VM that its pending scale-down has deleted":     6273,
	} {
		assert.Empty(t, play(t, number).failure, name)
	}
}

func TestRecoveryWithoutListerLosesVMs(t *testing.T) {
	for i, owner := range owners {
		lost := false
		for number := 1; number <= 40 && !lost; number++ {
			result := playUnder(t, number, conditions{underGardenlet: i == 1, seedsDie: true})
			lost = result.deaths > 0 && strings.Contains(result.failure, "swept")
		}
		assert.True(t, lost, "%s: no backup is out of date, or the judge does not notice", owner)
	}
}

func TestSeedReplaysItsRun(t *testing.T) {
	for number := 1; number <= 6; number++ {
		first, second := play(t, number), play(t, number)
		require.Equal(t, first.story(), second.story(), "seed %d", number)
	}
}

func setting(t *testing.T, name string, fallback int) int {
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(os.Getenv(name))
	require.True(t, err == nil && n > 0, "set %s to a positive number, not %q", name, os.Getenv(name))
	return n
}

var owners = [2]string{"extension", "gardenlet"}

// play makes the run of a seed. Every third is under a gardenlet. Three in seven have a
// lister, and in two of those a seed dies.
func play(t *testing.T, number int) *storm {
	seedsDie := number%7 == 1 || number%7 == 4
	return playUnder(t, number, conditions{underGardenlet: number%3 == 0, lists: seedsDie || number%7 == 5, seedsDie: seedsDie})
}

func playUnder(t *testing.T, number int, c conditions) (result *storm) {
	synctest.Test(t, func(t *testing.T) {
		result = &storm{world: newWorld(t, number, c), owner: owners[0]}
		if c.underGardenlet {
			result.owner = owners[1]
		}
		defer result.end()
		at := pick(result.world, situations...)
		result.title = fmt.Sprintf("%s, %s", result.owner, at.name)
		if c.lists {
			result.title += ", with a lister"
		}
		result.run(at)
	})
	return result
}
