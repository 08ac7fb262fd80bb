// Package steps runs the parts of an operation, in order or in parallel.
package steps

import "context"

// Step is a part of an operation.
type Step func(context.Context) error

// Run takes the steps in order, and stops at the first that fails. It starts
// none once ctx has ended, because a provider's step may not look at ctx.
func Run(ctx context.Context, steps ...Step) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
