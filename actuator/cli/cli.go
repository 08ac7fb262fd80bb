// Package cli is the command line of a Worker extension: its controllers, and the commands
// for the operators of a seed. One call is a provider's whole main:
//
//	func main() {
//		cli.Main(cli.Provider{Type: "acme", NewFactory: acme.NewFactory})
//	}
//
// A program with a cobra root of its own adds single commands to that, such as [Status] or
// [Plan]. Each has its own flags, which follow kubectl's. [ExitCode] lists the exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/actuator/sidecar"
	"github.com/workerkit/workerkit/delegate"
)

// Provider is what [Serve] and [Plan] need to know of one. Type and NewFactory are required.
type Provider struct {
	// Type is the spec.type of its Workers.
	Type string
	// NewFactory is called once, with a client for the seed.
	NewFactory func(client.Client) delegate.Factory
	// Options configure the actuator.
	Options []actuator.Option
	// ClassifyError finds the error codes for the Worker's status and for its health condition.
	ClassifyError func(error) []gardencorev1beta1.ErrorCode
	// AddToScheme registers further types that the provider reads or writes.
	AddToScheme func(*runtime.Scheme) error
	// Wrap returns an actuator that embeds the generic one, to override a method.
	Wrap func(*actuator.Actuator) controller.Actuator
	// Sidecar may change the webhook that the flags describe, for example to set its Adjust.
	Sidecar func(*sidecar.Webhook)
	// AddToManager adds further controllers, such as those for Infrastructure and ControlPlane.
	AddToManager func(manager.Manager) error
}

func (p Provider) validate() error {
	if p.Type == "" || p.NewFactory == nil {
		return errors.New("this program's cli.Provider needs a Type and a NewFactory")
	}
	return nil
}

func (p Provider) options() []actuator.Option {
	return append([]actuator.Option{actuator.WithErrorClassifier(p.ClassifyError)}, p.Options...)
}

// Main runs the provider's controllers, or the command that the arguments name, and exits.
func Main(p Provider) {
	os.Exit(Execute(newRoot(p), os.Args[1:]))
}

func newRoot(p Provider) *cobra.Command {
	root := Serve(p)
	root.Use = filepath.Base(os.Args[0])
	root.AddCommand(Plan(p), Status(), Check(), Inspect(), Move(), Recover(), Pause(), Resume())
	return root
}

// Execute runs a command line, prints its error, and returns the exit code. A long flag may
// have one dash, as with package flag.
func Execute(root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return wrongUsage(err) })
	root.SetArgs(withTwoDashes(root, args))
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !cmd.Runnable() {
		err = wrongUsage(err) // An unknown command.
	}
	stderr := printable{root.ErrOrStderr()}
	fmt.Fprintf(stderr, "%s: %v\n", root.DisplayName(), err)
	if ExitCode(err) == exitUsage {
		fmt.Fprintf(stderr, "Usage: %s\nAdd --help to see the flags.\n", cmd.UseLine())
	}
	return ExitCode(err)
}

func withTwoDashes(root *cobra.Command, args []string) []string {
	commands := append([]*cobra.Command{root}, root.Commands()...)
	doubled := append([]string{}, args...)
	for i, arg := range args {
		if arg == "--" {
			break
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
		if strings.HasPrefix(arg, "-") && (name == "help" || slices.ContainsFunc(commands, func(c *cobra.Command) bool { return c.Flags().Lookup(name) != nil })) {
			doubled[i] = "-" + arg
		}
		if arg == "--h" {
			doubled[i] = "--help"
		}
	}
	return doubled
}

// The exit codes.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitFinding     = 3
	exitInterrupted = 130
)

// ExitCode returns the exit code for the error of a command:
//
//	0    success; for the controllers, an end after SIGTERM or an interrupt
//	1    a failure or a refusal
//	2    the command line is wrong
//	3    plan: nodes would be replaced, updated or removed; check: it is not safe to migrate
//	130  any other command was interrupted
func ExitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if err != nil {
		return exitFailure
	}
	return 0
}

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func wrongUsage(err error) error { return exitError{err, exitUsage} }

func usagef(format string, args ...any) error { return wrongUsage(fmt.Errorf(format, args...)) }

// runner is the body of a command.
type runner func(ctx context.Context, cmd *cobra.Command, args []string) error

// newCommand gives a command all that it needs under any root. It takes up to maxArgs arguments.
func newCommand(cmd *cobra.Command, maxArgs int, run runner) *cobra.Command {
	cmd.SilenceUsage = true
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return wrongUsage(err) })
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) <= maxArgs:
			return nil
		case slices.Contains([]string{"true", "false"}, args[maxArgs]):
			return usagef("unexpected argument %q; write a switch as --name=%[1]s", args[maxArgs])
		case cmd.HasSubCommands():
			return usagef("unexpected argument %q; give a command that --help lists", args[maxArgs])
		default:
			return usagef("unexpected argument %q", args[maxArgs])
		}
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // A second signal ends the process.
		cmd.SetIn(interruptible{ctx, cmd.InOrStdin()})
		err := run(ctx, cmd, args)
		if err != nil && ctx.Err() != nil && ExitCode(err) == exitFailure && cmd.Annotations[endsOnSignal] == "" {
			return exitError{errors.New("interrupted"), exitInterrupted}
		}
		return err
	}
	return cmd
}

// endsOnSignal marks a command for which a signal is the ordinary end.
const endsOnSignal = "workerkit.github.io/ends-on-signal"
