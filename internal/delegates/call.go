// Package delegates calls a provider's delegate.
package delegates

import (
	"context"
	"fmt"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/metrics"
	"github.com/workerkit/workerkit/internal/wait"
)

// Call runs a method of the provider, and records its duration. An error names the
// method. A slow call counts as a wait, so it delays no other Worker.
func Call(ctx context.Context, method string, call func(context.Context) error) error {
	pending := wait.For("the provider's %s to return", method)
	if err := metrics.TimeDelegate(method, func() error { return wait.IfSlow(ctx, pending, call) }); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}

// GuardedDeployer is implemented by the delegate of package pools.
type GuardedDeployer interface {
	// DeployGuarded is DeployMachineClasses, and calls guard between its reads and its first
	// write. If it has nothing to write, it returns the classes and secrets that it has read.
	DeployGuarded(ctx context.Context, guard func(context.Context) error) (unchanged *machines.Objects, err error)
}
