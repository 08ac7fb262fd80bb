package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"unicode"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/workerkit/workerkit/state"
)

func show(out io.Writer, f found) {
	summarize(out, f)
	if len(f.snapshot.MachineDeployments) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nDEPLOYMENT\tREPLICAS\tSETS\tMACHINES")
	for _, name := range slices.Sorted(maps.Keys(f.snapshot.MachineDeployments)) {
		d := f.snapshot.MachineDeployments[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", name, d.Replicas, len(d.MachineSets), len(d.Machines))
	}
	fmt.Fprintln(table, "\nMACHINE\tPROVIDER ID\tNODE\tCLASS")
	for _, m := range f.snapshot.Machines() {
		name := m.Name
		if m.Annotations[state.DeletingAnnotation] != "" {
			name += " (being deleted)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, cmp.Or(m.Spec.ProviderID, "-"), cmp.Or(m.Labels[machinev1alpha1.NodeLabelKey], "-"), cmp.Or(m.Spec.Class.Name, "-"))
	}
	_ = table.Flush() // There is nowhere left to report that.
}

func summarize(out io.Writer, f found) {
	fmt.Fprintf(out, "%s\n  format:   %s\n", f.origin, f.format)
	if f.format == state.FormatMissing {
		fmt.Fprintln(out, "  There is no state here. That does not mean that there are no machines.")
		return
	}
	fmt.Fprintf(out, "  sealed:   %t\n  machines: %d\n", f.snapshot.Sealed, len(f.snapshot.Machines()))
	fmt.Fprintf(out, "  size:     %d of %d bytes (%.1f%%)\n", f.size, state.MaxSize, 100*float64(f.size)/state.MaxSize)
	if f.tooLarge != nil {
		fmt.Fprintln(out, "  It does not fit into a Worker in this format.")
	}
}

func compare(out io.Writer, before, after found) {
	summarize(out, before)
	summarize(out, after)
	fmt.Fprintln(out)
	differences := state.Diff(before.snapshot, after.snapshot)
	if len(differences) == 0 {
		fmt.Fprintln(out, "The two have the same deployments, sets and machines.")
	}
	for _, difference := range differences {
		fmt.Fprintln(out, difference)
	}
}

// printable keeps the control characters in a file from reaching the terminal.
type printable struct{ io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := p.Writer.Write(bytes.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text))
	return len(text), err
}
