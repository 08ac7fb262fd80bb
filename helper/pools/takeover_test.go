package pools_test

import (
	"context"
	"errors"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// deployDeleted deploys the classes as Delete does, for a Worker that edit has changed.
func (f *fixture) deployDeleted(cluster *delegate.Cluster, edit func(*extensionsv1alpha1.Worker)) {
	f.T.Helper()
	worker := f.Worker()
	worker.DeletionTimestamp = new(metav1.Now())
	edit(worker)
	d, err := f.Factory.WorkerDelegate(f.T.Context(), worker, cluster)
	require.NoError(f.T, err)
	require.NoError(f.T, d.DeployMachineClasses(f.T.Context()))
}

func (f *fixture) providers() []string {
	var providers []string
	for _, class := range f.Objects().Classes {
		providers = append(providers, class.Provider)
	}
	return providers
}

func newHash(p *pool) { p.NodeAgentSecretName = new("another") }

func TestALiveClassKeepsItsProvider(t *testing.T) {
	for name, c := range map[string]struct {
		opts []pools.Option
		edit func(*pool)
	}{
		"no option":                {edit: func(*pool) {}},
		"no option and a new hash": {edit: newHash},
		"a wrong option":           {opts: []pools.Option{pools.WithClassProvider("SIM")}, edit: func(*pool) {}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithClassProvider("Sim"))
			require.NoError(t, f.Reconcile())
			untouched := f.Untouched()
			f.use(c.opts...)
			f.EditPool(c.edit)
			assert.ErrorContains(t, f.Reconcile(), `WithClassProvider("Sim")`)
			assert.Equal(t, []string{"Sim"}, f.providers())
			untouched()

			f.use(pools.WithClassProvider("Sim"))
			assert.NoError(t, f.Reconcile(), "the remedy")
		})
	}
}

func TestAWrongProviderCanBeCorrectedOnTheClass(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.deploy()
	f.use(pools.WithClassProvider("Sim"))
	require.ErrorContains(t, f.Reconcile(), "correct the provider of each class")
	class, _ := f.first()
	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) { c.Provider = "Sim" })
	assert.NoError(t, f.Reconcile())
}

func TestADeletionGoesOnWithTheLiveProvider(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithClassProvider("Sim"))
	f.deploy()
	f.use()
	f.deployDeleted(f.Cluster, func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Zones = []string{"a", "b"} })
	assert.Equal(t, []string{"Sim", "Sim"}, f.providers())
}

func TestTheDriverKeepsSecretKeysThatOthersWrote(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.each(func(z *zone) { z.SecretData["ours"] = []byte("x") })
	f.deploy()
	_, secret := f.first()
	rig.Edit(f.Rig, secret, func(s *corev1.Secret) { s.Data["token"] = []byte("t") })
	f.each(func(*zone) {})
	f.deploy()
	_, secret = f.first()
	assert.Equal(t, map[string][]byte{"userData": []byte(script), "token": []byte("t")}, secret.Data)
	assert.Empty(t, secret.Annotations)
}

func TestTheDriverKeepsTheKeysOfASecretWithAnotherName(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.deploy()
	class, _ := f.first()
	f.Create(&corev1.Secret{ObjectMeta: f.Meta("legacy"), Data: map[string][]byte{"userData": []byte("old"), "token": []byte("t")}})
	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) { c.SecretRef.Name = "legacy" })
	f.deploy()
	class, secret := f.first()
	assert.Equal(t, secret.Name, class.SecretRef.Name)
	assert.Equal(t, map[string][]byte{"userData": []byte(script), "token": []byte("t")}, secret.Data)
}

func TestAWorkerWithoutCredentialsLeavesThoseOfTheClass(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.deploy()
	f.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Spec.SecretRef = corev1.SecretReference{} })
	assert.Empty(t, f.deploy())
}

func TestADeletionRewritesAClassOnlyFromCompleteInputs(t *testing.T) {
	for name, c := range map[string]struct {
		noCluster, noStatus bool
		want                string
	}{
		"all is there":      {want: `{"zone":"a","tags":{"k":"new"}}`},
		"no Cluster":        {noCluster: true, want: `{"zone":"a"}`},
		"no providerStatus": {noStatus: true, want: `{"zone":"a"}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithHooks(pools.Hooks{PreReconcile: failing("unused")}))
			f.deploy()
			cluster := f.Cluster
			if c.noCluster {
				cluster = nil
			}
			f.deployDeleted(cluster, func(w *extensionsv1alpha1.Worker) {
				w.Spec.Pools[0].ProviderConfig = raw(`{"tags":{"k":"new"}}`)
				if !c.noStatus {
					w.Status.ProviderStatus = raw(`{"network":"n"}`)
				}
			})
			class, _ := f.first()
			assert.JSONEq(t, c.want, string(class.ProviderSpec.Raw))
		})
	}
}

func TestADeletionNeverLeavesTheDriverWithoutUserData(t *testing.T) {
	for name, lose := range map[string]func(*extensionsv1alpha1.Worker){
		"no secret":    func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].UserDataSecretRef.Name = "gone" },
		"no key":       func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].UserDataSecretRef.Key = "gone" },
		"no reference": func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].UserDataSecretRef.Name = "" },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
			f.deployDeleted(f.Cluster, lose)
			_, secret := f.first()
			assert.NotEmpty(t, secret.Data["userData"])

			f.deploy()
			f.deployDeleted(f.Cluster, lose)
			_, secret = f.first()
			assert.Equal(t, script, string(secret.Data["userData"]))
		})
	}
}

func TestHooksNeedNoConfigProfileOrUserData(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithStrictConfig("v1", "Config"))
	f.adjust = func(*zone) error { return errors.New("the spec function ran") }
	f.EditPool(func(p *pool) { p.ProviderConfig, p.UserDataSecretRef.Name = raw(`{"tags":7}`), "gone" })
	f.Cluster = nil
	f.Calls()
	d := f.delegate()
	for _, hook := range []func(context.Context) error{
		d.(delegate.PreDeleteHook).PreDeleteHook, d.(delegate.PostDeleteHook).PostDeleteHook,
		d.(delegate.PreMigrateHook).PreMigrateHook, d.(delegate.PostMigrateHook).PostMigrateHook,
		d.(delegate.ForceDeleteHook).ForceDeleteHook,
	} {
		assert.NoError(t, hook(t.Context()))
	}
	assert.Empty(t, f.Calls())
}

func TestATerminatingClassIsUpdatedAndCreatedAgain(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.deploy()
	old, _ := f.first()
	rig.Edit(f.Rig, old, func(c *machinev1alpha1.MachineClass) { c.Finalizers = []string{"example.com/other"} })
	require.NoError(t, f.Client.Delete(t.Context(), old))
	f.EditPool(func(p *pool) { p.ProviderConfig = raw(`{"tags":{"k":"1"}}`) })
	assert.Equal(t, []string{"patch MachineClass " + old.Name}, f.deploy())

	// The deletion ends between the list and the patch.
	f.EditPool(func(p *pool) { p.ProviderConfig = raw(`{"tags":{"k":"2"}}`) })
	f.Around = func(_ context.Context, call intercept.Call, do func() error) error {
		if call.Verb == "patch" && call.Kind == "MachineClass" {
			rig.Edit(f.Rig, old.DeepCopy(), func(c *machinev1alpha1.MachineClass) { c.Finalizers = nil })
		}
		return do()
	}
	f.deploy()
	class, _ := f.first()
	assert.NotEqual(t, old.UID, class.UID)
	assert.Nil(t, class.DeletionTimestamp)
	assert.JSONEq(t, `{"zone":"a","tags":{"k":"2"}}`, string(class.ProviderSpec.Raw))
}
