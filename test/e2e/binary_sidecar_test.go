package e2e

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/component/nodemanagement/machinecontrollermanager"
	fakesecrets "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/apiserver"
)

const sidecarNamespace = "shoot--test--sidecar"

// gardenletsMCM is gardenlet's own component, in a namespace of the example provider in seed A.
type gardenletsMCM struct {
	machinecontrollermanager.Interface
	client client.Client
}

func deployGardenletsMCM(t *testing.T) gardenletsMCM {
	t.Helper()
	ctx, config := t.Context(), realWorld.Seed(scenario.SeedA).Admin().Config
	paths, err := apiserver.SeedCRDs(ctx, "autoscaling.k8s.io_verticalpodautoscalers", "monitoring.coreos.com_prometheusrules",
		"monitoring.coreos.com_servicemonitors", "resources.gardener.cloud_managedresources")
	require.NoError(t, err)
	_, err = envtest.InstallCRDs(config, envtest.CRDInstallOptions{Paths: paths, ErrorIfPathMissing: true, MaxTime: 2 * time.Minute})
	require.NoError(t, err)
	c, err := client.New(config, client.Options{Scheme: kubernetes.SeedScheme})
	require.NoError(t, err)
	require.NoError(t, c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sidecarNamespace, Labels: map[string]string{v1beta1constants.LabelShootProvider: provider.Type}}}))
	require.NoError(t, c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sidecarNamespace, Name: v1beta1constants.SecretNameGenericTokenKubeconfig}}))

	m := gardenletsMCM{machinecontrollermanager.New(c, sidecarNamespace, fakesecrets.New(c, sidecarNamespace), machinecontrollermanager.Values{Image: "mcm", Replicas: 1}), c}
	require.NoError(t, m.Deploy(ctx))
	return m
}

func (m gardenletsMCM) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	deployment, err := mcm.Read(t.Context(), m.client, sidecarNamespace)
	require.NoError(t, err)
	return deployment
}

func (m gardenletsMCM) requireSidecar(t *testing.T) {
	t.Helper()
	first := m.deployment(t)
	want := machinecontrollermanager.ProviderSidecarContainer(&gardencorev1beta1.Shoot{}, sidecarNamespace, provider.Type,
		"registry.example.com/machine-controller-manager-provider-sim:0.1.0")
	want.TerminationMessagePath, want.TerminationMessagePolicy = corev1.TerminationMessagePathDefault, corev1.TerminationMessageReadFile
	require.Len(t, first.Spec.Template.Spec.Containers, 2)
	assert.Equal(t, want, first.Spec.Template.Spec.Containers[1])

	require.NoError(t, m.Deploy(t.Context()))
	assert.Equal(t, first.Generation, m.deployment(t).Generation, "a second deploy restarts no MCM")
	var vpa vpav1.VerticalPodAutoscaler
	require.NoError(t, m.client.Get(t.Context(), client.ObjectKey{Namespace: sidecarNamespace, Name: mcm.Name + "-vpa"}, &vpa))
	require.Len(t, vpa.Spec.ResourcePolicy.ContainerPolicies, 3)
	assert.Contains(t, vpa.Spec.ResourcePolicy.ContainerPolicies, machinecontrollermanager.ProviderSidecarVPAContainerPolicy(provider.Type))
}

// requireNewCertificates deletes their Secret, as an operator does to replace them.
func (m gardenletsMCM) requireNewCertificates(t *testing.T) {
	t.Helper()
	ctx, name := t.Context(), extensionName+"-sidecar"
	caBundle := func() []byte {
		var registration admissionv1.MutatingWebhookConfiguration
		require.NoError(t, m.client.Get(ctx, client.ObjectKey{Name: name}, &registration))
		assert.Equal(t, extensionNamespace, registration.OwnerReferences[0].Name)
		return registration.Webhooks[0].ClientConfig.CABundle
	}
	old := caBundle()
	require.NoError(t, m.client.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: extensionNamespace, Name: name}}))
	realWorld.Eventually(t, func() error {
		if bytes.Equal(old, caBundle()) {
			return errors.New("the CA is the old one")
		}
		return m.Deploy(ctx)
	})
}

func (m gardenletsMCM) requireScalingWithoutTheWebhook(t *testing.T) {
	t.Helper()
	ctx, always := t.Context(), func(context.Context) error { return nil }
	require.ErrorContains(t, m.Deploy(ctx), "failed calling webhook", "no MCM is deployed without its driver")
	_, err := mcm.Fence(ctx, m.client, sidecarNamespace, "test", time.Minute, always)
	require.NoError(t, err)
	assert.Equal(t, new(int32(0)), m.deployment(t).Spec.Replicas)
	require.NoError(t, mcm.Resume(ctx, m.client, sidecarNamespace, mcm.ToRun, always))
	assert.Equal(t, new(int32(1)), m.deployment(t).Spec.Replicas)
	assert.Len(t, m.deployment(t).Spec.Template.Spec.Containers, 2)
}
