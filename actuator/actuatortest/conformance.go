package actuatortest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
)

// Check names one part of the conformance suite.
type Check string

// The checks, in the order in which they run.
const (
	// CheckNames wants valid, unique names that are the same every time.
	CheckNames Check = "names"
	// CheckGolden wants the names that the golden file has.
	CheckGolden Check = "golden"
	// CheckInputs wants the Worker's spec and the Cluster left as they were.
	CheckInputs Check = "inputs"
	// CheckClasses wants a usable class and a labelled secret for each deployment.
	CheckClasses Check = "classes"
	// CheckProviderSpec wants the pool's zone, machine type, image, volume and
	// architecture in each class, and the class to pass [WithClassValidation].
	CheckProviderSpec Check = "provider-spec"
	// CheckImages wants an image in use to keep working when the CloudProfile
	// drops it, also with the status.providerStatus of the sample, if it has one.
	CheckImages Check = "images"
	// CheckShares wants the zones' sizes to add up to the pool's.
	CheckShares Check = "shares"
	// CheckSettings wants each setting of a pool to reach its deployments.
	CheckSettings Check = "settings"
	// CheckRolls wants a new class for each change that must reach the VMs.
	CheckRolls Check = "rolls"
	// CheckNoRolls wants the same names after each change that must not.
	CheckNoRolls Check = "no-rolls"
	// CheckUserData wants new user data in the class secrets.
	CheckUserData Check = "user-data"
	// CheckIdempotence wants a second Reconcile to change nothing.
	CheckIdempotence Check = "idempotence"
	// CheckOptionalFields wants no panic when one is missing, be it a key of the
	// pool's providerConfig. An error is fine.
	CheckOptionalFields Check = "optional-fields"
	// CheckHibernation wants all VMs to go, and to come back on waking.
	CheckHibernation Check = "hibernation"
	// CheckPoolRemoval wants all of a removed pool to go, and nothing else.
	CheckPoolRemoval Check = "pool-removal"
	// CheckDelete wants Delete to leave no VM and no machine object and to pass
	// [WithCloudCheck], and ForceDelete to finish and to delete no VM.
	CheckDelete Check = "delete"
	// CheckMove wants no VM changed by a move that loses providerStatus, and
	// that is cut off after each of its writes, whether the extension or a
	// gardenlet saves the machines.
	CheckMove Check = "move"
	// CheckRecovery wants a [delegate.VMLister] to list exactly the Shoot's VMs, and
	// no VM changed by a recovery from a current snapshot, an old one, or none. It
	// needs [WithDriver], and is skipped if the delegate is no lister.
	CheckRecovery Check = "recovery"
)

var checks = []struct {
	name  Check
	cases func(*suite) []checkCase
}{
	{CheckNames, oneCase((*suite).checkNames)},
	{CheckGolden, oneCase((*suite).checkGolden)},
	{CheckInputs, oneCase((*suite).checkInputs)},
	{CheckClasses, oneCase((*suite).checkClasses)},
	{CheckProviderSpec, (*suite).providerSpecCases},
	{CheckImages, (*suite).imageCases},
	{CheckShares, oneCase((*suite).checkShares)},
	{CheckSettings, (*suite).settingCases},
	{CheckRolls, (*suite).rollCases},
	{CheckNoRolls, (*suite).noRollCases},
	{CheckUserData, oneCase((*suite).checkUserData)},
	{CheckIdempotence, oneCase((*suite).checkIdempotence)},
	{CheckOptionalFields, (*suite).optionalFieldCases},
	{CheckHibernation, oneCase((*suite).checkHibernation)},
	{CheckPoolRemoval, oneCase((*suite).checkPoolRemoval)},
	{CheckDelete, (*suite).deleteCases},
	{CheckMove, (*suite).moveCases},
	{CheckRecovery, (*suite).recoveryCases},
}

// Conformance runs each [Check] on a provider as a subtest, and each case of a
// check as a subtest of that. Every case has seeds in memory of its own, and calls
// newFactory with their clients.
//
// sample is a Worker that the provider accepts, best with several zones and a
// providerConfig. It is not changed.
//
// The golden file holds the names that the sample gets, because a changed name
// replaces every node. The first run writes it and fails, so that it is read
// and committed.
func Conformance(t *testing.T, newFactory func(client.Client) delegate.Factory, sample *extensionsv1alpha1.Worker, opts ...Option) {
	t.Helper()
	s, err := newSuite(newFactory, sample, opts)
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range checks {
		t.Run(string(check.name), func(t *testing.T) {
			if reason, skipped := s.skipped[check.name]; skipped {
				t.Skip(reason)
			}
			if err := s.checkPrecondition(t.Context(), check.name); err != nil {
				report(t, err)
				return
			}
			for _, c := range check.cases(s) {
				run := func(t *testing.T) {
					if reason, waived := s.waived[caseID{check.name, c.name}]; waived {
						t.Skip(reason)
					}
					report(t, s.runCase(t.Context(), check.name, c))
				}
				if c.name == "" {
					run(t)
				} else {
					t.Run(c.name, run)
				}
			}
		})
	}
}

// skipError is the reason why a check or a case does not apply.
type skipError string

func (e skipError) Error() string { return string(e) }

func report(t *testing.T, err error) {
	t.Helper()
	if reason, skipped := errors.AsType[skipError](err); skipped {
		t.Skip(reason)
	} else if err != nil {
		t.Error(err)
	}
}

// checkCase is the smallest part of a check that can be left out. The only case
// of a check has no name. Waivers refer to the names, so they must not change.
type checkCase struct {
	name string
	run  func(context.Context) error
}

type caseID struct {
	check Check
	name  string
}

func oneCase(run func(*suite, context.Context) error) func(*suite) []checkCase {
	return func(s *suite) []checkCase {
		return []checkCase{{run: func(ctx context.Context) error { return run(s, ctx) }}}
	}
}

// runCase leaves no VM in the provider's fake cloud.
func (s *suite) runCase(ctx context.Context, check Check, c checkCase) error {
	err := recovering(func() error { return c.run(ctx) })
	err = errors.Join(err, s.driver.deleteAll(ctx))
	if err == nil || c.name == "" {
		return err
	}
	return fmt.Errorf("%w\n\tIf this is intended: add the option WithWaiver(%q, %q, reason)", err, check, c.name)
}

type workerChange struct {
	name  string
	apply func(*extensionsv1alpha1.Worker)
}

// inFirstPool makes a change of a pool one of the Worker.
func (c poolChange) inFirstPool() workerChange {
	return workerChange{c.name, func(w *extensionsv1alpha1.Worker) { c.apply(&w.Spec.Pools[0]) }}
}

type poolChange struct {
	name  string
	apply func(*extensionsv1alpha1.WorkerPool)
}

type suite struct {
	newFactory     func(client.Client) delegate.Factory
	sample         *extensionsv1alpha1.Worker
	cluster        *delegate.Cluster
	objects        []client.Object
	schemes        []func(*runtime.Scheme) error
	golden         string
	skipped        map[Check]string
	waived         map[caseID]string
	rolls, noRolls []workerChange
	validations    []func(GeneratedClass) error
	cloudChecks    []cloudCheck
	driver         *driver
}

func newSuite(newFactory func(client.Client) delegate.Factory, sample *extensionsv1alpha1.Worker, opts []Option) (*suite, error) {
	if newFactory == nil || sample == nil || sample.Namespace == "" || sample.Name == "" || len(sample.Spec.Pools) == 0 {
		return nil, errors.New("the conformance suite needs a factory, and a sample Worker with a name, a namespace and a pool: see NewWorker")
	}
	s := &suite{
		newFactory: newFactory, sample: sample, golden: filepath.Join("testdata", "names.golden"),
		skipped: map[Check]string{}, waived: map[caseID]string{},
	}
	for _, opt := range opts {
		opt(s)
	}
	if s.cluster == nil {
		s.cluster = NewCluster(sample)
	}
	if err := s.validateOptions(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *suite) validateOptions() error {
	var known []Check
	cases := map[Check][]string{}
	for _, check := range checks {
		known = append(known, check.name)
		for _, c := range check.cases(s) {
			if c.name != "" {
				cases[check.name] = append(cases[check.name], c.name)
			}
		}
	}
	for name, reason := range s.skipped {
		if !slices.Contains(known, name) || strings.TrimSpace(reason) == "" {
			return fmt.Errorf("cannot skip %q: name one of %q, and give a reason", name, known)
		}
	}
	for id, reason := range s.waived {
		if len(cases[id.check]) == 0 {
			return fmt.Errorf("cannot waive %q: there is no check %q with cases; WithSkip leaves a whole check out", id.name, id.check)
		}
		if !slices.Contains(cases[id.check], id.name) || strings.TrimSpace(reason) == "" {
			return fmt.Errorf("cannot waive %q of check %q: name one of %q, and give a reason", id.name, id.check, cases[id.check])
		}
	}
	if slices.ContainsFunc(s.cloudChecks, func(c cloudCheck) bool { return c.reset == nil || c.check == nil }) {
		return errors.New("WithCloudCheck needs both of its functions")
	}
	return s.driver.validate()
}

var errPanic = errors.New("the delegate panicked")

func recovering(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, value, debug.Stack())
		}
	}()
	return run()
}

// finding is a check's failure: what is wrong, and how to fix it.
func finding(remedy, format string, args ...any) error {
	return &findingError{fmt.Errorf(format, args...), remedy}
}

type findingError struct {
	cause  error
	remedy string
}

func (f *findingError) Error() string { return fmt.Sprintf("%v\n\tTo fix it: %s", f.cause, f.remedy) }
func (f *findingError) Unwrap() error { return f.cause }

// cause returns a finding without its remedy, for a caller that has a better one.
func cause(err error) error {
	if f, ok := errors.AsType[*findingError](err); ok {
		return f.cause
	}
	return err
}

// rollsNodes marks a remedy that changes a name, a hash or a strategy.
func rollsNodes(remedy string) string {
	return remedy + ".\n\tWarning: if the provider is in use, this change rolls the nodes of existing pools"
}
