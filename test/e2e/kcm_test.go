//go:build kcm

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/migrate"
	"github.com/workerkit/workerkit/test/internal/mcm"
)

// TestWithControllerManager changes both seeds for all tests, so make kcm runs it alone.
func TestWithControllerManager(t *testing.T) {
	for _, seed := range []scenario.Seed{scenario.SeedA, scenario.SeedB} {
		realWorld.Seed(seed).StartControllerManager(t)
	}
	for _, seed := range []scenario.Seed{scenario.SeedA, scenario.SeedB} {
		requireGarbageCollector(t, realWorld.Seed(seed).Client)
	}
	for name, test := range map[string]func(*testing.T){
		"extension-owned/there and back":                               thereAndBack,
		"extension-owned/namespace deleted before the seal":            namespaceDeletedAt(scenario.SeedA, "list", "Pod"),
		"extension-owned/namespace deleted after the seal":             namespaceDeletedAt(scenario.SeedA, "delete", "MachineClass"),
		"extension-owned/namespace deleted during the release":         namespaceDeletedAt(scenario.SeedA, "delete", "Machine"),
		"extension-owned/namespace deleted during the replay":          namespaceDeletedAt(scenario.SeedB, "create", "Machine"),
		"under a gardenlet/clean":                                      func(t *testing.T) { moveUnderGardenlet(t, false) },
		"under a gardenlet/namespace deleted after the state is saved": func(t *testing.T) { moveUnderGardenlet(t, true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func thereAndBack(t *testing.T) {
	m := newCollectedMove(t, scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 4, 4, "a", "b")))
	m.from.Deploy()
	m.takeStock()
	for _, way := range [][2]*scenario.Site{{m.from, m.to}, {m.to, m.from}} {
		_, err := component.Move(t.Context(), m.from.Key().Name, way[0].Location, way[1].Location)
		require.NoError(t, err)
		m.requireArrived(way[1])
	}
	deleteNamespace(t, m.to)
	requireNamespaceGone(t, m.to)
	m.requireArrived(m.from)
}

// namespaceDeletedAt holds an extension at its first such call of the move, until
// the namespace controller has deleted all that it can in the source.
func namespaceDeletedAt(seed scenario.Seed, verb, kind string) func(*testing.T) {
	return func(t *testing.T) {
		shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 4, 4, "a", "b"))
		shoot.Type = "collected"
		m := newCollectedMove(t, shoot)
		hold := &holdAt{verb: verb, kind: kind, reached: make(chan struct{}), resume: make(chan struct{})}
		builds := [2]build{ourBuild, ourBuild}
		builds[seed] = hold.build
		serve(t, scenario.SeedA, m.from, builds[scenario.SeedA])
		serve(t, scenario.SeedB, m.to, builds[scenario.SeedB])
		m.from.Deploy()
		m.takeStock()

		hold.armed.Store(true)
		moved := make(chan error, 1)
		go func() {
			_, err := component.Move(t.Context(), m.from.Key().Name, m.from.Location, m.to.Location)
			moved <- err
		}()
		select {
		case <-hold.reached:
		case err := <-moved:
			require.FailNow(t, "the move has ended without that call", "%v", err)
		}
		deleteNamespace(t, m.from)
		close(hold.resume)

		require.NoError(t, <-moved)
		m.requireArrived(m.to)
		requireNamespaceGone(t, m.from)
	}
}

// moveUnderGardenlet takes gardenlet's steps in its order. It deletes the namespace
// last, and somebody else may do so early.
func moveUnderGardenlet(t *testing.T, early bool) {
	ctx, m := t.Context(), newCollectedMove(t, scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 4, 4, "a", "b")).UnderGardenlet())
	m.from.StartMCM()
	reconcile(t, m.from, gardenletComponent(m.from))
	m.takeStock()

	reportShootOperation(m.from, gardencorev1beta1.LastOperationTypeMigrate)
	m.from.StopMCM()
	require.NoError(t, m.from.Client.Delete(ctx, mcm.NewDeployment(m.from.Namespace)))
	source := gardenletComponent(m.from)
	require.NoError(t, source.Migrate(ctx))
	require.NoError(t, source.WaitMigrate(ctx))
	migrated, saved := m.from.Worker(), saveShootState(t, m.from)
	if early {
		deleteNamespace(t, m.from)
	}
	destroy(t, source)
	_, err := migrate.ReleaseUnsaved(ctx, m.from.Client, migrated)
	require.NoError(t, err)
	if !early {
		deleteNamespace(t, m.from)
	}
	requireNamespaceGone(t, m.from)

	reportShootOperation(m.to, gardencorev1beta1.LastOperationTypeRestore)
	destination := gardenletComponent(m.to)
	require.NoError(t, destination.Restore(ctx, saved))
	require.NoError(t, destination.Wait(ctx))
	m.requireArrived(m.to)
}

func reportShootOperation(site *scenario.Site, kind gardencorev1beta1.LastOperationType) {
	site.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: kind, State: gardencorev1beta1.LastOperationStateProcessing}
	site.Supply()
}

// collectedMove is a move between seeds that collect garbage.
type collectedMove struct {
	t        *testing.T
	from, to *scenario.Site
	ids      map[string]string
	before   actuatortest.Ledger
}

func newCollectedMove(t *testing.T, shoot *scenario.Shoot) *collectedMove {
	return &collectedMove{t: t, from: shoot.In(scenario.SeedA), to: shoot.In(scenario.SeedB)}
}

func (m *collectedMove) takeStock() {
	m.ids, m.before = m.from.Machines(), m.from.Cloud.Ledger()
	require.Len(m.t, m.ids, 4)
}

func (m *collectedMove) requireArrived(site *scenario.Site) {
	m.t.Helper()
	site.Settle()
	requireGarbageCollector(m.t, site.Client)
	site.RequireUntouched(m.before)
	for _, machine := range site.Objects().Machines {
		assert.Nil(m.t, machine.DeletionTimestamp, machine.Name)
	}
	assert.Equal(m.t, m.ids, site.Machines())
}

// holdAt makes an extension wait before its first call of a verb on a kind, once it is armed.
type holdAt struct {
	verb, kind      string
	armed, held     atomic.Bool
	reached, resume chan struct{}
}

func (h *holdAt) build(_ context.Context, mgr manager.Manager, workerType string) error {
	direct, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme()})
	if err != nil {
		return err
	}
	c := intercept.Client(direct, func(ctx context.Context, call intercept.Call, do func() error) error {
		if h.armed.Load() && call.Verb == h.verb && call.Kind == h.kind {
			if !h.held.Swap(true) {
				close(h.reached)
			}
			select {
			case <-h.resume:
			case <-ctx.Done():
			}
		}
		return do()
	})
	return controller.Add(mgr, workerType, actuator.New(c, provider.NewFactory(c)))
}

// deleteNamespace returns when the namespace controller has gone over all of its
// content once. It first waits for MCM to end, because deleting the namespace of
// a running MCM is how a Shoot's VMs are deleted.
func deleteNamespace(t *testing.T, site *scenario.Site) {
	t.Helper()
	site.Eventually(func() error {
		var pods corev1.PodList
		if err := site.Client.List(t.Context(), &pods, client.InNamespace(site.Namespace)); err != nil || len(pods.Items) == 0 {
			return err
		}
		return errors.New("MCM still runs")
	})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: site.Namespace}}
	require.NoError(t, site.Client.Delete(t.Context(), namespace))
	site.Eventually(func() error {
		if err := site.Client.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace); err != nil {
			return client.IgnoreNotFound(err)
		}
		if !slices.ContainsFunc(namespace.Status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == corev1.NamespaceFinalizersRemaining }) {
			return errors.New("the namespace controller has not reported yet")
		}
		return nil
	})
}

func requireNamespaceGone(t *testing.T, site *scenario.Site) {
	t.Helper()
	requireGone(t, site.Client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: site.Namespace}})
}

// requireGarbageCollector returns when an object that was created after all others
// has been collected, because its owner does not exist.
func requireGarbageCollector(t *testing.T, c client.Client) {
	t.Helper()
	orphan := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceDefault, GenerateName: "orphan-",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "machine.sapcloud.io/v1alpha1", Kind: "MachineSet", Name: "gone", UID: "gone"}},
	}}
	require.NoError(t, c.Create(t.Context(), orphan))
	requireGone(t, c, orphan)
}

func requireGone(t *testing.T, c client.Client, object client.Object) {
	t.Helper()
	realWorld.Eventually(t, func() error {
		err := c.Get(t.Context(), client.ObjectKeyFromObject(object), object)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("still there: %v", object))
	})
}
