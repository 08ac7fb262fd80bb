// Package adversary has only tests. They move a Worker among three simulated seeds
// while other actors interfere, with the extension or a gardenlet as the state's owner.
//
//	CHAOS_RUNS=10000 go test -run TestRandom -timeout 1h ./internal/testing/adversary
//	CHAOS_SEED=17 go test -v -run TestRandom ./internal/testing/adversary
//
// The second command replays one run, and prints each of its writes. With both
// variables, the runs start at that seed.
//
// Each extension, Move and gardenlet is a goroutine whose API calls wait until one
// seeded random source lets them land, so many are in flight at once. Between any two:
//
//   - an operator asks for any operation, removes an annotation from a Worker or from
//     MCM's Deployment, deletes a Worker, or copies an earlier one into another seed;
//   - dependency-watchdog or a person scales MCM up;
//   - the autoscaler adds a node, or names one to delete;
//   - a process freezes with its calls in flight, and resumes at any later time;
//   - a second Move starts;
//   - an extension goes down, for a while or for good;
//   - a process crashes, or the answer to a write is lost;
//   - a clock is set;
//   - a seed dies.
//
// A run fails if the cloud deletes a node's VM that nobody has asked to delete, or that
// has no terminating Machine. It also fails if, after the adversaries have stopped, the
// remedies in the errors do not lead to one running Worker that has every VM.
//
// # Dead seeds
//
// In three runs of seven the provider lists its VMs, and in two of those one or two seeds
// die. A dead seed is fenced: nothing in it runs or answers, and an empty one takes its place.
// The operator runs Recover towards the other end of an open move, or else a vacant seed,
// where the Worker is sometimes first applied by mistake. The spec is the current one. The
// rest of the backup is from any earlier time: a Worker with its status, one without, or a
// ShootState. The adversaries treat Recover as they treat Move.
//
// After a death, the judge allows what no recovery can know, and no more:
//
//   - A deployment may drain as many VMs as it had over its maximum when the seed died.
//   - The outdated VMs of a roll may stay if a Worker was restored without any state.
//   - A paused roll may go on if the restored state is from before the pause, or is
//     gardenlet's periodic snapshot, which does not have it.
//   - That snapshot may show a Machine that was being deleted only as one too many. While
//     its VM exists, MCM may drain one other VM of that deployment in its place.
//
// # Deliberate acts
//
// No design survives these, so the adversaries leave them out:
//
//  1. Running a second Worker for the same VMs while the first may run: restoring a
//     copy, or a Worker whose move annotation was removed. It makes no difference
//     whether a person, Move or gardenlet asks, or the request is copied with the Worker.
//     A Recover whose Worker has since been moved away would create such a second one.
//  2. Reconciling a Worker that has no trace of its past: no state, no published
//     deployments, and not all of its annotations.
//  3. Deleting the only Worker while no move is open, or removing a finalizer that
//     no error names. A Migrate that a person has asked for counts as a move until it
//     has succeeded, or its request is taken back.
//  4. Starting MCM by hand, or after its fence was removed, in a seed where a stale
//     process may still create a class or has left one. A create cannot be conditional.
//
// Under a gardenlet, a scale-down between the request to migrate and gardenlet's
// snapshot may lose its victim's name. The judge lets MCM pick one VM for each. Without
// a lister, that snapshot may also lack the last Machines of a removed pool, whose
// deployment is gone. The judge lets MCM sweep their VMs.
package adversary
