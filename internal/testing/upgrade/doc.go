// Package upgrade tests that a move which release 6a8beee has left unfinished can
// be resumed and undone by today's code. It has no code besides its tests.
//
// Each file testdata/*.json.gz holds the stages of one Shoot's moves: the objects
// in both seeds, and the cloud's VMs. They were recorded by running that release
// against the simulator, with a stage after each write of Move, Migrate and
// Restore. The way back was recorded from each stage of the way out. Stages that
// differ only in how many objects of a kind are done are kept once.
//
// Stored state of a release does not change, so neither do these files. To repeat
// the recording, run testdata/record from any folder.
package upgrade
