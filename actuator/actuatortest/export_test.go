package actuatortest

import (
	"context"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
)

// Checks lists the suite's checks.
func Checks() (all []Check) {
	for _, check := range checks {
		all = append(all, check.name)
	}
	return all
}

// RunCheck returns what [Conformance] would report of one check.
func RunCheck(ctx context.Context, name Check, newFactory func(client.Client) delegate.Factory, sample *extensionsv1alpha1.Worker, opts ...Option) error {
	s, err := newSuite(newFactory, sample, opts)
	if err != nil {
		return err
	}
	return recovering(func() error { return checks[slices.Index(Checks(), name)].run(s, ctx) })
}
