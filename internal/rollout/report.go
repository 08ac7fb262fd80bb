package rollout

import (
	"regexp"
	"strings"
)

// A Worker's status has no field for why its last operation is unfinished, so a caller
// in another process has only the texts that this package and package wait write.

const (
	pausedReason = "paused; set spec.paused to false to resume"
	pausedText   = "the roll is paused"
)

// ReportsPause reports whether the description of a last operation names a paused deployment or pool.
func ReportsPause(description string) bool {
	return strings.Contains(description, "("+pausedReason+")") || strings.Contains(description, pausedText+": ")
}

var waitsForMachines = regexp.MustCompile(`machines updated; waiting for |\d+ machines? failed: |waiting for \S+ \(|waiting for \d+ Machine|` + pausedText + ": ")

// ReportsWait reports whether the description is that of a Reconcile which has applied
// the Worker's spec, and lacks only machines.
func ReportsWait(description string) bool {
	return waitsForMachines.MatchString(description)
}
