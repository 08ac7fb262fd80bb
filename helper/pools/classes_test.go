package pools_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const script = "#!/bin/sh\n# joins pool cpu\n"

func TestClassAndSecretCarryWhatTheProviderSets(t *testing.T) {
	p := rig.Pool("cpu", 1, 1, "a")
	p.ProviderConfig = raw(`{"tags":{"team":"shop"}}`)
	p.NodeTemplate.VirtualCapacity = corev1.ResourceList{"dongle": resource.MustParse("2")}
	f := newFixture(t, p, pools.WithClassProvider("Cloud"))
	f.each(func(z *zone) {
		z.ClassLabels["zone"], z.SecretData["key"] = z.Name, []byte("value")
		z.NodeTemplate.Zone = "region-1-" + z.Name
		z.NodeTemplate.Capacity["gpu"] = resource.MustParse("1")
	})
	f.deploy()
	class, secret := f.first()
	assert.Equal(t, "Cloud", class.Provider)
	assert.Equal(t, map[string]string{"zone": "a"}, class.Labels)
	assert.JSONEq(t, `{"zone":"a","tags":{"team":"shop"}}`, string(class.ProviderSpec.Raw))
	assert.Equal(t, &machinev1alpha1.NodeTemplate{
		Capacity:        corev1.ResourceList{"cpu": resource.MustParse("4"), "gpu": resource.MustParse("1"), "memory": resource.MustParse("16Gi")},
		VirtualCapacity: corev1.ResourceList{"dongle": resource.MustParse("2")},
		InstanceType:    "medium", Region: "region-1", Zone: "region-1-a", Architecture: new("amd64"),
	}, class.NodeTemplate)
	assert.Equal(t, &corev1.SecretReference{Namespace: f.Key.Namespace, Name: secret.Name}, class.SecretRef)
	assert.Equal(t, &corev1.SecretReference{Namespace: f.Key.Namespace, Name: "cloudprovider"}, class.CredentialsSecretRef)
	assert.Equal(t, machines.ClassSecretLabels(), secret.Labels)
	assert.Equal(t, map[string][]byte{"userData": []byte(script), "key": []byte("value")}, secret.Data)
	assert.Empty(t, f.deploy(), "nothing has changed")
}

func TestAnUpdateDropsOurOldValuesAndKeepsThoseOfOthers(t *testing.T) {
	p := rig.Pool("cpu", 1, 1, "a")
	p.ProviderConfig = raw(`{"tags":{"team":"shop"}}`)
	f := newFixture(t, p)
	f.each(func(z *zone) { z.SecretData["old"] = []byte("x") })
	f.deploy()
	class, secret := f.first()
	assert.Equal(t, "sim", class.Provider, "the Worker's type")
	mark := func(m *metav1.ObjectMeta) {
		m.Finalizers = append(m.Finalizers, "example.com/other")
		metav1.SetMetaDataLabel(m, "other", "yes")
	}
	rig.Edit(f.Rig, class, func(c *machinev1alpha1.MachineClass) { mark(&c.ObjectMeta) })
	rig.Edit(f.Rig, secret, func(s *corev1.Secret) { mark(&s.ObjectMeta) })
	assert.Empty(t, f.deploy())

	f.each(func(*zone) {})
	f.EditPool(func(p *pool) { p.ProviderConfig = nil })
	rig.Edit(f.Rig, &corev1.Secret{ObjectMeta: f.Meta(p.UserDataSecretRef.Name)}, func(s *corev1.Secret) { s.Data[p.UserDataSecretRef.Key] = []byte("new") })
	assert.Equal(t, []string{"patch Secret " + secret.Name, "patch MachineClass " + class.Name}, f.deploy())
	class, secret = f.first()
	assert.JSONEq(t, `{"zone":"a"}`, string(class.ProviderSpec.Raw))
	assert.Equal(t, map[string][]byte{"userData": []byte("new")}, secret.Data)
	for _, m := range []metav1.ObjectMeta{class.ObjectMeta, secret.ObjectMeta} {
		assert.Contains(t, m.Finalizers, "example.com/other")
		assert.Equal(t, "yes", m.Labels["other"])
	}
}

func TestAnUnlabelledSecretIsAdopted(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	old := &corev1.Secret{ObjectMeta: f.Meta(f.generate()[0].SecretName), Data: map[string][]byte{"userData": []byte("old")}}
	f.Create(old)
	f.deploy()
	_, secret := f.first()
	assert.Equal(t, old.UID, secret.UID)
	assert.Equal(t, machines.ClassSecretLabels(), secret.Labels)
	assert.Equal(t, script, string(secret.Data["userData"]))
	assert.Empty(t, f.deploy())
}

func TestZonesAreAppliedInParallel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, rig.Pool("cpu", 3, 3, "a", "b", "c"))
		// One zone after another would deadlock here, which fails the bubble.
		var arrived sync.WaitGroup
		arrived.Add(3)
		f.Around = func(_ context.Context, call intercept.Call, do func() error) error {
			if call.Verb == "create" && call.Kind == "Secret" {
				arrived.Done()
				arrived.Wait()
			}
			return do()
		}
		assert.Len(t, f.deploy(), 6)
	})
}

func TestNoClassIsWrittenWithoutItsSecret(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.FailFrom(1, "create", "Secret")
	err := f.delegate().DeployMachineClasses(t.Context())
	assert.ErrorIs(t, err, rig.ErrInjected)
	assert.ErrorContains(t, err, f.generate()[0].SecretName)
	assert.Empty(t, f.Objects().Classes)
}
