package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
)

type statusReport struct {
	Items []workerStatus `json:"items"`
	table bool
}

func (r statusReport) text(out io.Writer) {
	details := r.Items
	if r.table {
		var rows []string
		for _, s := range r.Items {
			rows = append(rows, s.row())
		}
		printTable(out, "NAMESPACE\tNAME\tTYPE\tPHASE\tLAST OPERATION\tREADY\tUPDATED", rows)
		details = kube.Filter(details, func(s workerStatus) bool { return s.Error+s.WaitingFor != "" })
	}
	for i, s := range details {
		if r.table || i > 0 {
			fmt.Fprintln(out)
		}
		s.describe(out, !r.table)
	}
}

func (s workerStatus) phase() string {
	if s.Hibernated && s.Phase == lifecycle.Running {
		return "Hibernated"
	}
	return cmp.Or(string(s.Phase), "unknown")
}

func (s workerStatus) lastOperation() string {
	return cmp.Or(strings.TrimSpace(string(s.Operation)+" "+string(s.State)), "none")
}

func (s workerStatus) row() string {
	var desired, ready, updated int
	for _, pool := range s.Pools {
		desired, ready, updated = desired+pool.Desired, ready+pool.Ready, updated+pool.Updated
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%d/%d\t%d/%[7]d", s.Namespace, s.Name, cmp.Or(s.Type, "-"), s.phase(), s.lastOperation(), ready, desired, updated)
}

func (s workerStatus) describe(out io.Writer, inFull bool) {
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(out, "  %-16s%s\n", label+":", strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", 18)))
		}
	}
	if s.Error != "" && inFull {
		return // The command's error says it.
	}
	fmt.Fprintln(out, s.key())
	line("Error", s.Error)
	if inFull {
		line("Phase", s.phase())
		line("Last operation", s.lastOperation())
	}
	line("Last error", s.LastError)
	line("Waiting for", s.WaitingFor)
	line("Remedy", s.Remedy)
	if !inFull || len(s.Pools) == 0 {
		return
	}
	var rows []string
	for _, p := range s.Pools {
		var notes []string
		if p.Paused {
			notes = append(notes, "paused")
		}
		if p.Removed {
			notes = append(notes, "removed")
		}
		rows = append(rows, fmt.Sprintf("  %s\t%d\t%d\t%d\t%d\t%s", p.Name, p.Desired, p.Ready, p.Updated, p.Terminating, cmp.Or(strings.Join(notes, ", "), "-")))
	}
	fmt.Fprintln(out)
	printTable(out, "  POOL\tDESIRED\tREADY\tUPDATED\tTERMINATING\tNOTE", rows)
}
