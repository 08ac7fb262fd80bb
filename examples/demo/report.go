package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/workerkit/workerkit/actuator/component"
)

// result is what --json prints.
type result struct {
	// Deployments and Machines are counted after the first Reconcile.
	Deployments int        `json:"deployments"`
	Machines    int        `json:"machines"`
	Move        moveResult `json:"move"`
	// VMsLeft is counted after Delete.
	VMsLeft int `json:"vmsLeft"`

	recovery recoveryResult
}

type recoveryResult struct {
	vmsCreated, vmsDeleted int
}

type moveResult struct {
	VMsCreated int `json:"vmsCreated"`
	VMsDeleted int `json:"vmsDeleted"`

	before, after placement
}

// placement maps the name of each Machine in a seed to its VM's provider ID.
type placement map[string]string

// verdict fails if the run broke one of the promises that it is there to show.
func (r result) verdict() error {
	if err := cmp.Or(r.Move.verdict(), r.recovery.verdict()); err != nil {
		return err
	}
	if r.VMsLeft > 0 {
		return fmt.Errorf("the deletion left %s in the cloud", count(r.VMsLeft, "VM"))
	}
	return nil
}

func (m moveResult) verdict() error {
	if m.VMsCreated > 0 || m.VMsDeleted > 0 {
		return fmt.Errorf("the move created %s and deleted %d", count(m.VMsCreated, "VM"), m.VMsDeleted)
	}
	if !maps.Equal(m.before, m.after) {
		return fmt.Errorf("the move changed which Machine has which VM (%s before, %d after)", count(len(m.before), "Machine"), len(m.after))
	}
	return nil
}

func (r recoveryResult) verdict() error {
	if r.vmsCreated > 0 || r.vmsDeleted > 0 {
		return fmt.Errorf("the recovery created %s and deleted %d", count(r.vmsCreated, "VM"), r.vmsDeleted)
	}
	return nil
}

// printTable shows each Machine's VM on both sides of the move.
func (m moveResult) printTable(out io.Writer) error {
	all := placement{}
	maps.Copy(all, m.before)
	maps.Copy(all, m.after)
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, indent+"There is no VM to compare. Give a pool a minimum above 0 to see some move.")
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, indent+"MACHINE\tBEFORE (SEED A)\tAFTER (SEED B)\tVM")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		verdict := "same"
		if m.before[name] != m.after[name] {
			verdict = "CHANGED"
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\n", indent, name, cmp.Or(m.before[name], "-"), cmp.Or(m.after[name], "-"), verdict)
	}
	return table.Flush()
}

// printRecovered shows how each Machine has come to the new seed.
func printRecovered(out io.Writer, recovered *component.RecoveryResult, after placement) error {
	if len(after) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, indent+"MACHINE\tAFTER (SEED C)\tVM")
	for _, name := range slices.Sorted(maps.Keys(after)) {
		how := "NEW"
		switch {
		case slices.Contains(recovered.Kept, name):
			how = "kept"
		case slices.Contains(recovered.Unverified, name):
			how = "adopted, may be out of date"
		case slices.Contains(recovered.Adopted, name):
			how = "adopted"
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", indent, name, cmp.Or(after[name], "-"), how)
	}
	return table.Flush()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
