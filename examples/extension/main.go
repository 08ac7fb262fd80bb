// Extension is the example provider's whole program: its controllers, its health check, the
// webhook that adds its driver to MCM, and the commands for operators. Copy it, with chart/
// and install/, to ship a provider of your own. --help lists the commands and flags.
package main

import (
	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/cli"
	"github.com/workerkit/workerkit/examples/provider"
)

func main() {
	cli.Main(cli.Provider{
		Type:          provider.Type,
		NewFactory:    provider.NewFactory,
		ClassifyError: provider.ClassifyError,
		Options:       []actuator.Option{actuator.WithRollGuard()},
	})
}
