// Demo creates a Worker's machines on one seed, rolls them to a new image, moves
// them to another seed, and shows that the VMs are the same. Then that seed dies.
// The demo recovers the Worker in a third, from a backup that lacks the newest VMs,
// and deletes it. Seeds and cloud are simulated in memory; controller and actuator
// are the real ones.
//
// Usage:
//
//	go run ./examples/demo [--worker FILE] [--json]
//
// It exits with 1 if a step fails or if the move or the recovery changes a VM, and
// with 2 if the command line is wrong.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/internal/manifest"
)

// console is the process's standard streams.
type console struct {
	in       io.Reader
	out, err io.Writer
}

type options struct {
	// workerPath is empty for the built-in Worker.
	workerPath string
	json       bool
}

func main() {
	silenceLogs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	code := run(ctx, os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr})
	stop()
	os.Exit(code)
}

// silenceLogs keeps the controllers' logs out of the output. Their errors
// reach the demo through the Worker's status.
func silenceLogs() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// run returns the exit code.
func run(ctx context.Context, args []string, con console) int {
	opts, err := parseFlags(args, con.err)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	if err := demonstrate(ctx, opts, con); err != nil {
		fmt.Fprintln(con.err, "demo:", err)
		return 1
	}
	return 0
}

// parseFlags has printed any error that it returns.
func parseFlags(args []string, stderr io.Writer) (options, error) {
	var opts options
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&opts.json, "json", false, "print only the final counts, as one JSON object")
	flags.Func("worker", "run the Worker in `FILE` (YAML or JSON; - for standard input) instead of the built-in one", func(path string) error {
		if opts.workerPath != "" || path == "" {
			return errors.New("give one file")
		}
		opts.workerPath = path
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	if flags.NArg() > 0 {
		err := fmt.Errorf("unexpected argument %q; to run a manifest, write --worker FILE", flags.Arg(0))
		fmt.Fprintln(stderr, "demo:", err)
		return opts, err
	}
	return opts, nil
}

func demonstrate(ctx context.Context, opts options, con console) error {
	s, err := chooseShoot(opts.workerPath, con)
	if err != nil {
		return err
	}
	narration := con.out
	if opts.json {
		narration = io.Discard
	}
	result, err := takeTour(ctx, s, narration)
	if err != nil {
		return err
	}
	if opts.json {
		if err := json.NewEncoder(con.out).Encode(result); err != nil {
			return err
		}
	}
	return result.verdict()
}

func chooseShoot(path string, con console) (*shoot, error) {
	if path == "" {
		file, err := manifest.Parse("the built-in Worker", strings.NewReader(builtInWorker))
		if err != nil {
			return nil, err
		}
		return load(file)
	}
	file, err := manifest.Read(path, con.in)
	if err != nil {
		return nil, err
	}
	s, err := load(file)
	if err != nil {
		return nil, err
	}
	for _, note := range s.notes {
		fmt.Fprintln(con.err, note)
	}
	return s, nil
}
