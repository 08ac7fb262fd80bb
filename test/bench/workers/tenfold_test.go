package workers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/internal/kube"
)

// BenchmarkTenfold has one controller serve 25, 250 and 2,500 Workers, which all wait at the same time.
func BenchmarkTenfold(b *testing.B) {
	const machines = 2
	s := startSeed(b)
	heading("Waiting Workers with %d machines each", machines)
	used, count := map[int]usage{}, 0
	for _, size := range []int{smallSeed, fullSeed, 10 * fullSeed} {
		s.fill(b, size-count, machines, ours)
		// On a small server, the first Workers' waits would time out before the last had begun.
		c := s.startWaiting(b, childConfig{Implementation: ours, Timeout: 20 * time.Minute}, size)
		time.Sleep(aftermath)
		require.Len(b, kube.Filter(s.workers(b, ours), processing), size)
		used[size], count = c.usage(b), size
		c.stop()
		fmt.Printf("  %4d Workers, all served: %5d goroutines, %4d MiB resident\n", size, used[size].Goroutines, used[size].Resident>>20)
	}
	atMost("growth of memory at ten times a full seed", float64(used[10*fullSeed].Resident)/float64(used[fullSeed].Resident), 10)
}
