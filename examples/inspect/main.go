// Inspect shows the machine state in a file, or how that of two files differs.
//
// Usage:
//
//	go run ./examples/inspect FILE [FILE2]
//
// A file holds a Worker, a ShootState or a bare state, as YAML or JSON. "-" is
// standard input. It exits with 1 if a file cannot be read, and with 2 if the
// command line is wrong.
package main

import (
	"os"

	"github.com/workerkit/workerkit/actuator/cli"
)

func main() {
	os.Exit(cli.Execute(cli.Inspect(), os.Args[1:]))
}
