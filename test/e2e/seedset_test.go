package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	core "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	seedmanagement "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/actuator/seedset"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

func TestSeedSetLife(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), startGarden(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "garden-"}}
	require.NoError(t, c.Create(ctx, namespace))
	gardenlet := &simulatedGardenlet{Client: c, namespace: namespace.Name, failOnce: "set-1"}
	await := func(check func() error) {
		t.Helper()
		realWorld.Eventually(t, func() error { return errors.Join(gardenlet.work(ctx), check()) })
	}

	labels := map[string]string{"set": "set"}
	set := &seedmanagement.ManagedSeedSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "set"}}
	set.Spec.Replicas = new(int32(0))
	set.Spec.Selector.MatchLabels, set.Spec.Template.Labels, set.Spec.ShootTemplate.Labels = labels, labels, labels
	set.Spec.ShootTemplate.Spec.DNS = &core.DNS{Domain: new("replica-name.example.com")}
	set.Spec.Template.Spec.Gardenlet.Config.Raw = []byte(`{"seedConfig":{"spec":{"ingress":{"domain":"ingress.replica-name.example.com"}}}}`)
	require.NoError(t, c.Create(ctx, set))
	key := client.ObjectKeyFromObject(set)
	scale := func(size int32) {
		t.Helper()
		require.NoError(t, c.Patch(ctx, set, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, size))))
		await(func() error {
			err := c.Get(ctx, key, set)
			if s := set.Status; s.ObservedGeneration != set.Generation || s.Replicas != size || s.ReadyReplicas != size || s.PendingReplica != nil {
				return errors.Join(err, fmt.Errorf("not settled at %d: %+v", size, s))
			}
			return err
		})
	}
	events := func(reasons ...string) error {
		var list eventsv1.EventList
		err := c.List(ctx, &list, client.InNamespace(key.Namespace))
		for _, reason := range reasons {
			if !slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Regarding.UID == set.UID && e.Type+" "+e.Reason == reason }) {
				err = errors.Join(err, fmt.Errorf("no event %q", reason))
			}
		}
		return err
	}

	scale(0)
	require.Equal(t, []string{"gardener"}, set.Finalizers)
	scale(3)
	require.Equal(t, []string{"created set-0", "registered set-0", "failed set-1", "created set-1", "registered set-1", "created set-2", "registered set-2"}, gardenlet.done)
	require.EqualValues(t, 3, set.Status.NextReplicaNumber)
	shoot, managedSeed, last := &core.Shoot{}, &seedmanagement.ManagedSeed{}, client.ObjectKey{Namespace: key.Namespace, Name: "set-2"}
	require.NoError(t, errors.Join(c.Get(ctx, last, shoot), c.Get(ctx, last, managedSeed)))
	require.Equal(t, "set-2.example.com", *shoot.Spec.DNS.Domain)
	require.Contains(t, string(managedSeed.Spec.Gardenlet.Config.Raw), "ingress.set-2.example.com")

	// Were it not occupied, the lowest ordinal would go first.
	tenant := &core.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: key.Namespace}, Spec: core.ShootSpec{SeedName: new("set-0")}}
	require.NoError(t, c.Create(ctx, tenant))
	gardenlet.done = nil
	scale(1)
	require.Equal(t, []string{"deregistered set-1", "deleted set-1", "deregistered set-2", "deleted set-2"}, gardenlet.done)

	gardenlet.done = nil
	require.NoError(t, c.Delete(ctx, set))
	await(func() error {
		if err := c.Get(ctx, key, set); err != nil || set.Status.ObservedGeneration != set.Generation {
			return errors.Join(err, errors.New("the deletion has not been seen"))
		}
		return events("Warning ReconcileError")
	})
	require.Empty(t, gardenlet.done)
	require.Nil(t, set.Status.PendingReplica)

	require.NoError(t, c.Delete(ctx, tenant))
	await(func() error {
		if err := c.Get(ctx, key, set); !apierrors.IsNotFound(err) {
			return errors.Join(err, fmt.Errorf("the set is still there: %+v", set.Status))
		}
		return events("Normal CreatingShoot", "Normal RetryingShootReconciliation", "Normal CreatingManagedSeed", "Normal DeletingManagedSeed", "Normal DeletingShoot")
	})
	require.Equal(t, []string{"deregistered set-0", "deleted set-0"}, gardenlet.done)
}

// startGarden serves Gardener's kinds from one of the API servers, and runs the
// controller. Its scheme is its own, because other tests are reading the world's.
func startGarden(t *testing.T) client.Client {
	server := realWorld.Seed(scenario.SeedB).Admin().Config
	// Gardener's packages register these kinds for protobuf, which CRDs do not speak.
	server.ContentType = runtime.ContentTypeJSON
	_, err := envtest.InstallCRDs(server, envtest.CRDInstallOptions{MaxTime: time.Minute, CRDs: []*apiextensionsv1.CustomResourceDefinition{
		schemalessCRD(seedmanagement.SchemeGroupVersion, "ManagedSeedSet", apiextensionsv1.NamespaceScoped),
		schemalessCRD(seedmanagement.SchemeGroupVersion, "ManagedSeed", apiextensionsv1.NamespaceScoped),
		schemalessCRD(core.SchemeGroupVersion, "Shoot", apiextensionsv1.NamespaceScoped),
		schemalessCRD(core.SchemeGroupVersion, "Seed", apiextensionsv1.ClusterScoped),
	}})
	require.NoError(t, err)
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), eventsv1.AddToScheme(scheme), seedset.AddToScheme(scheme)))
	mgr, err := manager.New(server, manager.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(t, err)
	require.NoError(t, seedset.Add(mgr))
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return kube.Live(mgr)
}

func schemalessCRD(version schema.GroupVersion, kind string, scope apiextensionsv1.ResourceScope) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + version.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: version.Group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version.Version, Served: true, Storage: true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// simulatedGardenlet takes each Shoot and ManagedSeed one step further whenever it works.
type simulatedGardenlet struct {
	client.Client
	namespace string
	// failOnce names the Shoot whose creation fails until it is retried.
	failOnce string
	done     []string
}

func (g *simulatedGardenlet) work(ctx context.Context) error {
	var shoots core.ShootList
	var managedSeeds seedmanagement.ManagedSeedList
	err := errors.Join(g.List(ctx, &shoots, client.InNamespace(g.namespace)), g.List(ctx, &managedSeeds, client.InNamespace(g.namespace)))
	for _, shoot := range kube.Pointers(shoots.Items) {
		err = errors.Join(err, g.serveShoot(ctx, shoot))
	}
	for _, managedSeed := range kube.Pointers(managedSeeds.Items) {
		err = errors.Join(err, g.serveManagedSeed(ctx, managedSeed))
	}
	return err
}

func (g *simulatedGardenlet) note(what string, object client.Object, err error) error {
	if err == nil {
		g.done = append(g.done, what+" "+object.GetName())
	}
	return err
}

func (g *simulatedGardenlet) serveShoot(ctx context.Context, shoot *core.Shoot) error {
	const operation = "gardener.cloud/operation"
	report := func(state core.LastOperationState) error {
		shoot.Status = core.ShootStatus{ObservedGeneration: shoot.Generation, LastOperation: &core.LastOperation{Type: core.LastOperationTypeCreate, State: state}}
		return g.Status().Update(ctx, shoot)
	}
	switch last := shoot.Status.LastOperation; {
	case shoot.DeletionTimestamp != nil:
		if shoot.Annotations["confirmation.gardener.cloud/deletion"] != "true" {
			return fmt.Errorf("the deletion of %s is not confirmed", shoot.Name)
		}
		shoot.Finalizers = nil
		return g.note("deleted", shoot, g.Update(ctx, shoot))
	case controllerutil.AddFinalizer(shoot, "gardenlet"):
		shoot.Labels["shoot.gardener.cloud/status"] = "healthy"
		return g.Update(ctx, shoot)
	case last == nil && shoot.Name == g.failOnce:
		return g.note("failed", shoot, report(core.LastOperationStateFailed))
	case last == nil, last.State == core.LastOperationStateFailed && shoot.Annotations[operation] == "retry":
		return g.note("created", shoot, report(core.LastOperationStateSucceeded))
	case shoot.Annotations[operation] != "":
		delete(shoot.Annotations, operation)
		return g.Update(ctx, shoot)
	}
	return nil
}

func (g *simulatedGardenlet) serveManagedSeed(ctx context.Context, managedSeed *seedmanagement.ManagedSeed) error {
	seed := &core.Seed{ObjectMeta: metav1.ObjectMeta{Name: managedSeed.Name}}
	switch {
	case managedSeed.DeletionTimestamp != nil:
		managedSeed.Finalizers = nil
		return errors.Join(client.IgnoreNotFound(g.Delete(ctx, seed)), g.note("deregistered", managedSeed, g.Update(ctx, managedSeed)))
	case controllerutil.AddFinalizer(managedSeed, "gardenlet"):
		return errors.Join(client.IgnoreAlreadyExists(g.Create(ctx, seed)), g.Update(ctx, managedSeed))
	case managedSeed.Status.ObservedGeneration != managedSeed.Generation:
		managedSeed.Status.ObservedGeneration = managedSeed.Generation
		managedSeed.Status.Conditions = []core.Condition{{Type: seedmanagement.SeedRegistered, Status: core.ConditionTrue}}
		return g.note("registered", managedSeed, g.Status().Update(ctx, managedSeed))
	}
	// The Seed is ready last, so that only the watch on Seeds can move the set on.
	if err := g.Get(ctx, client.ObjectKeyFromObject(seed), seed); err != nil || seed.Status.ObservedGeneration == seed.Generation {
		return err
	}
	seed.Status = core.SeedStatus{ObservedGeneration: seed.Generation, Conditions: []core.Condition{
		{Type: core.GardenletReady, Status: core.ConditionTrue}, {Type: core.SeedSystemComponentsHealthy, Status: core.ConditionTrue},
	}}
	return g.Status().Update(ctx, seed)
}
