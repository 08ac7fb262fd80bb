package pools

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
)

// Option configures [NewFactory].
type Option func(*settings)

type settings struct {
	naming          Naming
	namespacePrefix bool
	unsplit         bool
	unsplitSurge    bool
	exactSurge      bool
	architecture    string
	strictConfig    *metav1.TypeMeta
	preview         Hook
	provider        string
	statusType      metav1.TypeMeta
	hooks           Hooks
	listVMs         func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (map[string]string, error)
}

// WithNaming chooses how deployments and classes are named. The default is
// [ZoneIndex]. Changing it replaces every node.
func WithNaming(naming Naming) Option {
	return func(s *settings) { s.naming = naming }
}

// WithNamespacePrefix starts names with the Worker's namespace, and not with the
// Shoot's technical ID. Such a Worker can only move to a namespace of the same name.
func WithNamespacePrefix() Option {
	return func(s *settings) { s.namespacePrefix = true }
}

// WithUnsplitSize gives every zone the pool's whole minimum, maximum, surge and
// unavailability, and not a share.
func WithUnsplitSize() Option {
	return func(s *settings) { s.unsplit = true }
}

// WithUnsplitSurge gives every zone the pool's whole surge and unavailability,
// and still a share of its minimum and maximum.
func WithUnsplitSurge() Option {
	return func(s *settings) { s.unsplitSurge = true }
}

// WithExactSurge keeps Gardener's shares of the surge even where a zone gets
// neither surge nor unavailability, so that MCM drains a node there before it
// has a new one. By default such a zone gets a surge of 1, unless its pool is
// updated in place.
func WithExactSurge() Option {
	return func(s *settings) { s.exactSurge = true }
}

// WithClassProvider sets the provider field of the MachineClasses, which an MCM
// driver checks. The default is the Worker's spec.type. The provider of a live
// class is never changed: a Reconcile that would have to do so fails.
func WithClassProvider(provider string) Option {
	return func(s *settings) { s.provider = provider }
}

// WithStrictConfig decodes each pool's providerConfig with [helper.DecodeStrict],
// so that a misspelt key, or another apiVersion or kind, is an error.
func WithStrictConfig(apiVersion, kind string) Option {
	return func(s *settings) { s.strictConfig = &metav1.TypeMeta{APIVersion: apiVersion, Kind: kind} }
}

// WithDefaultArchitecture has [FindImage] apply [helper.DefaultArchitecture] to
// the offered and the recorded images.
func WithDefaultArchitecture(architecture string) Option {
	return func(s *settings) { s.architecture = architecture }
}

// WithStatusType sets the apiVersion and kind of status.providerStatus, for a
// provider whose other code decodes it through a scheme.
func WithStatusType(apiVersion, kind string) Option {
	return func(s *settings) { s.statusType = metav1.TypeMeta{APIVersion: apiVersion, Kind: kind} }
}

// WithHooks adds the provider's hooks.
func WithHooks(hooks Hooks) Option {
	return func(s *settings) { s.hooks = hooks }
}

// WithPreview gives Plan a hook to run in place of [Hooks].PreReconcile. It may
// read, and must write nothing: see [delegate.PreviewHook]. It gets a copy of the
// Worker, in which it leaves what the real hook would store, for example with
// [helper.PreviewProviderStatus].
//
// If a provider has PreReconcile and no preview, Plan reports no deployment as
// unchanged.
func WithPreview(preview Hook) Option {
	return func(s *settings) { s.preview = preview }
}
