package apiserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A tether ends programs when this process ends. envtest gives each server a
// process group of its own, so without one they would outlive a test that
// panics, times out or is interrupted.
type tether struct {
	// pipe is a named pipe that only this process holds open for writing. Its
	// readers see the end of the file when this process goes, however it goes.
	pipe *os.File
}

// wrapper takes the pipe and the program. envtest also runs the program with
// --help, in no group of its own, and then there is nothing to end.
const wrapper = `#!/bin/sh
if [ "$1" != --help ]; then
	{ read -r _; kill -s KILL -- -$$; } <%s >/dev/null 2>&1 &
fi
exec %s "$@"
`

func newTether(dir string) (*tether, error) {
	path := filepath.Join(dir, "tether")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("creating %s: %w", path, err)
	}
	// Opening it for writing alone would block until there is a reader.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &tether{pipe: pipe}, nil
}

// wrap returns the path of a script that runs program on the tether.
func (t *tether) wrap(program string) (string, error) {
	path := filepath.Join(filepath.Dir(t.pipe.Name()), filepath.Base(program))
	script := fmt.Sprintf(wrapper, shellQuote(t.pipe.Name()), shellQuote(program))
	// A child forked meanwhile would inherit the open file, and Linux refuses
	// to execute a file that is open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, []byte(script), 0o700)
}

func (t *tether) cut() error {
	return t.pipe.Close()
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
