package actuatortest

import (
	"context"
	"errors"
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

// IsSkip reports whether [Conformance] would skip for the error, and not fail.
func IsSkip(err error) bool {
	_, skipped := errors.AsType[skipError](err)
	return skipped
}

// RunCheck returns what [Conformance] would report of one check.
func RunCheck(ctx context.Context, name Check, newFactory func(client.Client) delegate.Factory, sample *extensionsv1alpha1.Worker, opts ...Option) error {
	s, err := newSuite(newFactory, sample, opts)
	if err != nil {
		return err
	}
	if err := s.checkPrecondition(ctx, name); err != nil {
		return err
	}
	var findings []error
	for _, c := range checks[slices.Index(Checks(), name)].cases(s) {
		if _, waived := s.waived[caseID{name, c.name}]; !waived {
			findings = append(findings, s.runCase(ctx, name, c))
		}
	}
	return errors.Join(findings...)
}
