package machines

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"
)

// A unit is what a sample measures.
type unit string

const (
	millis    unit = "ms"
	allocated unit = "MB allocated"
	kilobytes unit = "KB"
	creates   unit = "creates"
)

type series struct {
	name string
	unit unit
}

// report collects samples, and prints how their medians compare.
type report struct {
	b       *testing.B
	samples map[series][]float64
	table   *tabwriter.Writer
}

func newReport(b *testing.B) *report {
	r := &report{b: b, samples: map[series][]float64{}, table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	r.printf("\nwork\tunit\tmedian (range)\tagainst\tmedian (range)\tratio\ttarget\tsamples\n")
	b.Cleanup(func() { require.NoError(b, r.table.Flush()) })
	return r
}

func (r *report) add(name string, u unit, value float64) {
	r.samples[series{name, u}] = append(r.samples[series{name, u}], value)
}

func (r *report) addTime(name string, took time.Duration) {
	r.add(name, millis, took.Seconds()*1e3)
}

// measure samples the time that work takes, and what this process allocates meanwhile.
func (r *report) measure(name string, work func() error) {
	r.b.Helper()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	began := time.Now()
	err := work()
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	require.NoError(r.b, err, name)
	r.addTime(name, took)
	r.add(name, allocated, float64(after.TotalAlloc-before.TotalAlloc)/1e6)
}

// noTarget is the target of a row that only informs.
const noTarget = -1

// compare adds a row. target is the highest ratio of ours to peer that passes.
func (r *report) compare(ours, peer string, u unit, target float64) {
	a, b := r.samples[series{ours, u}], r.samples[series{peer, u}]
	require.NotEmpty(r.b, a, ours)
	require.NotEmpty(r.b, b, peer)
	ratio, verdict := median(a)/median(b), "none"
	if ratio <= target {
		verdict = fmt.Sprintf("%g: met", target)
	} else if target != noTarget {
		verdict = fmt.Sprintf("%g: MISSED", target)
	}
	r.printf("%s\t%s\t%s\t%s\t%s\t%.3f\t%s\t%d\n", ours, u, spread(a), peer, spread(b), ratio, verdict, len(a))
}

func (r *report) printf(format string, args ...any) {
	_, err := fmt.Fprintf(r.table, format, args...)
	require.NoError(r.b, err)
}

func spread(samples []float64) string {
	return fmt.Sprintf("%.1f (%.1f-%.1f)", median(samples), slices.Min(samples), slices.Max(samples))
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// inTurns runs the contenders, and lets another go first in each round.
func inTurns(round int, contenders ...func()) {
	for i := range contenders {
		contenders[(round+i)%len(contenders)]()
	}
}
