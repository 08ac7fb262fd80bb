package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	"github.com/gardener/gardener/pkg/chartrenderer"
	"github.com/gardener/gardener/pkg/utils"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/manifest"
	"github.com/workerkit/workerkit/test/internal/world"
)

const extensionName = "gardener-extension-provider-sim"

var extensionNamespace = gardenerutils.NamespaceNameForControllerInstallation(
	&gardencorev1beta1.ControllerInstallation{ObjectMeta: metav1.ObjectMeta{Name: "provider-sim-x7k2p"}})

// installed reads an object from the example's folder install, and requires that Gardener knows each field.
func installed[T any](t *testing.T, name, kind string) *T {
	t.Helper()
	file, err := manifest.Read(filepath.Join(extensionDir, "install", name), nil)
	require.NoError(t, err)
	object, unknown, err := manifest.Decode[T](file.OfKind(kind)[0])
	require.NoError(t, err)
	require.Empty(t, unknown)
	return object
}

func TestBothWaysToInstallAgree(t *testing.T) {
	extension := installed[operatorv1alpha1.Extension](t, "extension.yaml", "Extension")
	registration := installed[gardencorev1beta1.ControllerRegistration](t, "controller-registration.yaml", "ControllerRegistration")
	deployment := installed[gardencorev1.ControllerDeployment](t, "controller-registration.yaml", "ControllerDeployment")
	assert.Equal(t, registration.Spec.Resources, extension.Spec.Resources)
	assert.Equal(t, deployment.Name, registration.Spec.Deployment.DeploymentRefs[0].Name)
	assert.Equal(t, deployment.Helm.OCIRepository, extension.Spec.Deployment.ExtensionDeployment.Helm.OCIRepository)
	assert.JSONEq(t, string(deployment.Helm.Values.Raw), string(extension.Spec.Deployment.ExtensionDeployment.Values.Raw))
}

// installChart does what gardenlet does for a ControllerInstallation, and returns the pod's container.
func installChart(t *testing.T, seed *world.Seed, overrides map[string]any) corev1.Container {
	t.Helper()
	ctx := t.Context()
	registration := installed[gardencorev1beta1.ControllerRegistration](t, "controller-registration.yaml", "ControllerRegistration")
	require.NoError(t, seed.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: extensionNamespace, Labels: map[string]string{
		"pod-security.kubernetes.io/enforce": registration.Annotations["security.gardener.cloud/pod-security-enforce"],
	}}}))
	require.NoError(t, seed.Client.Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "gardener-system-900"}}))

	var values map[string]any
	require.NoError(t, json.Unmarshal(installed[gardencorev1.ControllerDeployment](t, "controller-registration.yaml", "ControllerDeployment").Helm.Values.Raw, &values))
	archive, err := exec.CommandContext(ctx, "tar", "-C", extensionDir, "-czf", "-", "chart").Output()
	require.NoError(t, err)
	renderer, err := chartrenderer.NewForConfig(seed.Admin().Config)
	require.NoError(t, err)
	injected := map[string]any{"gardener": map[string]any{"version": "v1.155.2", "seed": map[string]any{"name": "seed"}}}
	release, err := renderer.RenderArchive(archive, registration.Name, extensionNamespace, utils.MergeMaps(utils.MergeMaps(values, overrides), injected))
	require.NoError(t, err)
	createAll(t, seed.Client, release.Manifest())

	// Nothing runs the Deployment here, but the server judges its pod.
	var deployment appsv1.Deployment
	require.NoError(t, seed.Client.Get(ctx, client.ObjectKey{Namespace: extensionNamespace, Name: extensionName}, &deployment))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: extensionNamespace, Name: "trial"}, Spec: deployment.Spec.Template.Spec}
	require.NoError(t, seed.Client.Create(ctx, pod, client.DryRunAll))
	container := pod.Spec.Containers[0]
	for _, port := range container.Ports {
		assert.Contains(t, container.Args, fmt.Sprintf("--%s-bind-address=:%d", port.Name, port.ContainerPort))
	}
	return container
}

func createAll(t *testing.T, c client.Client, text []byte) {
	t.Helper()
	file, err := manifest.Parse("the manifest", bytes.NewReader(text))
	require.NoError(t, err)
	for _, document := range file.Documents {
		var object unstructured.Unstructured
		require.NoError(t, object.UnmarshalJSON(document.JSON))
		require.NoError(t, c.Create(t.Context(), &object, client.FieldValidation(metav1.FieldValidationStrict)), document)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}
