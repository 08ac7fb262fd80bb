package workers

import (
	"fmt"
	"slices"
	"time"
)

// series holds the samples of one figure.
type series []float64

func (s *series) addMillis(d time.Duration) {
	*s = append(*s, d.Seconds()*1000)
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) mean() float64 {
	var sum float64
	for _, sample := range s {
		sum += sample
	}
	return sum / float64(len(s))
}

// heading and the functions below print, because a benchmark's log is cut
// after ten lines.
func heading(format string, args ...any) {
	fmt.Printf("\n"+format+"\n", args...)
}

func show(label, unit string, s series) {
	fmt.Printf("  %-44s median %8.2f %-4s (mean %.2f, %.2f to %.2f, n=%d)\n", label, s.median(), unit, s.mean(), slices.Min(s), slices.Max(s), len(s))
}

func atMost(label string, got, target float64) {
	verdict(label, got, "at most", target, got <= target)
}

func atLeast(label string, got, target float64) {
	verdict(label, got, "at least", target, got >= target)
}

func verdict(label string, got float64, bound string, target float64, met bool) {
	outcome := "MISSED"
	if met {
		outcome = "met"
	}
	fmt.Printf("  => %s: %.4g, target %s %.4g: %s\n", label, got, bound, target, outcome)
}
