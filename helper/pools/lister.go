package pools

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/delegate"
)

// WithVMLister makes the delegate a [delegate.VMLister], which says what list must
// return. [helper.NodeLister] is one that needs no call to the cloud. Like a hook, list
// may use [PerOperation].
func WithVMLister(list func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (map[string]string, error)) Option {
	return func(s *settings) { s.listVMs = list }
}

// listingDelegate is a type of its own, because the actuator finds a lister by its method.
type listingDelegate struct {
	*poolsDelegate
}

// ListVMs implements [delegate.VMLister].
func (d listingDelegate) ListVMs(ctx context.Context) (map[string]string, error) {
	return d.listVMs(d.shared.attach(ctx), d.worker, d.cluster)
}
