package pools_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestNames(t *testing.T) {
	two := []string{"b", "7"}
	for name, c := range map[string]struct {
		option pools.Option
		zones  []string
		want   []string
	}{
		"zone index":   {pools.WithNaming(pools.ZoneIndex), two, []string{"id-cpu-z1 id-cpu-z1-hash", "id-cpu-z2 id-cpu-z2-hash"}},
		"zone name":    {pools.WithNaming(pools.ZoneName), two, []string{"id-cpu-b id-cpu-b-hash", "id-cpu-7 id-cpu-7-hash"}},
		"zone last":    {pools.WithNaming(pools.ZoneLast), two, []string{"id-cpu-zb id-cpu-hash-zb", "id-cpu-z7 id-cpu-hash-z7"}},
		"one per pool": {pools.WithNaming(pools.OnePerPool), two, []string{"id-cpu id-cpu-hash"}},
		"no zones":     {pools.WithNaming(pools.ZoneLast), nil, []string{"id-cpu id-cpu-hash"}},
		"always z1":    {pools.WithNaming(pools.AlwaysZoneIndex), nil, []string{"id-cpu-z1 id-cpu-z1-hash"}},
		"always index": {pools.WithNaming(pools.AlwaysZoneIndex), two, []string{"id-cpu-z1 id-cpu-z1-hash", "id-cpu-z2 id-cpu-z2-hash"}},
		"namespace":    {pools.WithNamespacePrefix(), two[:1], []string{"shoot--test--demo-cpu-z1 shoot--test--demo-cpu-z1-hash"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 2, 4, c.zones...), c.option)
			f.Cluster.Shoot.Status.TechnicalID = "id"
			f.each(func(z *zone) { z.Hash = "hash" })
			all := f.generate()
			assert.Equal(t, c.want, column(all, func(d delegate.MachineDeployment) string { return d.Name + " " + d.ClassName }))
			assert.Equal(t, column(all, className), column(all, func(d delegate.MachineDeployment) string { return d.SecretName }))
		})
	}
}

func sizes(d delegate.MachineDeployment) string {
	pace := machines.Pace(d.Strategy)
	return fmt.Sprintf("%d..%d +%s -%s", d.Minimum, d.Maximum, pace.MaxSurge, pace.MaxUnavailable)
}

func TestSizes(t *testing.T) {
	p := rig.Pool("cpu", 3, 7, "a", "b")
	p.MaxSurge, p.MaxUnavailable = intstr.FromInt32(3), intstr.FromInt32(1)
	assert.Equal(t, []string{"2..4 +2 -1", "1..3 +1 -0"}, column(newFixture(t, p).generate(), sizes))
	assert.Equal(t, []string{"3..7 +3 -1", "3..7 +3 -1"}, column(newFixture(t, p, pools.WithUnsplitSize()).generate(), sizes))
	assert.Equal(t, []string{"2..4 +3 -1", "1..3 +3 -1"}, column(newFixture(t, p, pools.WithUnsplitSurge()).generate(), sizes))
	assert.Equal(t, []string{"3..7 +3 -1"}, column(newFixture(t, p, pools.WithNaming(pools.OnePerPool)).generate(), sizes))
}

func TestNoZoneDrainsBeforeItHasANewNode(t *testing.T) {
	shares := func(surge, unavailable string, opts ...pools.Option) []string {
		p := rig.Pool("cpu", 3, 6, "a", "b", "c")
		p.MaxSurge, p.MaxUnavailable = intstr.Parse(surge), intstr.Parse(unavailable)
		return column(newFixture(t, p, opts...).generate(), sizes)
	}
	assert.Equal(t, []string{"1..2 +1 -0", "1..2 +1 -0", "1..2 +1 -0"}, shares("1", "0"))
	assert.Equal(t, []string{"1..2 +1 -0", "1..2 +0 -0", "1..2 +0 -0"}, shares("1", "0", pools.WithExactSurge()))
	assert.Equal(t, []string{"1..2 +1 -1", "1..2 +0 -1", "1..2 +1 -0"}, shares("1", "2"), "a zone that may drain needs no surge")
	assert.Equal(t, []string{"1..2 +1 -10%", "1..2 +1 -10%", "1..2 +1 -10%"}, shares("1", "10%"), "MCM rounds this down to 0")
	assert.Equal(t, []string{"1..2 +0 -1", "1..2 +0 -0", "1..2 +0 -0"}, shares("0", "1"), "the pool wants no surge")
}

func TestAnInPlacePoolGetsNoExtraSurge(t *testing.T) {
	for _, strategy := range []gardencorev1beta1.MachineUpdateStrategy{gardencorev1beta1.AutoInPlaceUpdate, gardencorev1beta1.ManualInPlaceUpdate} {
		p := rig.Pool("cpu", 3, 6, "a", "b", "c")
		p.MaxSurge, p.MaxUnavailable, p.UpdateStrategy = intstr.FromInt32(1), intstr.FromInt32(0), &strategy
		f := newFixture(t, p)
		assert.Equal(t, []string{"1..2 +1 -0", "1..2 +0 -0", "1..2 +0 -0"}, column(f.generate(), sizes), strategy)
		assert.NoError(t, f.Reconcile(), strategy)
	}
}

func TestAnEmptyHashInputCountsAsInGardener(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	without := f.generate()[0].ClassName
	f.each(func(z *zone) { z.HashInputs = []string{""} })
	assert.Equal(t, f.Key.Namespace+"-cpu-z1-"+f.hash([]string{""}, nil), f.generate()[0].ClassName)
	assert.NotEqual(t, without, f.generate()[0].ClassName)
}

func TestAStrictConfigRefusesWhatTheDefaultIgnores(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithStrictConfig("cloud.example/v1", "WorkerConfig"))
	f.EditPool(func(p *pool) { p.ProviderConfig = raw(`{"tgas":{}}`) })
	err := f.Reconcile()
	assert.ErrorContains(t, err, `unknown field "tgas"`)
	assert.Contains(t, delegate.Codes(err), gardencorev1beta1.ErrorConfigurationProblem)
	f.use()
	assert.NoError(t, f.Reconcile())
}

func TestHashInputsCountForTheirZoneAndStrategy(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"))
	f.each(func(z *zone) { z.HashInputs, z.InPlaceHashInputs = []string{z.Name}, []string{"kernel"} })
	id := f.Key.Namespace
	assert.Equal(t, []string{id + "-cpu-z1-" + f.hash([]string{"a"}, nil), id + "-cpu-z2-" + f.hash([]string{"b"}, nil)}, column(f.generate(), className))

	for strategy, orchestration := range map[gardencorev1beta1.MachineUpdateStrategy]machinev1alpha1.OrchestrationType{
		gardencorev1beta1.AutoInPlaceUpdate:   machinev1alpha1.OrchestrationTypeAuto,
		gardencorev1beta1.ManualInPlaceUpdate: machinev1alpha1.OrchestrationTypeManual,
	} {
		f.EditPool(func(p *pool) { p.UpdateStrategy = &strategy })
		d := f.generate()[0]
		assert.Equal(t, id+"-cpu-z1-"+f.hash(nil, []string{"kernel"}), d.ClassName)
		assert.Equal(t, orchestration, d.Strategy.InPlaceUpdate.OrchestrationType)
	}
}

func TestAPinnedHashHoldsForItsZoneAlone(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"))
	f.each(func(z *zone) { z.Hash = map[int32]string{0: "0ld00"}[z.Index] })
	before := f.generate()
	f.EditPool(func(p *pool) { p.NodeAgentSecretName = new("next") })
	after := f.generate()
	assert.Equal(t, f.Key.Namespace+"-cpu-z1-0ld00", after[0].ClassName)
	assert.NotEqual(t, before[1].ClassName, after[1].ClassName)
}

func TestSettingsArriveAndRollNothing(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"))
	f.each(func(z *zone) { z.NodeLabels["zone-"+z.Name] = "yes" })
	before := f.generate()
	taints, hour := []corev1.Taint{{Key: "db", Effect: corev1.TaintEffectNoSchedule}}, &metav1.Duration{Duration: time.Hour}
	f.EditPool(func(p *pool) {
		p.Minimum, p.Maximum, p.Priority, p.Taints = 4, 8, new(int32(5)), taints
		p.Labels, p.Annotations = map[string]string{"team": "shop"}, map[string]string{"note": "x"}
		p.NodeTemplate.VirtualCapacity = p.NodeTemplate.Capacity
		p.ClusterAutoscaler = &extensionsv1alpha1.ClusterAutoscalerOptions{ScaleDownUnneededTime: hour}
		p.MachineControllerManagerSettings = &gardencorev1beta1.MachineControllerManagerSettings{MachineDrainTimeout: hour, AutoPreserveFailedMachineMax: new(int32(3))}
	})
	after := f.generate()
	assert.Equal(t, column(before, className), column(after, className))
	for i, name := range []string{"a", "b"} {
		d := after[i]
		assert.Equal(t, map[string]string{"team": "shop", "zone-" + name: "yes"}, d.Labels)
		assert.Equal(t, map[string]string{"note": "x"}, d.Annotations)
		assert.Equal(t, taints, d.Taints)
		assert.Equal(t, new(int32(5)), d.Priority)
		assert.Equal(t, hour, d.MachineConfiguration.MachineDrainTimeout)
		assert.Equal(t, "1h0m0s", d.ClusterAutoscalerAnnotations[extensionsv1alpha1.ScaleDownUnneededTimeAnnotation])
		assert.EqualValues(t, 2-i, d.AutoPreserveFailedMachineMax)
	}
}

func TestAPoolNeedsNoZonesVolumeOrNodeTemplate(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1))
	f.EditPool(func(p *pool) { p.Volume, p.NodeTemplate, p.Architecture = nil, nil, nil })
	require.NoError(t, f.Reconcile())
	class, _ := f.first()
	assert.Equal(t, "16Gi", class.NodeTemplate.Capacity.Memory().String(), "from the CloudProfile")
	assert.Equal(t, "no-zone", class.NodeTemplate.Zone)
	assert.Equal(t, new("amd64"), class.NodeTemplate.Architecture)
	assert.Len(t, f.Cloud.VMs(), 1)
}

func TestBadPoolsAreNamedAndCreateNothing(t *testing.T) {
	for want, spoil := range map[string]func(*pool){
		"must be distinct":           func(p *pool) { p.Zones = []string{"a", "a"} },
		"and have names":             func(p *pool) { p.Zones = []string{""} },
		"correct its providerConfig": func(p *pool) { p.ProviderConfig = raw(`{"tags":7}`) },
		"no nodeAgentSecretName":     func(p *pool) { p.NodeAgentSecretName = nil },
		`machine type "huge"`:        func(p *pool) { p.MachineType, p.NodeTemplate = "huge", nil },
		"ten%":                       func(p *pool) { p.MaxSurge = intstr.FromString("ten%") },
		"reading the user data":      func(p *pool) { p.UserDataSecretRef.Name = "absent" },
	} {
		rig.Test(t, want, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
			f.EditPool(spoil)
			err := f.Reconcile()
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, "cpu")
			assert.Empty(t, f.Objects().Classes)
		})
	}
}

func TestAProvidersErrorNamesItsZoneAndIsNotCached(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"))
	cause := delegate.WithCodes(errors.New("no subnet"), gardencorev1beta1.ErrorInfraDependencies)
	f.adjust = func(z *zone) error { return map[string]error{"b": cause}[z.Name] }
	d := f.delegate()
	_, err := d.GenerateMachineDeployments(t.Context())
	assert.EqualError(t, err, `pool "cpu": zone "b": no subnet`)
	assert.Equal(t, delegate.Codes(cause), delegate.Codes(err))
	assert.ErrorIs(t, d.DeployMachineClasses(t.Context()), cause)
	assert.ErrorIs(t, d.UpdateMachineImagesStatus(t.Context()), cause)

	calls := 0
	f.each(func(*zone) { calls++ })
	all, err := d.GenerateMachineDeployments(t.Context())
	require.NoError(t, err)
	require.NoError(t, d.DeployMachineClasses(t.Context()))
	assert.Len(t, all, 2)
	assert.Equal(t, 2, calls, "once for each zone")
}

func TestMisuseIsAnError(t *testing.T) {
	r := rig.New(t)
	text := func(context.Context, *zone) (string, error) { return "text", nil }
	for want, factory := range map[string]delegate.Factory{
		"needs a client":               pools.NewFactory(nil, text),
		"no naming scheme 9":           pools.NewFactory(r.Client, text, pools.WithNaming(9)),
		"must encode to a JSON object": pools.NewFactory(r.Client, text),
	} {
		r.Factory = factory
		assert.ErrorContains(t, r.Reconcile(), want)
	}
}
