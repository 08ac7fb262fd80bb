// Package extension runs the test provider in a child process, which a test
// can kill at a chosen API request.
//
// The child is the test binary again, whose TestMain must first call [RunIfChild].
package extension

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/test/internal/logtail"
)

// configVariable carries a Config to the child, and tells it that it is one.
const configVariable = "WORKERKIT_TEST_EXTENSION"

// Config says which Workers an extension serves.
type Config struct {
	Kubeconfig, Namespace, Type string
	// Halt is optional.
	Halt *Halt
}

// Halt makes the extension hang once so many requests of an HTTP method on
// Machines have taken effect. It never sees the answer to the last.
type Halt struct {
	Method   string
	Requests int
}

// Process is one run of the extension.
type Process struct {
	// Halted is closed when the extension has reached its [Halt].
	Halted <-chan struct{}
	// Kill sends SIGKILL, and returns how the process ended.
	Kill func() error
}

// Start runs an extension until it is killed or the test ends.
func Start(t *testing.T, config Config) Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	encoded, err := json.Marshal(config)
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "extension.log"))
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	logtail.OnFailure(t, "the extension with "+string(encoded), log.Name(), func(string) bool { return true })

	// Should TestMain forget RunIfChild, the child must not run the tests again.
	cmd := exec.Command(self, "-test.run=^$")
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), configVariable+"="+string(encoded), "GOMAXPROCS=1", "KUBE_FEATURE_WatchListClient=false")
	// cmd holds this pipe open until the child has exited.
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	halted := make(chan struct{})
	go func() {
		if bufio.NewScanner(stdout).Scan() {
			close(halted)
		}
	}()
	kill := sync.OnceValue(func() error {
		// The only failure is that it has already exited, which Wait tells.
		_ = cmd.Process.Kill()
		return cmd.Wait()
	})
	t.Cleanup(func() { _ = kill() })
	return Process{Halted: halted, Kill: kill}
}
