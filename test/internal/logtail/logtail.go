// Package logtail shows the end of a log when a test fails.
package logtail

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const maxLines = 60

// OnFailure logs the last lines of a file that keep accepts, if the test has
// failed by the time it ends.
func OnFailure(t testing.TB, title, path string, keep func(line string) bool) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		log, err := os.ReadFile(path)
		if err != nil {
			t.Logf("The log of %s is unreadable: %v", title, err)
			return
		}
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(log))), func(line string) bool { return !keep(line) })
		if len(lines) > 0 {
			t.Logf("The log of %s ends:\n%s", title, strings.Join(lines[max(0, len(lines)-maxLines):], ""))
		}
	})
}
