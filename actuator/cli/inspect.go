package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/state"
)

// Inspect returns the command that shows the machine state in a file, or how those of two
// files differ. It needs no cluster.
func Inspect() *cobra.Command {
	var (
		output format
		files  []string
	)
	cmd := newCommand(&cobra.Command{
		Use:     "inspect FILE [FILE2]",
		Short:   "Show the machine state in a file, or how two differ",
		Long:    "Show the machine state of a Worker, of a ShootState, or a bare state. Given two files, show how their\nstates differ. \"-\" is standard input.",
		Example: "  inspect before.yaml after.yaml\n  inspect -f - -o json < worker.yaml",
	}, 2, func(_ context.Context, cmd *cobra.Command, args []string) error {
		paths := slices.Concat(files, args)
		if len(paths) < 1 || len(paths) > 2 {
			return usagef("give one file, or two to compare")
		}
		var (
			result    inspectReport
			snapshots []*state.Snapshot
		)
		for _, path := range paths {
			file, err := loadState(path, cmd.InOrStdin())
			if err != nil {
				return err
			}
			result.States, snapshots = append(result.States, summarize(file)), append(snapshots, file.snapshot)
		}
		if len(snapshots) == 2 {
			for _, d := range state.Diff(snapshots[0], snapshots[1]) {
				result.Differences = append(result.Differences, difference{d.Kind, d.Name, d.Change, d.String()})
			}
		}
		return output.print(cmd, result)
	})
	output.addTo(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "`path` of a file, in place of an argument")
	return cmd
}

type inspectReport struct {
	States      []stateSummary `json:"states"`
	Differences []difference   `json:"differences,omitempty"`
}

type difference struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Change string `json:"change"`
	line   string
}

type stateSummary struct {
	Origin      string            `json:"origin"`
	Format      state.Format      `json:"format"`
	Sealed      bool              `json:"sealed"`
	Bytes       int               `json:"bytes"`
	TooLarge    bool              `json:"tooLarge,omitempty"`
	Deployments []savedDeployment `json:"deployments,omitempty"`
	Machines    []savedMachine    `json:"machines,omitempty"`
}

type savedDeployment struct {
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
	Sets     int    `json:"sets"`
	Machines int    `json:"machines"`
}

type savedMachine struct {
	Name       string `json:"name"`
	ProviderID string `json:"providerID,omitempty"`
	Node       string `json:"node,omitempty"`
	Class      string `json:"class,omitempty"`
	Deleting   bool   `json:"deleting,omitempty"`
}

func summarize(f stateFile) stateSummary {
	s := stateSummary{Origin: f.origin, Format: f.format, Sealed: f.snapshot.Sealed, Bytes: f.size, TooLarge: f.tooLarge != nil}
	for _, name := range slices.Sorted(maps.Keys(f.snapshot.MachineDeployments)) {
		d := f.snapshot.MachineDeployments[name]
		s.Deployments = append(s.Deployments, savedDeployment{name, d.Replicas, len(d.MachineSets), len(d.Machines)})
	}
	for _, m := range f.snapshot.Machines() {
		s.Machines = append(s.Machines, savedMachine{m.Name, m.Spec.ProviderID, m.Labels[machinev1alpha1.NodeLabelKey], m.Spec.Class.Name, m.Annotations[state.DeletingAnnotation] != ""})
	}
	return s
}

func (r inspectReport) text(out io.Writer) {
	for _, s := range r.States {
		s.printHeader(out)
	}
	switch {
	case len(r.States) == 1:
		r.States[0].printTables(out)
	case len(r.Differences) == 0:
		fmt.Fprintln(out, "\nThe two have the same deployments, sets and machines.")
	default:
		fmt.Fprintln(out)
		for _, d := range r.Differences {
			fmt.Fprintln(out, d.line)
		}
	}
}

func (s stateSummary) printHeader(out io.Writer) {
	fmt.Fprintf(out, "%s\n  format:   %s\n", s.Origin, s.Format)
	if s.Format == state.FormatMissing {
		fmt.Fprintln(out, "  There is no state here. That does not mean that there are no machines.")
		return
	}
	fmt.Fprintf(out, "  sealed:   %t\n  machines: %d\n", s.Sealed, len(s.Machines))
	fmt.Fprintf(out, "  size:     %d of %d bytes (%.1f%%)\n", s.Bytes, state.MaxSize, 100*float64(s.Bytes)/state.MaxSize)
	if s.TooLarge {
		fmt.Fprintln(out, "  It does not fit into a Worker in this format.")
	}
}

func (s stateSummary) printTables(out io.Writer) {
	if len(s.Deployments) == 0 {
		return
	}
	var deployments, machines []string
	for _, d := range s.Deployments {
		deployments = append(deployments, fmt.Sprintf("%s\t%d\t%d\t%d", d.Name, d.Replicas, d.Sets, d.Machines))
	}
	for _, m := range s.Machines {
		if m.Deleting {
			m.Name += " (being deleted)"
		}
		machines = append(machines, fmt.Sprintf("%s\t%s\t%s\t%s", m.Name, cmp.Or(m.ProviderID, "-"), cmp.Or(m.Node, "-"), cmp.Or(m.Class, "-")))
	}
	printTable(out, "\nDEPLOYMENT\tREPLICAS\tSETS\tMACHINES", deployments)
	printTable(out, "\nMACHINE\tPROVIDER ID\tNODE\tCLASS", machines)
}
