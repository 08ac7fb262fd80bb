// Package workers compares our actuator and controller with Gardener's, on a
// real API server and with the example provider's delegate for both.
//
// It holds only benchmarks. Each takes its own samples, so run them once:
//
//	go test -run '^$' -bench . -benchtime 1x ./bench/workers
//
// A missed target is printed, and fails nothing: times depend on the machine.
package workers
