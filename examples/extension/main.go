// Extension is the deployable controller of the example provider. Copy it, with
// rbac.yaml and deployment.yaml, to ship a provider of your own. plan.go also
// needs a copy of examples/internal/manifest. Leave plan_test.go behind, because
// it uses this module's own test rig.
//
// Usage:
//
//	extension [flags]
//	extension plan --namespace NAMESPACE --name NAME
//	extension plan --file FILE
//
// It exits with 0 after SIGTERM or an interrupt, with 1 after a failure, and
// with 2 if the command line is wrong.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/workerkit/workerkit/actuator"
)

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// A command is the controller or its plan subcommand.
type command interface {
	// flags binds the command's fields, and sets their defaults.
	flags() *flag.FlagSet
	validate() error
	run(context.Context, streams) error
}

func main() {
	os.Exit(run(signals.SetupSignalHandler(), os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

func run(ctx context.Context, args []string, std streams) int {
	var cmd command = &serveCommand{}
	if len(args) > 0 && args[0] == "plan" {
		cmd, args = &planCommand{}, args[1:]
	}
	if err := parse(cmd, args, std.out); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintf(std.err, "extension: %v\nAdd --help to see the flags.\n", err)
		return 2
	}
	if err := cmd.run(ctx, std); err != nil {
		fmt.Fprintln(std.err, "extension:", err)
		return 1
	}
	return 0
}

const usage = `Usage:
  extension [flags]                                 run the Worker controller
  extension plan --namespace NAMESPACE --name NAME  show what a reconcile would do
  extension plan --file FILE                        show that for a changed Worker

Flags of %s:
`

func parse(cmd command, args []string, help io.Writer) error {
	flags := cmd.flags()
	// The list of flags would bury the one line that says what is wrong.
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(help, usage, flags.Name())
		flags.SetOutput(help)
		flags.PrintDefaults()
		return err
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; put plan before all flags, and write a switch as --name=false", flags.Arg(0))
	}
	return cmd.validate()
}

const kubeconfigHelp = "`path` of the seed's kubeconfig (default: $KUBECONFIG, ~/.kube/config or the pod's service account)"

// loadSeed returns the way to the seed, and the types that are used there.
func loadSeed(kubeconfig string) (*rest.Config, *runtime.Scheme, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("loading the kubeconfig: %w; give the seed's with --kubeconfig", err)
	}
	// The API server's own fairness applies. client-go's 5 requests a second
	// would stretch the move of a large Shoot to minutes.
	config.QPS = -1
	scheme := runtime.NewScheme()
	return config, scheme, actuator.AddToScheme(scheme)
}
