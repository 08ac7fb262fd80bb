// Package machines benchmarks the work that grows with the number of machines:
// encoding, capturing, restoring and releasing them.
//
// Each benchmark runs workerkit, Gardener's implementation and the bare API calls
// in turns, and prints medians and their ratios. A missed target is printed, and
// is no failure. Run them with
//
//	go test -run '^$' -bench . -benchtime 1x -timeout 30m ./bench/machines
package machines
