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
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

const usage = `Usage: inspect FILE [FILE2]

Shows the machine state of a Worker, of a ShootState, or a bare state. Given two
files, shows how their states differ. "-" is standard input.
`

func main() {
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("inspect", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() { fmt.Fprint(stderr, usage) }
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if flags.NArg() < 1 || flags.NArg() > 2 {
		flags.Usage()
		return 2
	}
	stdout, stderr = printable{stdout}, printable{stderr}
	var all []found
	for _, path := range flags.Args() {
		one, err := load(path, stdin)
		if err != nil {
			fmt.Fprintln(stderr, "inspect:", err)
			return 1
		}
		all = append(all, one)
	}
	if len(all) == 1 {
		show(stdout, all[0])
	} else {
		compare(stdout, all[0], all[1])
	}
	return 0
}
