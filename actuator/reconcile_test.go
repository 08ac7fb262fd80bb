package actuator_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/mock/gomock"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/events"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/delegate/mock"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/poolhash"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

type pool = extensionsv1alpha1.WorkerPool

var quota = []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}

func classifyQuota() actuator.Option {
	return actuator.WithErrorClassifier(helper.ClassifyByMessage(map[gardencorev1beta1.ErrorCode]*regexp.Regexp{quota[0]: regexp.MustCompile("quota")}))
}

// cachedManager is a manager whose cache is frozen at the time of the call.
type cachedManager struct {
	manager.Manager
	live   client.Client
	frozen frozenCache
}

type frozenCache struct {
	client.Reader
	*informertest.FakeInformers
}

func (c frozenCache) Get(ctx context.Context, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
	return c.Reader.Get(ctx, key, o, opts...)
}

func (c frozenCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.Reader.List(ctx, list, opts...)
}

func (cachedManager) GetEventRecorder(string) events.EventRecorder { return &events.FakeRecorder{} }

func (m cachedManager) GetClient() client.Client    { return kube.Split(m.frozen, m.live) }
func (m cachedManager) GetAPIReader() client.Reader { return m.live }
func (m cachedManager) GetCache() cache.Cache       { return m.frozen }

// staleActuator returns one whose cache will never learn of a later change.
func staleActuator(r *rig.Rig) *actuator.Actuator {
	live := r.Objects()
	copies := slices.Concat(kube.Objects(live.Machines), kube.Objects(live.Sets), kube.Objects(live.Deployments), kube.Objects(live.Classes))
	frozen := fake.NewClientBuilder().WithScheme(r.Client.Scheme()).WithObjects(copies...).Build()
	return actuator.NewForManager(cachedManager{live: r.SDK(), frozen: frozenCache{frozen, &informertest.FakeInformers{Scheme: r.Client.Scheme()}}}, r.Factory)
}

func TestReconcileCallsTheDelegateInOrderAndWritesBetween(t *testing.T) {
	r, d := rig.New(t), mock.NewMockHookedDelegate(gomock.NewController(t))
	r.Factory = delegate.FactoryFunc(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (delegate.WorkerDelegate, error) {
		return d, nil
	})
	deployments := func(n int) func(context.Context) {
		return func(context.Context) { assert.Len(t, r.Objects().Deployments, n) }
	}
	gomock.InOrder(
		d.EXPECT().PreReconcileHook(gomock.Any()).MinTimes(1),
		d.EXPECT().GenerateMachineDeployments(gomock.Any()).Return(delegate.MachineDeployments{{Name: "d", Strategy: helper.Strategy(rig.Pool("cpu", 1, 1), 0, 1), PoolName: "cpu", ClassName: "c", Priority: new(int32(7)), AutoPreserveFailedMachineMax: 1}}, nil).MinTimes(1),
		d.EXPECT().DeployMachineClasses(gomock.Any()).MinTimes(1),
		d.EXPECT().UpdateMachineImagesStatus(gomock.Any()).Do(deployments(0)).MinTimes(1),
		d.EXPECT().PostReconcileHook(gomock.Any()).Do(deployments(1)).MinTimes(1),
	)
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []extensionsv1alpha1.MachineDeployment{{Name: "d", Priority: new(int32(7)), AutoPreserveFailedMachineMax: new(int32(1))}}, r.Worker().Status.MachineDeployments)
}

func TestAReconcileWithNothingToDoOnlyAdvancesTheUpdateTime(t *testing.T) {
	r := rig.New(t)
	r.Options = []actuator.Option{actuator.WithClock(testclock.NewFakePassiveClock(time.Unix(1000, 5)))}
	require.NoError(t, r.Reconcile())
	r.Calls()
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []string{"patch Worker worker status"}, r.Writes())
	assert.Equal(t, int64(1001), r.Worker().Status.MachineDeploymentsLastUpdateTime.Unix())
}

func TestUnderAGardenletMCMIsNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.UnderGardenlet("v1.155.2")
		assert.ErrorContains(t, r.Reconcile(), "machine-controller-manager has not seen the change")
		assert.Equal(t, mcm.Stopped, r.MCM())
	})
}

func TestAStaleCacheDoesNotUndoAScaleDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		r.Autoscale(5)
		a := staleActuator(r)
		r.Autoscale(3)
		r.EditPool(func(p *pool) { p.Labels = map[string]string{"forces": "a-write"} })
		err := a.Reconcile(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
		assert.Equal(t, []int32{3, 3}, r.Replicas())
		assert.ErrorContains(t, err, "not visible yet", "a copy from before the write is not ready")
	})
}

func TestAScaleByTheAutoscalerBetweenReadAndWriteStands(t *testing.T) {
	for minimum, want := range map[int32]int32{6: 5, 8: 5} {
		r := rig.Running(t)
		r.EditPool(func(p *pool) { p.Minimum, p.Labels = minimum, map[string]string{"forces": "a-write"} })
		scale := sync.OnceFunc(func() { r.Autoscale(5) })
		r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Verb == "patch" && call.Kind == "MachineDeployment" {
				scale()
			}
			return do()
		}
		require.NoError(t, r.Reconcile())
		assert.Equal(t, want, r.Replicas()[0])
	}
}

func TestAFailingPoolDoesNotHideAnothersMaximum(t *testing.T) {
	r := rig.Running(t, rig.Pool("a", 1, 3, "z"), rig.Pool("b", 1, 3, "z"))
	r.Cloud.Inject(actuatortest.Fault{Match: "-a-z1-", CreateError: errors.New("no capacity")})
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Minimum, w.Spec.Pools[1].Maximum = 2, 9 })
	assert.ErrorContains(t, r.Reconcile(), "no capacity")
	assert.Equal(t, int32(9), r.Worker().Status.MachineDeployments[1].Maximum)
}

func TestARemovedAutoscalerOptionGoes(t *testing.T) {
	r := rig.New(t)
	r.EditPool(func(p *pool) {
		p.ClusterAutoscaler = &extensionsv1alpha1.ClusterAutoscalerOptions{ScaleDownUnneededTime: &metav1.Duration{Duration: time.Hour}}
	})
	require.NoError(t, r.Reconcile())
	assert.Equal(t, map[string]string{extensionsv1alpha1.ScaleDownUnneededTimeAnnotation: "1h0m0s"}, r.Objects().Deployments[0].Annotations)
	r.EditPool(func(p *pool) { p.ClusterAutoscaler = nil })
	require.NoError(t, r.Reconcile())
	assert.Empty(t, r.Objects().Deployments[0].Annotations)
}

func TestARollIsNotDoneWhileAnOldMachineDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.Running(t)
		r.EditPool(func(p *pool) { p.MaxSurge = intstr.FromInt32(6) })
		heal := r.Cloud.Inject(actuatortest.Fault{Match: r.Objects().Machines[0].Name, StallDrain: true})
		r.NewImage()
		err := r.Reconcile()
		assert.ErrorIs(t, err, delegate.ErrTimeout)
		assert.ErrorContains(t, err, "waiting for shoot--test--demo-cpu-z1 (1 old machine left)", "a timeout says what was pending")
		assert.Len(t, r.Objects().Classes, 4, "nothing is cleaned up yet")

		heal()
		require.Len(t, r.Objects().Sets, 2)
		assert.NoError(t, r.Reconcile(), "the old sets are pruned")
		assert.Len(t, r.Objects().Classes, 2)
	})
}

func TestARemovedPoolWithFailedMachinesBlocksNothing(t *testing.T) {
	r := rig.New(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"))
	r.Cloud.Inject(actuatortest.Fault{Match: "gpu", CreateError: errors.New("no capacity")})
	require.Error(t, r.Reconcile())
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[:1] })
	require.NoError(t, r.Reconcile())
	assert.Len(t, r.Objects().Deployments, 1)
}

func TestACosmeticChangeRollsNothing(t *testing.T) {
	r := rig.New(t)
	r.EditPool(func(p *pool) { p.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"spot":true,"tags":{"a":"1"}}`)} })
	require.NoError(t, r.Reconcile())
	untouched := r.Untouched()
	r.EditPool(func(p *pool) {
		p.ProviderConfig.Raw = []byte(`{"tags":{"a":"1"}, "spot":true}`)
		p.Minimum, p.Maximum, p.Labels, p.Annotations = 4, 20, map[string]string{"a": "b"}, map[string]string{"c": "d"}
		p.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
		p.NodeTemplate.VirtualCapacity = corev1.ResourceList{"example.com/dongle": resource.MustParse("1")}
	})
	require.NoError(t, r.Reconcile())
	untouched()
	assert.Len(t, r.Objects().Machines[0].Spec.NodeTemplateSpec.Spec.Taints, 1)
}

func TestMCMStaysUntilTheLastMachineIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true, StallDrain: true})
		require.Error(t, r.Reconcile())
		r.Hibernate(true, false)
		assert.ErrorContains(t, r.Reconcile(), "3 machines not deleted yet")
		assert.Equal(t, mcm.Running, r.MCM())
		assert.Equal(t, "True", r.Objects().Machines[0].Labels["force-deletion"])

		heal()
		stray := &machinev1alpha1.Machine{ObjectMeta: r.Meta("stray")}
		r.Create(stray)
		assert.ErrorContains(t, r.Reconcile(), "(stray) to be deleted")
		assert.Equal(t, mcm.Running, r.MCM())
	})
}

func TestAHibernationThatIsCalledOffLeavesTheDrainOn(t *testing.T) {
	r := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
	forced := func() []string {
		return kube.Names(kube.Filter(r.Objects().Machines, func(m *machinev1alpha1.Machine) bool { return m.Labels[machines.ForceDeletionLabel] != "" }))
	}
	operators := r.Objects().Machines[0]
	rig.Edit(r, operators, func(m *machinev1alpha1.Machine) { m.Labels[machines.ForceDeletionLabel] = "True" })
	r.Hibernate(true, false)
	r.FailFrom(1, "patch", "MachineDeployment")
	require.ErrorIs(t, r.Reconcile(), rig.ErrInjected)
	require.Len(t, forced(), 2)

	r.Around = nil
	r.Hibernate(false, false)
	require.NoError(t, r.Reconcile())
	assert.Equal(t, []string{operators.Name}, forced(), "an operator's own label stays")
}

func TestRemovingAPoolFinishesWithHibernation(t *testing.T) {
	for name, asleepFirst := range map[string]bool{"while hibernated": true, "in one step": false} {
		rig.Test(t, name, func(t *testing.T) {
			r := rig.Running(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"))
			both := r.Worker().Spec.Pools
			r.Hibernate(true, false)
			if asleepFirst {
				require.NoError(t, r.Reconcile())
				r.StopMCM()
			}
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = both[:1] })
			require.NoError(t, r.Reconcile())
			assert.Empty(t, r.Cloud.VMs())
			assert.Equal(t, mcm.Stopped, r.MCM())

			r.Hibernate(false, true)
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = both })
			require.NoError(t, r.Reconcile(), "the pool can come back while its old deployment is still going")
			assert.Len(t, r.Cloud.VMs(), 2)
		})
	}
}

func TestEveryErrorKeepsItsCode(t *testing.T) {
	type operation = func(*actuator.Actuator, context.Context, logr.Logger, *extensionsv1alpha1.Worker, *delegate.Cluster) error
	for _, c := range []struct {
		run     operation
		methods string
	}{
		{(*actuator.Actuator).Reconcile, "Factory PreReconcileHook GenerateMachineDeployments DeployMachineClasses UpdateMachineImagesStatus PostReconcileHook"},
		{(*actuator.Actuator).Delete, "Factory PreDeleteHook PostDeleteHook"},
		{(*actuator.Actuator).ForceDelete, "ForceDeleteHook"},
		{(*actuator.Actuator).Migrate, "Factory PreMigrateHook PostMigrateHook"},
		{(*actuator.Actuator).Restore, "Factory PreRestoreHook GenerateMachineDeployments DeployMachineClasses"},
	} {
		for method := range strings.FieldsSeq(c.methods) {
			for _, classified := range []bool{true, false} {
				r, failure := rig.Running(t, rig.Pool("cpu", 1, 1, "a")), delegate.WithCodes(errors.New("denied"), quota...)
				if classified {
					failure, r.Options = errors.New("over quota"), []actuator.Option{classifyQuota()}
				}
				if strings.Contains(c.methods, "PreRestoreHook") {
					require.NoError(t, r.Migrate())
				}
				r.Factory = failingAt(t, r.Factory, method, delegate.RetryAfter(failure, time.Minute))
				err := r.Run(c.run)
				assert.Equal(t, quota, delegate.Codes(err), method)
				assert.Equal(t, time.Minute, delegate.RetryDelay(err), method)
			}
		}
	}
}

// failingAt wraps a factory so that one method of its delegates fails.
func failingAt(t *testing.T, factory delegate.Factory, method string, failure error) delegate.Factory {
	return delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		inner, err := factory.WorkerDelegate(ctx, worker, cluster)
		fails := map[string]error{method: failure}
		d := mock.NewMockHookedDelegate(gomock.NewController(t))
		e := d.EXPECT()
		for name, expect := range map[string]func(any) *gomock.Call{
			"PreReconcileHook": e.PreReconcileHook, "PostReconcileHook": e.PostReconcileHook, "PreDeleteHook": e.PreDeleteHook, "PostDeleteHook": e.PostDeleteHook,
			"PreMigrateHook": e.PreMigrateHook, "PostMigrateHook": e.PostMigrateHook, "PreRestoreHook": e.PreRestoreHook, "ForceDeleteHook": e.ForceDeleteHook,
			"DeployMachineClasses": e.DeployMachineClasses, "UpdateMachineImagesStatus": e.UpdateMachineImagesStatus,
		} {
			expect(gomock.Any()).Return(fails[name]).AnyTimes()
		}
		wanted, generateErr := inner.GenerateMachineDeployments(ctx)
		e.GenerateMachineDeployments(gomock.Any()).Return(wanted, cmp.Or(generateErr, fails["GenerateMachineDeployments"])).AnyTimes()
		return d, cmp.Or(err, fails["Factory"])
	})
}

func TestAMachinesCodeLastsAsLongAsItsFailure(t *testing.T) {
	r := rig.New(t)
	r.Options = []actuator.Option{classifyQuota()}
	heal := r.Cloud.Inject(actuatortest.Fault{CreateError: errors.New("over quota")})
	assert.Equal(t, quota, delegate.Codes(r.Reconcile()))
	listed := r.Objects().Deployments[0].Status.FailedMachines
	require.NotEmpty(t, listed)

	heal()
	r.UnderGardenlet("v1.155.2")
	r.StopMCM()
	lagging := r.Objects().Deployments[0]
	lagging.Status.FailedMachines = listed
	require.NoError(t, r.Client.Status().Update(t.Context(), lagging))
	assert.NoError(t, r.Reconcile())
}

func TestOddPoolsGiveAnErrorOrAResult(t *testing.T) {
	for why, c := range map[string]struct {
		change func(*pool)
		want   string
	}{
		"a malformed percentage": {func(p *pool) { p.MaxSurge = intstr.FromString("a lot%") }, `"a lot%" as maxSurge`},
		"an empty percentage":    {func(p *pool) { p.MaxUnavailable = intstr.FromString("") }, "no count or percentage"},
		"a malformed size":       {func(p *pool) { p.Volume.Size = "huge" }, "not a disk size"},
		"an unknown type":        {func(p *pool) { p.NodeTemplate, p.MachineType = nil, "odd" }, `machine type "odd"`},
		"no zones":               {change: func(p *pool) { p.Zones = nil }},
		"no volume":              {change: func(p *pool) { p.Volume = nil }},
		"no node template":       {change: func(p *pool) { p.NodeTemplate = nil }},
	} {
		r := rig.New(t)
		r.EditPool(c.change)
		if err := r.Reconcile(); c.want != "" {
			assert.ErrorContains(t, err, c.want, why)
		} else if assert.NoError(t, err, why) {
			assert.Len(t, r.Cloud.VMs(), 6, why)
		}
	}
}

func TestInvalidOutputIsRejectedBeforeAnyWrite(t *testing.T) {
	good := delegate.MachineDeployment{Name: "d", Strategy: helper.Strategy(rig.Pool("cpu", 1, 1), 0, 1), PoolName: "cpu", ClassName: "c", Maximum: 1}
	with := func(change func(*delegate.MachineDeployment)) delegate.MachineDeployments {
		d := good
		change(&d)
		return delegate.MachineDeployments{d}
	}
	for want, output := range map[string]delegate.MachineDeployments{
		`pool "cpu" has no deployment`: nil,
		"appears twice":                {good, good},
		`unknown pool "gpu"`:           with(func(d *delegate.MachineDeployment) { d.PoolName = "gpu" }),
		"has an invalid name":          with(func(d *delegate.MachineDeployment) { d.Name = strings.Repeat("n", 64) }),
		"invalid class name":           with(func(d *delegate.MachineDeployment) { d.ClassName = "" }),
		"has 2 and 1":                  with(func(d *delegate.MachineDeployment) { d.Minimum = 2 }),
	} {
		r, d := rig.Running(t, rig.Pool("cpu", 1, 1, "a")), mock.NewMockWorkerDelegate(gomock.NewController(t))
		d.EXPECT().GenerateMachineDeployments(gomock.Any()).Return(output, nil).MinTimes(1)
		factory := mock.NewMockFactory(gomock.NewController(t))
		factory.EXPECT().WorkerDelegate(gomock.Any(), gomock.Any(), r.Cluster).Return(d, nil).MinTimes(1)
		r.Factory = factory
		err := r.Reconcile()
		assert.ErrorIs(t, err, delegate.ErrInvalidOutput)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, r.Writes())
	}
}

func TestNilInputDoesNotPanic(t *testing.T) {
	r := rig.Running(t)
	goOnWithoutCluster(r)
	for _, cluster := range []*delegate.Cluster{nil, {}} {
		r.Cluster = cluster
		assert.NoError(t, r.Reconcile(), "the image is found in the status")
	}
	assert.ErrorContains(t, actuator.New(r.Client, r.Factory).Delete(t.Context(), logr.Logger{}, nil, nil), "the Worker is nil")
	assert.ErrorContains(t, actuator.New(r.Client, nil).Reconcile(t.Context(), logr.Logger{}, r.Worker(), nil), "no delegate factory")
}

func TestInPlaceDigestsAreRecordedPoolByPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auto, manual := rig.Pool("auto", 2, 2, "a"), rig.Pool("manual", 1, 1, "a")
		auto.UpdateStrategy, manual.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate), new(gardencorev1beta1.ManualInPlaceUpdate)
		auto.MaxSurge.IntVal = 0
		r := rig.Running(t, auto, manual, rig.Pool("rolling", 1, 1, "a"))
		digests := func() map[string]string { return r.Worker().Status.InPlaceUpdates.WorkerPoolToHashMap }
		old := digests()["auto"]
		require.Equal(t, map[string]string{"auto": old, "manual": old}, digests())

		heal := r.Cloud.Inject(actuatortest.Fault{Match: "rolling", StallBoot: true})
		r.EditWorker(func(w *extensionsv1alpha1.Worker) {
			for i := range w.Spec.Pools {
				w.Spec.Pools[i].MachineImage.Version = "2.0.0"
			}
		})
		next, err := poolhash.InPlaceDigest(r.Worker().Spec.Pools[0], r.Cluster)
		require.NoError(t, err)
		require.ErrorIs(t, r.Reconcile(), delegate.ErrTimeout)
		assert.Equal(t, map[string]string{"auto": next, "manual": old}, digests())

		heal()
		require.NoError(t, r.Reconcile(), "a manual pool may stay as it is")
		rig.Edit(r, r.Objects().Machines[2], func(m *machinev1alpha1.Machine) { m.Labels[machinev1alpha1.LabelKeyNodeSelectedForUpdate] = "true" })
		require.NoError(t, r.Reconcile())
		assert.Equal(t, map[string]string{"auto": next, "manual": next}, digests())
		assert.Len(t, r.Cloud.Ledger().Deleted, 1, "only the rolling pool's VM was replaced")

		r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = w.Spec.Pools[1:] })
		require.NoError(t, r.Reconcile())
		assert.Equal(t, map[string]string{"manual": next}, digests())
	})
}

func TestAPreservedFailedMachineDoesNotBlock(t *testing.T) {
	p := rig.Pool("cpu", 2, 2, "a")
	p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{AutoPreserveFailedMachineMax: new(int32(1))}
	r := rig.Running(t, p)
	require.NoError(t, r.Cloud.DeleteVM(r.Cloud.VMs()[0].ID))
	require.NoError(t, r.Reconcile())
	assert.Equal(t, int32(1), r.Objects().Deployments[0].Status.PreservedFailedReplicas)
}

// failNewMachine has a Reconcile create one machine, which fails and is preserved.
func failNewMachine(r *rig.Rig) (name string) {
	before := r.Cloud.Ledger()
	heal := r.Cloud.Inject(actuatortest.Fault{StallBoot: true})
	require.ErrorIs(r.T, r.Reconcile(), delegate.ErrTimeout)
	vm := r.Cloud.Ledger().Since(before).Created[0]
	require.NoError(r.T, r.Cloud.DeleteVM(vm.ID))
	heal()
	return vm.Machine
}

func TestAPreservedFailedMachineIsNoReplacement(t *testing.T) {
	for name, change := range map[string]func(*pool){
		"for a removed pool": func(p *pool) { p.Name = "new" },
		"in a roll":          func(p *pool) { p.MachineImage.Version = "2.0.0" },
	} {
		rig.Test(t, name, func(t *testing.T) {
			p := rig.Pool("old", 1, 1, "a")
			p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{AutoPreserveFailedMachineMax: new(int32(1))}
			r := rig.Running(t, p)
			working := r.Cloud.VMs()
			r.EditPool(change)
			failed := failNewMachine(r)
			assert.ErrorContains(t, r.Reconcile(), "delete "+failed+" to have it replaced")
			assert.Equal(t, working, r.Cloud.VMs())

			require.NoError(t, r.Client.Delete(t.Context(), &machinev1alpha1.Machine{ObjectMeta: r.Meta(failed)}))
			require.NoError(t, r.Reconcile())
			assert.Len(t, r.Cloud.VMs(), 1)
			assert.NotEqual(t, working, r.Cloud.VMs())
		})
	}
}

func TestASelfHostedShootIsNamedAfterItsTechnicalID(t *testing.T) {
	r := rig.New(t).DestinationIn("kube-system", nil)
	r.Request("")
	require.NoError(t, r.Reconcile())
	assert.Equal(t, "kube-system/shoot--test--demo-cpu-z1", client.ObjectKeyFromObject(r.Objects().Deployments[0]).String())
}

func TestWithoutTheMachineAPIOnlyPoolsAreAnError(t *testing.T) {
	r := rig.New(t)
	r.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if strings.HasPrefix(call.Kind, "Machine") {
			return &meta.NoKindMatchError{GroupKind: schema.GroupKind{Kind: call.Kind}}
		}
		return do()
	}
	assert.True(t, meta.IsNoMatchError(r.Reconcile()))
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.Pools = nil })
	require.NoError(t, r.Client.Delete(t.Context(), &appsv1.Deployment{ObjectMeta: r.Meta(mcm.Name)}))
	for _, operation := range []func() error{r.Reconcile, r.SaveState, r.Migrate, r.Restore, r.Delete} {
		assert.NoError(t, operation())
	}
}

func TestBoundsThatTheZonesSharesWouldHideAreRefused(t *testing.T) {
	for _, bounds := range [][2]int32{{0, -1}, {-1, 4}} {
		r := rig.Running(t)
		untouched := r.Untouched()
		r.EditPool(func(p *pool) { p.Minimum, p.Maximum = bounds[0], bounds[1] })
		assert.ErrorContains(t, r.Reconcile(), fmt.Sprintf(`pool "cpu" needs 0 <= minimum <= maximum, and has %d and %d`, bounds[0], bounds[1]))
		untouched()
	}
}
