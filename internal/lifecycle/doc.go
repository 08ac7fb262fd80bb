// Package lifecycle answers one question for every other package: are the machine
// objects in this seed the truth about a Worker's VMs, or is its stored snapshot?
//
// Read it in this order:
//
//	facts.go    what can be observed of a Worker and its seed
//	phase.go    facts → one phase
//	permit.go   phase × operation → go on, skip, release only, or refuse
//	route.go    the two ends of a Move → its next step
//
// Those four are pure. observe.go reads the facts, stamp.go has what workerkit adds
// to a snapshot, and marks.go and record.go are the only writers of the move's
// annotations. docs/migration.md has the invariants that this package holds.
package lifecycle
