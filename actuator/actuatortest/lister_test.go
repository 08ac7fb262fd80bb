package actuatortest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/kube"
)

// account is a provider's fake cloud.
type account struct {
	instances []instance
	created   int
}

type instance struct {
	id, name, namespace string
	instanceSpec
}

type instanceSpec struct {
	Shoot, Pool, Zone, Type, Image string
}

func (a *account) driver() actuatortest.Option {
	return actuatortest.WithDriver(a.create, func(_ context.Context, id string) error {
		a.instances = slices.DeleteFunc(a.instances, func(i instance) bool { return i.id == id })
		return nil
	})
}

func (a *account) create(_ context.Context, machine string, class *machinev1alpha1.MachineClass, secret *corev1.Secret) (string, error) {
	if len(secret.Data["token"]) == 0 || len(secret.Data["userData"]) == 0 {
		return "", errors.New("no credentials or no user data")
	}
	a.created++
	i := instance{id: fmt.Sprintf("acme:///region/i-%d", a.created), name: machine, namespace: class.Namespace}
	err := json.Unmarshal(class.ProviderSpec.Raw, &i.instanceSpec)
	a.instances = append(a.instances, i)
	return i.id, err
}

// connect returns the Shoot's Nodes, whose provider IDs have the zone in place of the region.
func (a *account) connect(_ context.Context, worker *extensionsv1alpha1.Worker) (client.Reader, error) {
	var nodes corev1.NodeList
	for _, i := range a.instances {
		if i.namespace == worker.Namespace {
			nodes.Items = append(nodes.Items, corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: path.Base(i.id), Labels: map[string]string{"node.gardener.cloud/machine-name": i.name}},
				Spec:       corev1.NodeSpec{ProviderID: "acme:///" + i.Zone + "/" + path.Base(i.id)},
			})
		}
	}
	return nodeReader{nodes: &nodes}, nil
}

type nodeReader struct {
	client.Reader
	nodes *corev1.NodeList
}

func (r nodeReader) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	r.nodes.DeepCopyInto(into.(*corev1.NodeList))
	return nil
}

type listFunc = func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (map[string]string, error)

// selection picks from all instances of an account those that a lister returns.
type selection func(all []instance, worker *extensionsv1alpha1.Worker) []instance

func (a *account) lister(pick selection) listFunc {
	return func(_ context.Context, worker *extensionsv1alpha1.Worker, _ *delegate.Cluster) (map[string]string, error) {
		listed := map[string]string{}
		for _, i := range pick(slices.Clone(a.instances), worker) {
			listed[i.id] = i.name
		}
		return listed, nil
	}
}

func ofShoot(all []instance, worker *extensionsv1alpha1.Worker) []instance {
	return kube.Filter(all, func(i instance) bool { return i.Shoot == worker.Namespace })
}

func only(keep func(instance, *extensionsv1alpha1.Worker) bool) selection {
	return func(all []instance, worker *extensionsv1alpha1.Worker) []instance {
		return kube.Filter(ofShoot(all, worker), func(i instance) bool { return keep(i, worker) })
	}
}

func altered(alter func(*instance)) selection {
	return func(all []instance, worker *extensionsv1alpha1.Worker) []instance {
		own := ofShoot(all, worker)
		for i := range own {
			alter(&own[i])
		}
		return own
	}
}

func listingFactory(list listFunc) func(client.Client) delegate.Factory {
	return func(c client.Client) delegate.Factory {
		return pools.NewFactory(c, func(_ context.Context, z *pools.Zone[struct{}]) (instanceSpec, error) {
			return instanceSpec{helper.TechnicalID(z.Worker, z.Cluster), z.Pool.Name, z.Name, z.Pool.MachineType, z.Pool.MachineImage.Version}, nil
		}, pools.WithVMLister(list))
	}
}

// runRecovery runs in a bubble, where a wait that never ends costs no time.
func runRecovery(t *testing.T, list listFunc, opts ...actuatortest.Option) (err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		err = actuatortest.RunCheck(t.Context(), actuatortest.CheckRecovery, listingFactory(list), sample(), opts...)
	})
	return err
}

// withoutRehearsals leaves out the slow cases.
func withoutRehearsals(opts ...actuatortest.Option) []actuatortest.Option {
	for _, snapshot := range []string{"current", "old", "no"} {
		for _, owner := range []string{"extension", "gardenlet"} {
			opts = append(opts, actuatortest.WithWaiver(actuatortest.CheckRecovery, snapshot+" snapshot, "+owner+"-owned", "not the subject of this test"))
		}
	}
	return opts
}

func failsCase(name string) string { return fmt.Sprintf(`WithWaiver("recovery", %q`, name) }

func TestPlantedListerBugsAreCaught(t *testing.T) {
	type worker = *extensionsv1alpha1.Worker
	var seen []instance
	for name, c := range map[string]struct {
		pick         selection
		inCase, want string
	}{
		"the first zone only": {only(func(i instance, _ worker) bool { return i.Zone == "a" }), "list", "omits 2 of 4 VMs"},
		"the first pool only": {only(func(i instance, w worker) bool { return i.Pool == w.Spec.Pools[0].Name }), "list with an added pool", "omits 4 of 8 VMs"},
		"the pools in the spec only": {only(func(i instance, w worker) bool {
			return slices.ContainsFunc(w.Spec.Pools, func(p extensionsv1alpha1.WorkerPool) bool { return p.Name == i.Pool })
		}), "list with a removed pool", "omits 4 of 8 VMs"},
		"the first page only": {func(all []instance, w worker) []instance {
			own := ofShoot(all, w)
			return own[:min(len(own), 1000)]
		}, "list of many VMs", "omits 1 of 1001 VMs"},
		"deleted VMs too": {func(all []instance, w worker) []instance {
			seen = append(seen, ofShoot(all, w)...)
			return seen
		}, "list with a deleted VM", "no VM with that provider ID"},
		"the whole account": {func(all []instance, _ worker) []instance { return all }, "list beside another Shoot", "another Shoot's VM"},
		"a prefix of the tag": {func(all []instance, w worker) []instance {
			return kube.Filter(all, func(i instance) bool { return strings.HasPrefix(i.Shoot, w.Namespace) })
		}, "list beside a longer technical ID", "another Shoot's VM"},
		"a prefix of the name": {func(all []instance, w worker) []instance {
			return kube.Filter(all, func(i instance) bool { return strings.HasPrefix(i.name, w.Namespace+"-") })
		}, "list beside a longer technical ID", "another Shoot's VM"},
		"bare instance IDs": {altered(func(i *instance) { i.id = path.Base(i.id) }), "list", "the driver's provider ID is acme:///region/"},
		"host names":        {altered(func(i *instance) { i.name = "ip-" + path.Base(i.id) }), "list", `the name "ip-i-`},
		"names for IDs":     {altered(func(i *instance) { i.id, i.name = i.name, i.id }), "list", "no VM with that provider ID or that name"},
	} {
		t.Run(name, func(t *testing.T) {
			a := &account{}

			err := runRecovery(t, a.lister(c.pick), withoutRehearsals(a.driver())...)

			assert.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, failsCase(c.inCase))
			assert.ErrorContains(t, err, "To fix it: ")
			assert.Empty(t, a.instances)
		})
	}
}

func TestTheRehearsalLosesTheVMsThatAListerOmits(t *testing.T) {
	a := &account{}

	err := runRecovery(t, a.lister(only(func(i instance, _ *extensionsv1alpha1.Worker) bool { return i.Zone == "a" })), a.driver())

	for _, owner := range []string{"extension-owned", "gardenlet-owned"} {
		assert.ErrorContains(t, err, failsCase("old snapshot, "+owner))
		assert.ErrorContains(t, err, failsCase("no snapshot, "+owner))
	}
	assert.ErrorContains(t, err, "the recovery created 0 VMs and deleted 1")
	assert.ErrorContains(t, err, "the recovery created 1 VM and deleted 2")
}

func TestACorrectListerPasses(t *testing.T) {
	a := &account{}
	golden := actuatortest.WithGoldenFile(filepath.Join(t.TempDir(), "names.golden"))
	factory := listingFactory(a.lister(ofShoot))
	require.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckGolden, factory, sample(), golden, a.driver()), "there was no golden file")
	noVMs := actuatortest.WithCloudCheck(func() { assert.Empty(t, a.instances) }, func(context.Context) error {
		assert.Empty(t, a.instances)
		return nil
	})

	actuatortest.Conformance(t, factory, sample(), golden, a.driver(), noVMs)

	assert.Empty(t, a.instances)
}

func TestNodeListerPassesOnlyWithTheDriversIDs(t *testing.T) {
	a := &account{}
	asDriver := func(node *corev1.Node) string { return "acme:///region/" + path.Base(node.Spec.ProviderID) }

	assert.NoError(t, runRecovery(t, helper.NodeLister(a.connect, asDriver), a.driver()))
	assert.ErrorContains(t, runRecovery(t, helper.NodeLister(a.connect, nil), withoutRehearsals(a.driver())...), "the driver's provider ID is")
}

func TestRecoveryIsSkippedWithoutALister(t *testing.T) {
	err := actuatortest.RunCheck(t.Context(), actuatortest.CheckRecovery, provider.NewFactory, sample())

	assert.True(t, actuatortest.IsSkip(err))
	assert.ErrorContains(t, err, "no delegate.VMLister")
}

func TestAListerWithoutADriverGetsOneFinding(t *testing.T) {
	factory := listingFactory(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (map[string]string, error) {
		return nil, errors.New("the cloud cannot be reached")
	})
	var findings []error
	for _, check := range actuatortest.Checks() {
		if err := actuatortest.RunCheck(t.Context(), check, factory, sample()); err != nil && !actuatortest.IsSkip(err) {
			findings = append(findings, err)
		}
	}

	require.Len(t, findings, 1)
	assert.ErrorContains(t, findings[0], "add the option WithDriver")
}

func TestAFaultyDriverIsNamed(t *testing.T) {
	for want, create := range map[string]func() (string, error){
		"WithDriver failed to create a VM":           func() (string, error) { return "", errors.New("no such image") },
		`WithDriver returned the provider ID ""`:     func() (string, error) { return "", nil },
		`WithDriver returned the provider ID "same"`: func() (string, error) { return "same", nil },
	} {
		driver := actuatortest.WithDriver(
			func(context.Context, string, *machinev1alpha1.MachineClass, *corev1.Secret) (string, error) {
				return create()
			},
			func(context.Context, string) error { return nil })
		factory := listingFactory((&account{}).lister(ofShoot))

		synctest.Test(t, func(t *testing.T) {
			assert.ErrorContains(t, actuatortest.RunCheck(t.Context(), actuatortest.CheckIdempotence, factory, sample(), driver), want)
		})
	}
}
