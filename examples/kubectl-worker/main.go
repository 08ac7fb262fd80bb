// Kubectl-worker is a kubectl plugin with the commands that need no provider. Put it on the
// PATH, and run kubectl worker --help.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/workerkit/workerkit/actuator/cli"
)

func main() {
	root := &cobra.Command{
		Use:         "kubectl-worker",
		Short:       "Look at, pause, move and recover the Workers of a Gardener seed",
		Long:        "Look at, pause, move and recover the Workers of a Gardener seed.\nThe command plan needs a provider, so the extension's own binary has it.",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl worker"},
	}
	root.AddCommand(cli.Status(), cli.Check(), cli.Inspect(), cli.Move(), cli.Recover(), cli.Pause(), cli.Resume())
	os.Exit(cli.Execute(root, os.Args[1:]))
}
