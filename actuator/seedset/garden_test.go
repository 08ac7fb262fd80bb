package seedset_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	seedmanagementconstants "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1/constants"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/seedset"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/intercept"
)

type (
	managedSeedSet = seedmanagementv1alpha1.ManagedSeedSet
	managedSeed    = seedmanagementv1alpha1.ManagedSeed
)

const protect = seedmanagementconstants.AnnotationProtectFromDeletion

func newSet(replicas int32) *managedSeedSet {
	match := map[string]string{"set": "eu"}
	set := &managedSeedSet{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "eu"}}
	set.Spec.Replicas, set.Spec.Selector.MatchLabels = &replicas, match
	set.Spec.ShootTemplate.Labels, set.Spec.Template.Labels = match, match
	set.Spec.ShootTemplate.Spec.DNS = &gardencorev1beta1.DNS{Domain: new("replica-name.example.com")}
	set.Spec.Template.Spec.Gardenlet.Config.Raw = []byte(`{"later":9007199254740993,"seedConfig":{"spec":{"ingress":{"domain":"ingress.replica-name.example.com"}}}}`)
	return set
}

// garden is a garden cluster in memory with one set, and a gardenlet that acts on
// request.
type garden struct {
	t       *testing.T
	cluster *actuatortest.Seed
	client.Client
	set      *managedSeedSet
	recorder *events.FakeRecorder
	opts     []seedset.Option
	// writing makes the two writes of a change one, as a controller sees it.
	writing sync.Mutex
}

// gated is a manager whose controller begins no pass in the middle of a change.
type gated struct {
	manager.Manager
	garden *garden
}

func (m gated) GetAPIReader() client.Reader {
	return intercept.Client(m.garden.Client, func(_ context.Context, _ intercept.Call, do func() error) error {
		m.garden.writing.Lock()
		defer m.garden.writing.Unlock()
		return do()
	})
}

func newGarden(t *testing.T, replicas int32, opts ...seedset.Option) *garden {
	g := &garden{t: t, cluster: actuatortest.NewSeed(seedset.AddToScheme), set: newSet(replicas), recorder: events.NewFakeRecorder(10000)}
	g.Client, g.opts = g.cluster.Client(), append(opts, seedset.WithRecorder(g.recorder))
	g.must(g.Create(t.Context(), g.set))
	return g
}

func (g *garden) must(err error) {
	g.t.Helper()
	require.NoError(g.t, err)
}

// pass reconciles once, stores the status, and returns the event's reason.
func (g *garden) pass() (event string, err error) {
	g.t.Helper()
	before := g.set.DeepCopy()
	status, _, err := seedset.New(g.Client, g.opts...).Reconcile(g.t.Context(), logr.Discard(), g.set)
	require.Equal(g.t, before, g.set, "the set is never changed")
	g.set.Status = *status
	g.must(g.Status().Update(g.t.Context(), g.set))
	if len(g.recorder.Events) > 0 {
		event = strings.Fields(<-g.recorder.Events)[1]
	}
	return event, err
}

func (g *garden) step() string {
	g.t.Helper()
	event, err := g.pass()
	g.must(err)
	return event
}

// change reads an object, and writes what edit does to it, status and all.
func change[T client.Object](g *garden, object T, edit func(T)) {
	g.t.Helper()
	g.writing.Lock()
	defer g.writing.Unlock()
	ctx := g.t.Context()
	g.must(g.Get(ctx, client.ObjectKeyFromObject(object), object))
	edit(object)
	edited := object.DeepCopyObject().(T)
	g.must(g.Update(ctx, object))
	edited.SetResourceVersion(object.GetResourceVersion())
	g.must(client.IgnoreNotFound(g.Status().Update(ctx, edited)))
	g.must(client.IgnoreNotFound(g.Get(ctx, client.ObjectKeyFromObject(object), object)))
}

func (g *garden) resize(replicas int32) {
	change(g, g.set, func(s *managedSeedSet) { s.Spec.Replicas = &replicas })
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "garden", Name: name} }

func (g *garden) shoots() []*gardencorev1beta1.Shoot {
	var list gardencorev1beta1.ShootList
	g.must(g.List(g.t.Context(), &list, client.InNamespace("garden")))
	return kube.Pointers(list.Items)
}

func (g *garden) managedSeeds() []*managedSeed {
	var list seedmanagementv1alpha1.ManagedSeedList
	g.must(g.List(g.t.Context(), &list, client.InNamespace("garden")))
	return kube.Pointers(list.Items)
}

// report has gardenlet take up the Shoot, and get so far with it.
func (g *garden) report(name string, outcome gardencorev1beta1.LastOperationState) {
	change(g, &gardencorev1beta1.Shoot{ObjectMeta: named(name)}, func(s *gardencorev1beta1.Shoot) {
		delete(s.Annotations, v1beta1constants.GardenerOperation)
		s.Status.ObservedGeneration, s.Status.LastOperation = s.Generation, &gardencorev1beta1.LastOperation{Type: "Reconcile", State: outcome}
		switch {
		case s.DeletionTimestamp == nil:
			s.Finalizers = []string{"gardener"}
			metav1.SetMetaDataLabel(&s.ObjectMeta, v1beta1constants.ShootStatus, "healthy")
		case outcome == "Succeeded":
			s.Finalizers = nil
		default:
			s.Status.LastOperation.Type = "Delete"
		}
	})
}

func conditions(kinds ...gardencorev1beta1.ConditionType) (all []gardencorev1beta1.Condition) {
	for _, kind := range kinds {
		all = append(all, gardencorev1beta1.Condition{Type: kind, Status: gardencorev1beta1.ConditionTrue})
	}
	return all
}

// register has gardenlet bring a ManagedSeed about, or finish its deletion.
func (g *garden) register(name string) {
	ms, seed := &managedSeed{ObjectMeta: named(name)}, &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: name}}
	change(g, ms, func(ms *managedSeed) {
		ms.Status = seedmanagementv1alpha1.ManagedSeedStatus{ObservedGeneration: ms.Generation, Conditions: conditions(seedmanagementv1alpha1.SeedRegistered)}
		ms.Finalizers = nil
		if ms.DeletionTimestamp == nil {
			ms.Finalizers = []string{"gardener"}
		}
	})
	if ms.DeletionTimestamp != nil {
		g.must(client.IgnoreNotFound(g.Delete(g.t.Context(), seed)))
		return
	}
	g.must(client.IgnoreAlreadyExists(g.Create(g.t.Context(), seed)))
	change(g, seed, func(s *gardencorev1beta1.Seed) {
		s.Status.ObservedGeneration, s.Status.Conditions = s.Generation, conditions(gardencorev1beta1.GardenletReady, gardencorev1beta1.SeedSystemComponentsHealthy)
	})
}

// gardenlet has everything succeed.
func (g *garden) gardenlet() {
	for _, s := range g.shoots() {
		g.report(s.Name, "Succeeded")
	}
	for _, ms := range g.managedSeeds() {
		g.register(ms.Name)
	}
}

// settle goes on until a pass has nothing to do.
func (g *garden) settle() {
	for passes := 0; g.step() != ""; passes++ {
		require.Less(g.t, passes, 100)
		g.gardenlet()
	}
}

func (g *garden) protect(name string) {
	change(g, &gardencorev1beta1.Shoot{ObjectMeta: named(name)}, func(s *gardencorev1beta1.Shoot) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, protect, "true") })
}

func (g *garden) occupy(seed string) *gardencorev1beta1.Shoot {
	guest := &gardencorev1beta1.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: "garden-shop", Name: "on-" + seed}, Spec: gardencorev1beta1.ShootSpec{SeedName: &seed}}
	g.must(client.IgnoreAlreadyExists(g.Create(g.t.Context(), guest)))
	return guest
}
