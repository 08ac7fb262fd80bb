package actuatortest

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
)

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

// WithWaiver leaves one case of a check out, and keeps its others. A case that
// fails prints its name. The reason shows in the test's output.
func WithWaiver(check Check, name, reason string) Option {
	return func(s *suite) { s.waived[caseID{check, name}] = reason }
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

// WithClassValidation adds a rule that each class must meet, such as the MCM
// driver's validation. It gets the classes of the sample, and those after each
// change of [WithRoll] and [WithNoRoll].
func WithClassValidation(validate func(GeneratedClass) error) Option {
	return func(s *suite) { s.validations = append(s.validations, validate) }
}

// WithCloudCheck adds a check of the provider's fake cloud, which runs after each
// Delete. It should fail if a resource of the Worker is left, or another is gone.
//
// The suite creates the sample many times, and deletes it in few checks. Before
// each time it calls reset, which must put the cloud back to its first state.
func WithCloudCheck(reset func(), check func(context.Context) error) Option {
	return func(s *suite) { s.cloudChecks = append(s.cloudChecks, cloudCheck{reset, check}) }
}

// WithDriver plays the provider's MCM driver in the fake cloud that its
// [delegate.VMLister] reads. A delegate that is a lister needs it.
//
// create starts a VM for the Machine of that name, and returns the provider ID that the
// driver would. secret has the data of the class secret and of the credentials. remove
// deletes a VM. The suite calls them in every check, one call at a time, and removes all
// its VMs after each case. Neither may call a seed's client.
//
// [CheckRecovery] also creates VMs of other Shoots. Their name, class and secret have
// another technical ID, namespace and Shoot UID, so take those from the arguments.
func WithDriver(
	create func(ctx context.Context, machine string, class *machinev1alpha1.MachineClass, secret *corev1.Secret) (providerID string, err error),
	remove func(ctx context.Context, providerID string) error,
) Option {
	return func(s *suite) { s.driver = &driver{create: create, remove: remove, running: sets.New[string]()} }
}

type cloudCheck struct {
	reset func()
	check func(context.Context) error
}
