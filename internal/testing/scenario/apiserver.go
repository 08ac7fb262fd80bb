package scenario

import (
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/mcm"
)

// RunAPIServer holds the seed in memory to what an API server does.
func RunAPIServer(t *testing.T, world World) {
	runAll(t, world, map[string]func(*testing.T, World){
		"preconditions of a delete": deletePreconditions,
		"UID of a write":            writesThatNameAUID,
		"scale subresource":         scaleSubresource,
		"apply a Secret":            applyASecret,
		"apply a MachineClass":      applyAClass,
		"apply a status":            applyAStatus,
	})
}

const otherUID types.UID = "00000000-0000-0000-0000-000000000000"

func requireRefused(t *testing.T, reason metav1.StatusReason, err error) {
	t.Helper()
	require.Equal(t, reason, apierrors.ReasonForError(err), "got %v", err)
}

func deletePreconditions(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	class := b.class("class")
	class.Finalizers = []string{"example.com/hold"}
	b.create(class)
	stale := class.ResourceVersion
	require.NoError(t, b.Client.Patch(ctx, class, LabelPatch("changed", "yes")))

	requireRefused(t, metav1.StatusReasonConflict, b.Client.Delete(ctx, class, client.Preconditions{UID: new(otherUID)}))
	requireRefused(t, metav1.StatusReasonConflict, b.Client.Delete(ctx, class, client.Preconditions{UID: &class.UID, ResourceVersion: &stale}))
	b.reload(class)
	require.Nil(t, class.DeletionTimestamp)

	require.NoError(t, b.Client.Delete(ctx, class, client.Preconditions{UID: &class.UID, ResourceVersion: &class.ResourceVersion}))
	b.reload(class)
	require.NotNil(t, class.DeletionTimestamp)
	b.patch(class, `{"metadata":{"finalizers":null}}`)
	requireRefused(t, metav1.StatusReasonNotFound, b.Client.Delete(ctx, class, client.Preconditions{UID: new(otherUID)}))
}

func writesThatNameAUID(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	class := b.class("class")
	b.create(class)
	for _, object := range []client.Object{class, &corev1.Secret{ObjectMeta: b.meta("class")}} {
		b.reload(object)
		stale := object.GetResourceVersion()
		b.patch(object, `{"metadata":{"uid":%q,"finalizers":["example.com/hold"]}}`, object.GetUID())
		require.NoError(t, b.Client.Delete(ctx, object))
		b.reload(object)

		impostor := object.DeepCopyObject().(client.Object)
		impostor.SetUID(otherUID)
		requireRefused(t, metav1.StatusReasonConflict, b.Client.Update(ctx, impostor))
		requireRefused(t, metav1.StatusReasonInvalid, b.Client.Patch(ctx, object, mergePatch(`{"metadata":{"uid":%q,"labels":{"a":"b"}}}`, otherUID)))
		requireRefused(t, metav1.StatusReasonInvalid, b.Client.Patch(ctx, object, mergePatch(`{"metadata":{"uid":%q,"finalizers":null}}`, otherUID)))
		requireRefused(t, metav1.StatusReasonConflict, b.Client.Patch(ctx, object, mergePatch(`{"metadata":{"uid":%q,"resourceVersion":%q}}`, otherUID, stale)))
		b.reload(object)
		assert.Len(t, object.GetFinalizers(), 1)
		assert.Empty(t, object.GetLabels())
	}
}

func scaleSubresource(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	// A copy of MCM's Deployment, whose status nobody writes.
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: mcm.Name}}
	b.reload(deployment)
	deployment.ObjectMeta = b.meta("copy")
	b.create(deployment)
	scales, named := b.Client.SubResource("scale"), &appsv1.Deployment{ObjectMeta: b.meta("copy")}
	update := func(scale *autoscalingv1.Scale) error {
		return scales.Update(ctx, named, client.WithSubResourceBody(scale))
	}

	scale := &autoscalingv1.Scale{}
	require.NoError(t, scales.Get(ctx, named, scale))
	assert.Equal(t, deployment.ResourceVersion, scale.ResourceVersion)
	scale.Spec.Replicas = 2
	stale := scale.DeepCopy()
	require.NoError(t, update(scale))
	b.reload(deployment)
	assert.Equal(t, int32(2), *deployment.Spec.Replicas)
	assert.Equal(t, int64(2), deployment.Generation)
	assert.Equal(t, deployment.ResourceVersion, scale.ResourceVersion)
	assert.NotEmpty(t, deployment.Spec.Template.Spec.Containers, "the rest is unchanged")

	requireRefused(t, metav1.StatusReasonConflict, update(stale))
	requireRefused(t, metav1.StatusReasonInvalid, update(&autoscalingv1.Scale{ObjectMeta: b.meta("copy"), Spec: autoscalingv1.ScaleSpec{Replicas: -1}}))
	patch := func(key, value string) error {
		return scales.Patch(ctx, named, mergePatch(`{"metadata":{%q:%q},"spec":{"replicas":3}}`, key, value), client.WithSubResourceBody(scale))
	}
	requireRefused(t, metav1.StatusReasonConflict, patch("resourceVersion", stale.ResourceVersion))
	requireRefused(t, metav1.StatusReasonConflict, patch("uid", string(otherUID)))
	require.NoError(t, patch("resourceVersion", deployment.ResourceVersion))
	assert.Equal(t, int32(3), scale.Spec.Replicas)

	require.NoError(t, update(&autoscalingv1.Scale{ObjectMeta: b.meta("copy")}), "an update need not name a resourceVersion")
	b.reload(deployment)
	assert.Zero(t, *deployment.Spec.Replicas)
	requireRefused(t, metav1.StatusReasonNotFound, scales.Get(ctx, &appsv1.Deployment{ObjectMeta: b.meta("missing")}, scale))
}

func applyASecret(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	secret := &corev1.Secret{ObjectMeta: b.meta("secret")}
	apply := func(data map[string][]byte, opts ...client.ApplyOption) error {
		config := corev1apply.Secret(b.meta("secret").Name, b.Namespace).WithData(data).WithFinalizers("example.com/provider")
		return b.Client.Apply(ctx, config, append(opts, client.FieldOwner("provider"))...)
	}
	both, one := map[string][]byte{"a": {1}, "b": {2}}, map[string][]byte{"a": {1}}
	require.NoError(t, apply(both, client.DryRunAll))
	requireRefused(t, metav1.StatusReasonNotFound, b.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret))
	require.NoError(t, apply(both))
	b.patch(secret, `{"metadata":{"finalizers":["example.com/provider","example.com/other"]}}`)

	require.NoError(t, apply(one))
	b.reload(secret)
	assert.Equal(t, one, secret.Data, "a field that is no longer applied is removed")
	assert.Len(t, secret.Finalizers, 2, "what others have added stays")

	secret.Data["a"] = []byte{3}
	require.NoError(t, b.Client.Update(ctx, secret))
	requireRefused(t, metav1.StatusReasonConflict, apply(one))
	require.NoError(t, apply(one, client.ForceOwnership))
	b.reload(secret)
	assert.Equal(t, one, secret.Data)
	requireRefused(t, metav1.StatusReasonInvalid, b.Client.Apply(ctx, corev1apply.Secret(secret.Name, b.Namespace)))
}

func applyAClass(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	class := &machinev1alpha1.MachineClass{ObjectMeta: b.meta("class")}
	apply := func(providerSpec string) {
		t.Helper()
		manifest := "apiVersion: machine.sapcloud.io/v1alpha1\nkind: MachineClass\nmetadata: {name: " + class.Name + "}\nproviderSpec: " + providerSpec
		require.NoError(t, b.Client.Patch(ctx, class, client.RawPatch(types.ApplyPatchType, []byte(manifest)), client.FieldOwner("provider")))
	}
	apply("{image: old, disk: 50}")
	assert.NotEmpty(t, class.UID)
	b.patch(class, `{"metadata":{"finalizers":["example.com/other"]}}`)
	written := class.ResourceVersion
	apply("{image: old, disk: 50}")
	assert.Equal(t, written, class.ResourceVersion, "the same manifest again is no write")

	apply("{image: new}")
	live := b.Objects().Classes[0]
	assert.JSONEq(t, `{"image":"new"}`, string(live.ProviderSpec.Raw))
	assert.Len(t, live.Finalizers, 1)

	config := &unstructured.Unstructured{}
	config.SetGroupVersionKind(machinev1alpha1.SchemeGroupVersion.WithKind("MachineClass"))
	config.SetNamespace(class.Namespace)
	config.SetName(class.Name)
	config.SetLabels(map[string]string{"team": "a"})
	require.NoError(t, b.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(config), client.FieldOwner("labeller")))
	assert.Equal(t, class.UID, config.GetUID())
	assert.Equal(t, map[string]string{"team": "a"}, b.Objects().Classes[0].Labels)
}

func applyAStatus(t *testing.T, world World) {
	b, ctx := newBare(t, world), t.Context()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: mcm.Name}}
	b.reload(deployment)
	deployment.ObjectMeta = b.meta("copy")
	b.create(deployment)
	config := func(replicas int32) *appsv1apply.DeploymentApplyConfiguration {
		return appsv1apply.Deployment(deployment.Name, b.Namespace).
			WithSpec(appsv1apply.DeploymentSpec().WithReplicas(replicas)).WithStatus(appsv1apply.DeploymentStatus().WithReplicas(replicas))
	}
	requireRefused(t, metav1.StatusReasonConflict, b.Client.Apply(ctx, config(2), client.FieldOwner("scaler")))
	require.NoError(t, b.Client.Status().Apply(ctx, config(5), client.FieldOwner("controller")))
	b.reload(deployment)
	assert.Zero(t, *deployment.Spec.Replicas)

	require.NoError(t, b.Client.Apply(ctx, config(2), client.FieldOwner("scaler"), client.ForceOwnership))
	b.reload(deployment)
	assert.Equal(t, int32(2), *deployment.Spec.Replicas)
	assert.Equal(t, int32(5), deployment.Status.Replicas)
}
