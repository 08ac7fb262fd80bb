package scenario

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// FullSize is the number of VMs that the table in the docs is measured with.
const FullSize = fleet

// RunFaults moves a Shoot in each of the ways that can cost VMs, under each setup.
// vms is a multiple of 9. A scenario fails if workerkit loses one. When all have
// ended, the test logs a Markdown table of the losses.
func RunFaults(t *testing.T, world World, vms int32, setups ...Setup) {
	header := []string{fmt.Sprintf("Healthy VMs lost, of %d", vms), "Gardenlet normally prevents it"}
	for _, setup := range setups {
		header = append(header, setup.Name)
	}
	rows := [][]string{header}
	t.Cleanup(func() { t.Log("\n" + markdown(rows)) })

	for _, f := range faults {
		row := append([]string{f.name, "no"}, make([]string, len(setups))...)
		if f.prevented {
			row[1] = "yes"
		}
		rows = append(rows, row)
		for i, setup := range setups {
			cell := &row[2+i]
			*cell = "not run"
			t.Run(setup.Name+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				*cell = "the test failed"
				m := newTransfer(t, world, setup, Pool("cpu", vms, vms, zones...))
				defer func() { *cell = m.outcome() }()
				f.run(m)
			})
		}
	}
}

func (m *transfer) outcome() string {
	lost := strconv.Itoa(m.lost())
	switch {
	case m.t.Failed():
		return lost + ": the test failed"
	case m.remark != "":
		return lost + ": " + m.remark
	default:
		return lost
	}
}

func markdown(rows [][]string) string {
	var table strings.Builder
	for i, row := range rows {
		table.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			table.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return table.String()
}
