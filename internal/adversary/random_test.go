package adversary

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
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
	for number := first; number < first+runs; number++ {
		result := play(t, number)
		moves += result.moves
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
			t.Errorf("seed %d (%s) %q: %s\nreplay it: CHAOS_SEED=%d go test -v -run TestRandom ./internal/adversary",
				number, result.title, slices.Compact(slices.Sorted(slices.Values(result.acts))), result.failure, number)
		}
	}
	t.Logf("%d runs, with %d completed moves", runs, moves)
	assert.True(t, runs < 200 || moves > runs/2, "most moves are never completed")
	for _, a := range adversaries {
		extension, gardenlet := acts[owners[0]+a.name], acts[owners[1]+a.name]
		t.Logf("%-22s %6d times when the extension owns the state, %6d under a gardenlet", a.name, extension, gardenlet)
		assert.True(t, runs < 200 || extension > 0 && gardenlet > 0, "the adversary that %s never acted", a.name)
	}
}

// Few runs reach these cases.
func TestRareRuns(t *testing.T) {
	for name, number := range map[string]int{
		"two stale replicas replay a pool that has drained":       8204,
		"the stage is removed between the fence and the seal":     9019,
		"a Worker without its stage and its snapshot is restored": 3901,
	} {
		assert.Empty(t, play(t, number).failure, name)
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

// play makes the run of a seed. Every third is under a gardenlet.
func play(t *testing.T, number int) (result *storm) {
	synctest.Test(t, func(t *testing.T) {
		underGardenlet := number%3 == 0
		result = &storm{world: newWorld(t, number, underGardenlet), owner: owners[0]}
		if underGardenlet {
			result.owner = owners[1]
		}
		defer result.end()
		at := pick(result.world, situations...)
		result.title = fmt.Sprintf("%s, %s", result.owner, at.name)
		result.run(at)
	})
	return result
}
