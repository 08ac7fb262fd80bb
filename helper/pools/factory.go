package pools

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/machines"
)

// Zone is one pool's share of one zone. Config is the provider's type for a
// pool's providerConfig.
type Zone[Config any] struct {
	// Worker, Cluster and Pool must not be changed. Cluster may be nil.
	Worker  *extensionsv1alpha1.Worker
	Cluster *delegate.Cluster
	Pool    extensionsv1alpha1.WorkerPool
	// Config is the pool's providerConfig, or the zero value if it has none.
	Config Config
	// Name is the zone's, and "" if the whole pool is one deployment.
	Name string
	// Index is the zone's place in Pool.Zones, from 0. It changes if they are
	// reordered, so look a zone's subnet and the like up by Name.
	Index int32

	// The provider may set the fields below. The maps are never nil.

	// HashInputs are the provider's own values whose change must replace the
	// machines of a rolling pool. Gardener covers the image, machine type,
	// volume and Kubernetes version. Every entry counts, even an empty one, so
	// append a new one only for the pools that set it.
	HashInputs []string
	// InPlaceHashInputs are those for a pool that is updated in place.
	InPlaceHashInputs []string
	// Hash, if set, is used in place of the computed hash.
	Hash string
	// Minimum and Maximum, if set, are the zone's own. The other zones share what
	// is left of the pool's. All zones together must stay within the pool's.
	Minimum, Maximum *int32
	// NodeLabels start as a copy of the pool's.
	NodeLabels map[string]string
	// NodeTemplate tells the autoscaler what a node offers. It starts with the
	// pool's capacity, or else with that of the CloudProfile's machine type.
	// Its VirtualCapacity is the pool's, and so may be nil.
	NodeTemplate machinev1alpha1.NodeTemplate
	// ClassLabels go on the MachineClass. One that is no longer set stays there.
	ClassLabels map[string]string
	// SecretData goes into the class secret, beside the user data. An entry
	// "userData" takes the place of the pool's. One that is no longer set is
	// removed, and keys that others have written stay.
	SecretData map[string][]byte

	images              *imageLog
	defaultArchitecture string
}

// NewFactory returns the factory of a provider's delegates. c must not cache
// Secrets or MachineClasses: see ManagerOptions in package actuator/controller.
//
// spec returns the providerSpec of a zone's MachineClass, as a value that
// encodes to a JSON object. Reconcile, Restore, Plan and Delete call it for each
// pool and zone, so it must change nothing but its Zone. Its error ends the
// operation before a class is written. Nothing else reads a pool's providerConfig,
// so Migrate and ForceDelete work with a broken one.
func NewFactory[Config, Spec any](c client.Client, spec func(context.Context, *Zone[Config]) (Spec, error), opts ...Option) delegate.Factory {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	return delegate.FactoryFunc(func(_ context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		if c == nil || spec == nil || worker == nil {
			return nil, errors.New("a pools delegate needs a client, a spec function and a Worker")
		}
		if s.naming < ZoneIndex || s.naming > AlwaysZoneIndex {
			return nil, fmt.Errorf("there is no naming scheme %d: give WithNaming one of the package's constants", s.naming)
		}
		d := &poolsDelegate{settings: s, client: c, worker: worker, cluster: cluster}
		d.describe = func(ctx context.Context, pool extensionsv1alpha1.WorkerPool) ([]group, error) {
			return describe(d.shared.attach(ctx), d, pool, spec)
		}
		if s.listVMs != nil {
			return listingDelegate{d}, nil
		}
		return d, nil
	})
}

type poolsDelegate struct {
	settings
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	// describe hides the provider's types from the rest of the delegate.
	describe func(context.Context, extensionsv1alpha1.WorkerPool) ([]group, error)

	shared sharedValues
	groups []group
	images *imageLog // nil until the groups are generated
}

// group is what is generated for one zone of one pool.
type group struct {
	pool       extensionsv1alpha1.WorkerPool
	zone, hash string
	slot       int32
	// minimum and maximum are the zone's own, if it has them.
	minimum, maximum *int32
	deployment       delegate.MachineDeployment
	class            *machinev1alpha1.MachineClass
	secretData       map[string][]byte
}

// generate runs at the first use, not in the factory, so that it sees what a
// pre hook has put into the Worker's status.
func (d *poolsDelegate) generate(ctx context.Context) error {
	if d.images != nil {
		return nil
	}
	live := &machines.Objects{}
	if slices.ContainsFunc(d.worker.Spec.Pools, func(pool extensionsv1alpha1.WorkerPool) bool { return d.naming.zones(pool)[0] != "" }) {
		var err error
		if live, err = machines.Read(ctx, d.client, d.worker.Namespace, machines.Classes); err != nil {
			return err
		}
	}
	d.groups, d.images = nil, &imageLog{}
	for _, pool := range d.worker.Spec.Pools {
		groups, err := d.place(ctx, pool, live.Classes)
		if err != nil {
			d.images = nil
			return fmt.Errorf("pool %q: %w", pool.Name, err)
		}
		d.groups = append(d.groups, groups...)
	}
	return nil
}

// GenerateMachineDeployments implements [delegate.WorkerDelegate].
func (d *poolsDelegate) GenerateMachineDeployments(ctx context.Context) (delegate.MachineDeployments, error) {
	if err := d.generate(ctx); err != nil {
		return nil, err
	}
	deployments := make(delegate.MachineDeployments, len(d.groups))
	for i, g := range d.groups {
		deployments[i] = g.deployment
	}
	return deployments, nil
}
