package actuatortest

import (
	"context"

	"github.com/workerkit/workerkit/delegate"
)

// checkPrecondition returns an error if none of a check's cases can run.
func (s *suite) checkPrecondition(ctx context.Context, check Check) error {
	if check == CheckRecovery {
		return s.requireListerAndDriver(ctx)
	}
	if _, skipped := s.skipped[CheckRecovery]; skipped || s.driver != nil {
		return nil
	}
	// The other checks call the lister too, and their failures would hide the cause.
	// If the factory fails, they report that themselves.
	if lists, _ := s.hasLister(ctx); lists {
		return skipError("a delegate that lists VMs needs the option WithDriver: see the check " + CheckRecovery)
	}
	return nil
}

func (s *suite) requireListerAndDriver(ctx context.Context) error {
	switch lists, err := s.hasLister(ctx); {
	case err != nil:
		return err
	case !lists:
		return skipError("the delegate is no delegate.VMLister, so a recovery would need a backup that has every VM")
	case s.driver == nil:
		return finding("add the option WithDriver, with functions that create and delete a VM in the fake cloud that ListVMs reads",
			"the delegate is a VMLister, but the suite cannot put VMs into its cloud")
	default:
		return nil
	}
}

func (s *suite) hasLister(ctx context.Context) (lists bool, _ error) {
	err := recovering(func() error {
		t, err := s.newTrial(ctx)
		if err != nil {
			return err
		}
		d, err := s.newFactory(t.client).WorkerDelegate(ctx, t.worker, t.cluster)
		if err != nil {
			return finding("make it accept this Worker, or give the suite what it reads with WithCluster and WithObjects", "the factory failed: %w", err)
		}
		_, lists = d.(delegate.VMLister)
		return nil
	})
	return lists, err
}
