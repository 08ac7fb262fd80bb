package controller_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
)

// These tests run a real manager on a clock of their own. A sleep moves that
// clock on, and returns when all goroutines have come to rest.

type extension struct {
	*actuator.Actuator
	// before, if set, runs ahead of each Reconcile, and its error replaces it.
	before     func(context.Context) error
	reconciles atomic.Int32
}

func (e *extension) Reconcile(ctx context.Context, log logr.Logger, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	e.reconciles.Add(1)
	if e.before != nil {
		if err := e.before(ctx); err != nil {
			return err
		}
	}
	return e.Actuator.Reconcile(ctx, log, worker, cluster)
}

func start(r *rig.Rig, before func(context.Context) error, opts ...controller.Option) *extension {
	mgr, err := r.Seed.NewManager()
	require.NoError(r.T, err)
	e := &extension{Actuator: actuator.NewForManager(mgr, r.Factory, r.Options...), before: before}
	require.NoError(r.T, controller.Add(mgr, provider.Type, e, opts...))
	scenario.Start(r.T, mgr)
	pass(time.Second)
	return e
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func requireLast(r *rig.Rig, want string) *extensionsv1alpha1.Worker {
	r.T.Helper()
	worker := r.Worker()
	require.NotNil(r.T, worker.Status.LastOperation)
	require.Equal(r.T, want, fmt.Sprintf("%s/%s", worker.Status.LastOperation.Type, worker.Status.LastOperation.State), worker.Status.LastOperation.Description)
	return worker
}

// history records each version of the Worker from now on.
func history(r *rig.Rig) func() []*extensionsv1alpha1.Worker {
	mgr, err := r.Seed.NewManager()
	require.NoError(r.T, err)
	informer, err := mgr.GetCache().GetInformer(r.T.Context(), &extensionsv1alpha1.Worker{})
	require.NoError(r.T, err)
	var all []*extensionsv1alpha1.Worker
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, w any) { all = append(all, w.(*extensionsv1alpha1.Worker)) }})
	require.NoError(r.T, err)
	scenario.Start(r.T, mgr)
	pass(time.Second)
	return func() []*extensionsv1alpha1.Worker { return all }
}

func TestARequestIsServedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.Request("reconcile")
		e := start(r, func(context.Context) error {
			worker := requireLast(r, "Create/Processing")
			assert.Empty(t, workers.Request(worker), "the annotation goes before the work starts")
			assert.Contains(t, worker.Finalizers, controller.Finalizer)
			return nil
		})
		pass(time.Minute)
		worker := requireLast(r, "Create/Succeeded")
		assert.Equal(t, int32(100), worker.Status.LastOperation.Progress)
		assert.Equal(t, worker.Generation, worker.Status.ObservedGeneration)
		assert.Equal(t, int32(1), e.reconciles.Load())

		r.NewImage()
		pass(time.Minute)
		assert.Equal(t, int32(1), e.reconciles.Load(), "nobody has asked")
	})
}

func TestAnErrorIsReportedRetriedAfterItsDelayAndCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		failures := []error{
			delegate.RetryAfter(delegate.WithCodes(errors.New("100% of quota"), gardencorev1beta1.ErrorInfraQuotaExceeded), time.Hour),
			delegate.RetryAfter(errors.New("something else"), time.Hour),
			nil,
		}
		start(r, func(context.Context) (err error) {
			err, failures = failures[0], failures[1:]
			return err
		})
		pass(59 * time.Minute)
		worker := requireLast(r, "Create/Error")
		assert.Equal(t, "Create failed: 100% of quota", worker.Status.LastError.Description)
		assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, worker.Status.LastError.Codes)
		assert.Equal(t, worker.Generation, worker.Status.ObservedGeneration)

		pass(time.Hour)
		assert.Empty(t, r.Worker().Status.LastError.Codes, "a code does not outlive its error")
		pass(time.Hour)
		assert.Nil(t, requireLast(r, "Create/Succeeded").Status.LastError)
	})
}

func TestAPanicOrAnUnreadableClusterShowsInTheStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		start(r, func(context.Context) error { panic("index out of range") })
		assert.Contains(t, r.Worker().Status.LastError.Description, "index out of range")

		rig.Edit(r, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: r.Key.Namespace}}, func(c *extensionsv1alpha1.Cluster) {
			c.Spec.Shoot.Raw = []byte(`{"spec":1}`)
		})
		pass(time.Minute)
		assert.Contains(t, r.Worker().Status.LastError.Description, "spec.shoot cannot be decoded")
	})
}

func TestNothingIsWrittenForAWorkerThatIsNotDue(t *testing.T) {
	for name, prepare := range map[string]func(*rig.Rig){
		"wait-for-state": func(r *rig.Rig) { r.Request("wait-for-state") },
		"another type":   func(r *rig.Rig) { r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Type = "other" }) },
		"a failed Shoot": func(r *rig.Rig) {
			r.UnderGardenlet("v1.155.2")
			r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{State: gardencorev1beta1.LastOperationStateFailed}
			r.StoreCluster()
		},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.New(t)
			r.Request("reconcile")
			prepare(r)
			before := r.Worker()
			start(r, nil)
			pass(time.Minute)
			assert.Equal(t, before, r.Worker())
		})
	}
}

func TestANewerRequestCancelsAWaitAndRecordsNoError(t *testing.T) {
	for name, c := range map[string]struct {
		ask  func(*rig.Rig)
		want string
	}{
		"a new generation": {func(r *rig.Rig) { r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.Minimum, p.Maximum = 0, 0 }) }, "Create/Succeeded"},
		"a migration":      {func(r *rig.Rig) { r.Request("migrate") }, "Migrate/Succeeded"},
		"a deletion":       {func(r *rig.Rig) { require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Worker())) }, "Delete/Succeeded"},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.New(t)
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{"test/keep"} })
			r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
			versions := history(r)
			start(r, nil)
			requireLast(r, "Create/Processing")
			c.ask(r)
			pass(5 * time.Second)
			requireLast(r, c.want)
			for _, worker := range versions() {
				assert.Nil(t, worker.Status.LastError)
			}
		})
	}
}

func TestProgressIsWrittenOnChangeAndAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.Pool("cpu", 9, 9, "a", "b", "c"))
		r.UnderGardenlet("v1.155.2")
		r.StoreCluster()
		r.StartMCM()
		var heals []func()
		for n := range 9 {
			heals = append(heals, r.Cloud.Inject(actuatortest.Fault{Match: fmt.Sprintf("-m%04d", n+1), StallBoot: true}))
		}
		versions := history(r)
		start(r, nil)
		pass(time.Minute)
		quiet := len(versions())
		pass(time.Minute)
		assert.Len(t, versions(), quiet, "nothing has changed")

		for _, heal := range heals[:7] {
			heal()
			pass(time.Second)
		}
		pass(10 * time.Second)
		assert.Len(t, versions(), quiet+2)
		last := r.Worker().Status.LastOperation
		assert.Regexp(t, `^7 of 9 machines updated; waiting for shoot--test--demo-cpu-z\d \(\d machines? not available\)`, last.Description)
		assert.Equal(t, int32(77), last.Progress)
	})
}

func TestWaitingWorkersLeaveTheirSlotsToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
		var working, most atomic.Int32
		start(r, func(context.Context) error {
			most.Store(max(most.Load(), working.Add(1)))
			time.Sleep(100 * time.Millisecond)
			working.Add(-1)
			return nil
		}, controller.WithConcurrency(1))

		var others []*actuatortest.Cloud
		for n := range 3 {
			worker := actuatortest.NewWorker(provider.Type, rig.Pool("cpu", 1, 1, "a"))
			worker.Namespace = fmt.Sprint("other-", n)
			others = append(others, actuatortest.NewCloud())
			require.NoError(t, r.Seed.Host(t.Context(), worker.Namespace, others[n]))
			objects, err := actuatortest.Surroundings(worker, actuatortest.NewCluster(worker))
			require.NoError(t, err)
			r.Create(append(objects, worker)...)
		}
		pass(time.Second)
		requireLast(r, "Create/Processing")
		for _, cloud := range others {
			assert.Len(t, cloud.VMs(), 1)
		}
		assert.Equal(t, int32(1), most.Load())
	})
}

func TestMigrateLetsGoAndDeletionThenTouchesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.UnderGardenlet("v1.155.2")
		r.StoreCluster()
		r.StartMCM()
		e := start(r, nil)
		r.Request("migrate")
		pass(time.Second)
		worker := requireLast(r, "Migrate/Succeeded")
		assert.Empty(t, worker.Finalizers)
		assert.Empty(t, workers.Request(worker))

		r.Request("reconcile")
		pass(time.Second)
		assert.Equal(t, int32(1), e.reconciles.Load())

		// As after a crash between the status and the finalizer.
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Finalizers = []string{controller.Finalizer} })
		require.NoError(t, r.Client.Delete(t.Context(), worker))
		pass(time.Second)
		assert.True(t, apierrors.IsNotFound(r.Client.Get(t.Context(), r.Key, worker)))
		assert.Len(t, r.Cloud.VMs(), 6)
	})
}

func TestAFailedRestoreStaysKnownWhenTheWorkerIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rig.Running(t)
		untouched := source.Untouched()
		require.NoError(t, source.Migrate())
		r := source.Destination([]byte(`{"unknown":1}`))
		r.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.Key.Namespace, Name: "leftover", Labels: machines.ClassSecretLabels()}})
		start(r, nil)
		require.NotNil(t, r.Worker().Status.LastError)
		r.Request("")
		require.NoError(t, r.Client.Delete(t.Context(), r.Worker()))
		pass(time.Minute)
		untouched()
	})
}

func TestADeleteDuringGardenletsRestoreNeverShowsAsSucceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rig.Running(t)
		untouched := source.Untouched()
		r := source.Destination([]byte(`{"unknown":1}`))
		r.UnderGardenlet("v1.148.1")
		r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{
			Type: gardencorev1beta1.LastOperationTypeRestore, State: gardencorev1beta1.LastOperationStateProcessing,
		}
		r.StoreCluster()
		start(r, nil)
		versions := history(r)
		require.NoError(t, r.Client.Delete(t.Context(), r.Worker()))
		pass(time.Minute)

		assert.True(t, apierrors.IsNotFound(r.Client.Get(t.Context(), r.Key, &extensionsv1alpha1.Worker{})))
		require.NotEmpty(t, versions())
		for _, version := range versions() {
			assert.NotEqual(t, gardencorev1beta1.LastOperationStateSucceeded, version.Status.LastOperation.State)
		}
		untouched()
	})
}

func TestForceDeletionDoesNotWaitForTheCloud(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		start(r, nil)
		r.Cloud.Inject(actuatortest.Fault{DeleteError: errors.New("invalid credentials")})
		r.Cluster.Shoot.Annotations = map[string]string{v1beta1constants.AnnotationConfirmationForceDeletion: "true"}
		r.StoreCluster()
		require.NoError(t, r.Client.Delete(t.Context(), r.Worker()))
		pass(time.Second)
		assert.True(t, apierrors.IsNotFound(r.Client.Get(t.Context(), r.Key, &extensionsv1alpha1.Worker{})))
		assert.Empty(t, r.Objects().Summary())
	})
}

func TestIgnoringTheAnnotationFollowsSpecAndCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		start(r, nil, controller.WithIgnoreOperationAnnotation(true))
		r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.Minimum = 8 })
		pass(time.Second)
		assert.Len(t, r.Cloud.VMs(), 8)
		r.Hibernate(true, false)
		r.StoreCluster()
		pass(time.Second)
		assert.Empty(t, r.Cloud.VMs())
	})
}

func TestAPickedMachineReconcilesItsOwnProvidersWorker(t *testing.T) {
	for workerType, want := range map[string]int32{provider.Type: 1, "other": 0} {
		rig.Test(t, workerType, func(t *testing.T) {
			pool := rig.Pool("cpu", 1, 1, "a")
			pool.UpdateStrategy = new(gardencorev1beta1.ManualInPlaceUpdate)
			r := rig.Running(t, pool)
			r.NewImage()
			require.NoError(t, r.Reconcile())
			r.SetLastOperation("Reconcile", "Succeeded")
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Type = workerType })
			digests := r.Worker().Status.InPlaceUpdates
			e := start(r, nil)
			e.reconciles.Store(0)

			rig.Edit(r, r.Objects().Machines[0], func(m *machinev1alpha1.Machine) { m.Labels[machinev1alpha1.LabelKeyNodeSelectedForUpdate] = "true" })
			pass(time.Minute)
			assert.Equal(t, want, e.reconciles.Load())
			assert.Equal(t, want == 0, reflect.DeepEqual(digests, r.Worker().Status.InPlaceUpdates))
			assert.Equal(t, want == 0, r.Worker().Status.State == nil)
		})
	}
}

func TestABurstOfChangesCausesFewStateWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.Pool("cpu", 1, 50, "a"))
		start(r, nil)
		pass(time.Minute)
		versions := history(r)
		for replicas := range int32(40) {
			r.Autoscale(replicas + 2)
			pass(500 * time.Millisecond)
		}
		pass(5 * time.Second)
		assert.Equal(t, r.Machines(), rig.IDs(r.Saved().Machines()))
		assert.LessOrEqual(t, len(versions()), 5, "one for each 5 s")
	})
}

// withoutMachineAPI is the manager of a self-hosted Shoot that has none.
type withoutMachineAPI struct{ manager.Manager }

func (withoutMachineAPI) GetRESTMapper() meta.RESTMapper { return meta.NewDefaultRESTMapper(nil) }

func (m withoutMachineAPI) GetCache() cache.Cache { return noMachineInformers{m.Manager.GetCache()} }

type noMachineInformers struct{ cache.Cache }

func (c noMachineInformers) GetInformer(ctx context.Context, object client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	if kind := kube.Kind(object); strings.HasPrefix(kind, "Machine") {
		return nil, &meta.NoKindMatchError{GroupKind: schema.GroupKind{Kind: kind}}
	}
	return c.Cache.GetInformer(ctx, object, opts...)
}

func TestTheControllerStartsWithoutTheMachineAPI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = nil })
		mgr, err := r.Seed.NewManager()
		require.NoError(t, err)
		require.NoError(t, provider.AddToManager(withoutMachineAPI{mgr}))
		scenario.Start(t, mgr)
		pass(time.Second)
		requireLast(r, "Create/Succeeded")
	})
}

func TestManagerOptionsKeepSecretsOutOfTheCache(t *testing.T) {
	opts := controller.ManagerOptions(manager.Options{LeaderElectionID: "kept"})
	assert.Equal(t, "kept", opts.LeaderElectionID)
	assert.Contains(t, opts.Client.Cache.DisableFor, client.Object(&corev1.Secret{}))
	stripped, err := opts.Cache.DefaultTransform(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{}}}})
	require.NoError(t, err)
	assert.Empty(t, stripped.(*corev1.Pod).ManagedFields)
}
