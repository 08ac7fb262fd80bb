// Package chaos has only tests. They break moves in the simulator, and check on
// every write that the invariants of a move hold and that no VM is lost.
//
// The TestCut tests cut a move at each of its API calls; -short samples the cuts.
// TestRandom interleaves the controllers, stale reads, the autoscaler and faults,
// over three seeds:
//
//	CHAOS_RUNS=10000 go test -run TestRandom -timeout 2h ./internal/testing/chaos
//	CHAOS_SEED=17 go test -run TestRandom ./internal/testing/chaos
//
// The second command replays one run. A failed run prints its last writes.
//
// TestRandomRolls changes a pool's spec, its controls and its replicas, with crashes and
// moves in between. It checks the pool's bounds after each step of MCM, and that every roll
// ends once it is not paused. It reads the same variables.
package chaos
