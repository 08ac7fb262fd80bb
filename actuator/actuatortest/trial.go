package actuatortest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/lifecycle"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/rollout"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// trialTimeout is reached only by a wait that would never end: the simulator has
// done all that it can before a wait begins.
const trialTimeout = 3 * time.Second

// trial is a copy of the sample in a seed of its own.
type trial struct {
	*suite
	cloud   *Cloud
	client  client.Client
	worker  *extensionsv1alpha1.Worker
	cluster *delegate.Cluster
	owner   state.Owner
}

// newTrial stores the sample, with a machine in each zone, after the given
// changes to its first pool.
func (s *suite) newTrial(ctx context.Context, changes ...func(*extensionsv1alpha1.WorkerPool)) (*trial, error) {
	if err := s.driver.deleteAll(ctx); err != nil {
		return nil, err
	}
	for _, cloud := range s.cloudChecks {
		cloud.reset()
	}
	worker := s.sample.DeepCopy()
	for i := range worker.Spec.Pools {
		pool := &worker.Spec.Pools[i]
		pool.Minimum = int32(max(len(pool.Zones), 1))
		pool.Maximum = 3 * pool.Minimum
	}
	for _, change := range changes {
		change(&worker.Spec.Pools[0])
	}
	cloud := NewCloud()
	cloud.driver = s.driver
	return s.place(ctx, worker, cloud)
}

func (s *suite) place(ctx context.Context, from *extensionsv1alpha1.Worker, cloud *Cloud) (*trial, error) {
	seed := NewSeed(s.schemes...)
	t := &trial{suite: s, cloud: cloud, owner: state.OwnerExtension, client: seed.Client(), cluster: copyCluster(s.cluster), worker: &extensionsv1alpha1.Worker{
		ObjectMeta: metav1.ObjectMeta{Namespace: from.Namespace, Name: from.Name, Labels: maps.Clone(from.Labels), Annotations: lifecycle.WithoutMarks(from.Annotations)},
		Spec:       *from.Spec.DeepCopy(),
	}}
	t.worker.Spec.SecretRef.Namespace = cmp.Or(t.worker.Spec.SecretRef.Namespace, from.Namespace)
	normalize(&t.worker.Spec)
	standIns, err := Surroundings(t.worker, t.cluster)
	if err := cmp.Or(err, seed.Host(ctx, from.Namespace, cloud)); err != nil {
		return nil, err
	}
	for _, object := range slices.Concat(s.objects, standIns, []client.Object{t.worker}) {
		stored := object.DeepCopyObject().(client.Object)
		stored.SetResourceVersion("")
		if err := t.client.Create(ctx, stored); client.IgnoreAlreadyExists(err) != nil {
			return nil, finding("register its type with WithScheme", "%s cannot be stored: %w", kube.Describe(object), err)
		}
	}
	return t, nil
}

func copyCluster(c *delegate.Cluster) *delegate.Cluster {
	return &delegate.Cluster{ObjectMeta: *c.ObjectMeta.DeepCopy(), CloudProfile: c.CloudProfile.DeepCopy(), Seed: c.Seed.DeepCopy(), Shoot: c.Shoot.DeepCopy()}
}

// running is newTrial after a Reconcile.
func (s *suite) running(ctx context.Context, changes ...func(*extensionsv1alpha1.WorkerPool)) (*trial, error) {
	t, err := s.newTrial(ctx, changes...)
	if err != nil {
		return nil, err
	}
	return t, t.reconcile(ctx)
}

// runningUnder is running with the given owner of the machine state.
func (s *suite) runningUnder(ctx context.Context, owner state.Owner) (*trial, error) {
	t, err := s.newTrial(ctx)
	if err != nil {
		return nil, err
	}
	t.setOwner(owner)
	if owner == state.OwnerGardenlet {
		if err := mcm.Start(ctx, t.client, t.worker.Namespace); err != nil {
			return nil, err
		}
	}
	return t, t.reconcile(ctx)
}

func (t *trial) setOwner(owner state.Owner) {
	t.owner = owner
	if owner == state.OwnerGardenlet && t.cluster.Shoot != nil {
		t.cluster.Shoot.Status.Gardener.Version = cmp.Or(t.cluster.Shoot.Status.Gardener.Version, gardenletVersion)
	}
}

// store writes the spec that a check has changed.
func (t *trial) store(ctx context.Context) error {
	normalize(&t.worker.Spec)
	return workers.Update(ctx, t.client, t.worker, func(live *extensionsv1alpha1.Worker) error {
		t.worker.Spec.DeepCopyInto(&live.Spec)
		return nil
	})
}

type operation func(*actuator.Actuator, context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error

// run calls a new actuator with a new factory, as after a restart.
func (t *trial) run(ctx context.Context, c client.Client, op operation) error {
	a := actuator.New(c, t.newFactory(c), actuator.WithOwner(t.owner), actuator.WithTimeout(trialTimeout))
	return op(a, steps.WithLimit(ctx, 1), logr.Discard(), t.worker, t.cluster)
}

func (t *trial) reconcile(ctx context.Context) error {
	if err := t.run(ctx, t.client, (*actuator.Actuator).Reconcile); err != nil {
		return finding("make the delegate accept this Worker, or give the suite what it reads with WithCluster and WithObjects", "Reconcile failed: %w", err)
	}
	return nil
}

func (t *trial) generate(ctx context.Context) (delegate.MachineDeployments, error) {
	_, wanted, err := t.prepare(ctx)
	return wanted, err
}

// prepare takes a new delegate up to its deployments. It runs the pre hook too,
// because names may depend on what that finds out.
func (t *trial) prepare(ctx context.Context) (delegate.WorkerDelegate, delegate.MachineDeployments, error) {
	d, err := t.newFactory(t.client).WorkerDelegate(ctx, t.worker, t.cluster)
	if hook, ok := d.(delegate.PreReconcileHook); ok && err == nil {
		err = hook.PreReconcileHook(ctx)
	}
	var wanted delegate.MachineDeployments
	if err == nil {
		wanted, err = rollout.Generate(ctx, d, t.worker)
	}
	if err != nil {
		return nil, nil, finding("return one valid deployment for each pool and zone, or give the suite what the delegate reads with WithCluster and WithObjects", "%w", err)
	}
	return d, wanted, nil
}

// generate returns the deployments of a new trial.
func (s *suite) generate(ctx context.Context, changes ...func(*extensionsv1alpha1.WorkerPool)) (delegate.MachineDeployments, error) {
	t, err := s.newTrial(ctx, changes...)
	if err != nil {
		return nil, err
	}
	return t.generate(ctx)
}

// comparison has the deployments of one Worker before and after a change.
type comparison struct {
	before, after delegate.MachineDeployments
	// touched has the pools whose spec has changed.
	touched sets.Set[string]
}

// compare changes a Worker that already has a providerStatus, as a user does.
func (s *suite) compare(ctx context.Context, change workerChange) (comparison, error) {
	t, err := s.newTrial(ctx)
	if err != nil {
		return comparison{}, err
	}
	c := comparison{touched: sets.New[string]()}
	if c.before, err = t.generate(ctx); err != nil {
		return comparison{}, err
	}
	old := t.worker.DeepCopy().Spec.Pools
	change.apply(t.worker)
	for i, pool := range t.worker.Spec.Pools {
		if i >= len(old) || !sameJSON(old[i], pool) {
			c.touched.Insert(pool.Name)
		}
	}
	if err := t.store(ctx); err != nil {
		return comparison{}, fmt.Errorf("storing the sample after changing %s: %w", change.name, err)
	}
	c.after, err = t.generate(ctx)
	return c, err
}

func (t *trial) objects(ctx context.Context) (*machines.Objects, error) {
	return machines.ReadOwned(ctx, t.client, t.worker, machines.All)
}

func (s *suite) ofFirstPool(all delegate.MachineDeployments) delegate.MachineDeployments {
	return kube.Filter(all, func(d delegate.MachineDeployment) bool { return d.PoolName == s.sample.Spec.Pools[0].Name })
}
