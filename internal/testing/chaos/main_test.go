package chaos

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	// The live heap is tiny, so by default much of the time goes to collecting it.
	debug.SetGCPercent(1000)
	m.Run()
}
