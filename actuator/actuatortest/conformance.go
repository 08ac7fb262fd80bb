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
	// CheckOptionalFields wants no panic when one is missing. An error is fine.
	CheckOptionalFields Check = "optional-fields"
	// CheckHibernation wants all VMs to go, and to come back on waking.
	CheckHibernation Check = "hibernation"
	// CheckPoolRemoval wants all of a removed pool to go, and nothing else.
	CheckPoolRemoval Check = "pool-removal"
	// CheckDelete wants no VM and no machine object left.
	CheckDelete Check = "delete"
	// CheckMove wants no VM changed by a move that loses providerStatus, and
	// that is cut off after each of its writes.
	CheckMove Check = "move"
)

var checks = []struct {
	name Check
	run  func(*suite, context.Context) error
}{
	{CheckNames, (*suite).checkNames},
	{CheckGolden, (*suite).checkGolden},
	{CheckInputs, (*suite).checkInputs},
	{CheckClasses, (*suite).checkClasses},
	{CheckShares, (*suite).checkShares},
	{CheckSettings, (*suite).checkSettings},
	{CheckRolls, (*suite).checkRolls},
	{CheckNoRolls, (*suite).checkNoRolls},
	{CheckUserData, (*suite).checkUserData},
	{CheckIdempotence, (*suite).checkIdempotence},
	{CheckOptionalFields, (*suite).checkOptionalFields},
	{CheckHibernation, (*suite).checkHibernation},
	{CheckPoolRemoval, (*suite).checkPoolRemoval},
	{CheckDelete, (*suite).checkDelete},
	{CheckMove, (*suite).checkMove},
}

// Conformance runs each [Check] on a provider, as a subtest. Every check has seeds
// in memory of its own, and calls newFactory with their clients.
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
			if err := recovering(func() error { return check.run(s, t.Context()) }); err != nil {
				t.Error(err)
			}
		})
	}
}

// Option configures [Conformance].
type Option func(*suite)

// WithCluster sets the sample's Cluster. The default is that of [NewCluster].
func WithCluster(cluster *delegate.Cluster) Option {
	return func(s *suite) { s.cluster = cluster }
}

// WithObjects puts objects that the provider reads into every seed. One with the
// name of a stand-in, such as the credentials secret, takes its place.
func WithObjects(objects ...client.Object) Option {
	return func(s *suite) { s.objects = append(s.objects, objects...) }
}

// WithScheme adds the types of the provider's own objects.
func WithScheme(addToScheme func(*runtime.Scheme) error) Option {
	return func(s *suite) { s.schemes = append(s.schemes, addToScheme) }
}

// WithGoldenFile sets the golden file's path. The default is testdata/names.golden.
func WithGoldenFile(path string) Option {
	return func(s *suite) { s.golden = path }
}

// WithSkip leaves a check out. The reason shows in the test's output.
func WithSkip(check Check, reason string) Option {
	return func(s *suite) { s.skipped[check] = reason }
}

// WithRoll adds a change of the sample that must roll nodes: all of each pool that
// it changes, and some in any case.
func WithRoll(name string, change func(*extensionsv1alpha1.Worker)) Option {
	return func(s *suite) { s.rolls = append(s.rolls, workerChange{name, change}) }
}

// WithNoRoll adds a change of the sample that must roll no node.
func WithNoRoll(name string, change func(*extensionsv1alpha1.Worker)) Option {
	return func(s *suite) { s.noRolls = append(s.noRolls, workerChange{name, change}) }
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
	rolls, noRolls []workerChange
}

func newSuite(newFactory func(client.Client) delegate.Factory, sample *extensionsv1alpha1.Worker, opts []Option) (*suite, error) {
	if newFactory == nil || sample == nil || sample.Namespace == "" || sample.Name == "" || len(sample.Spec.Pools) == 0 {
		return nil, errors.New("the conformance suite needs a factory, and a sample Worker with a name, a namespace and a pool: see NewWorker")
	}
	s := &suite{newFactory: newFactory, sample: sample, golden: filepath.Join("testdata", "names.golden"), skipped: map[Check]string{}}
	for _, opt := range opts {
		opt(s)
	}
	if s.cluster == nil {
		s.cluster = NewCluster(sample)
	}
	var known []Check
	for _, check := range checks {
		known = append(known, check.name)
	}
	for name, reason := range s.skipped {
		if !slices.Contains(known, name) || strings.TrimSpace(reason) == "" {
			return nil, fmt.Errorf("cannot skip %q: name one of %q, and give a reason", name, known)
		}
	}
	return s, nil
}

var errPanic = errors.New("the delegate panicked")

func recovering(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, cause, debug.Stack())
		}
	}()
	return run()
}

// finding is a check's failure: what is wrong, and how to mend it.
func finding(remedy, format string, args ...any) error {
	return fmt.Errorf("%w\n\tTo mend it: %s", fmt.Errorf(format, args...), remedy)
}
