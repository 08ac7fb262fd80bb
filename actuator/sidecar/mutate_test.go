package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const deployment = `{"spec":{"template":{"spec":{"fromTheFuture":1,"containers":[{"name":"core"}]}}}}`

func handle(r *rig.Rig, w Webhook, kind, name, object string) admission.Response {
	w.Provider = "sim"
	return mutator{w, r.Client}.Handle(r.T.Context(), admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Kind: kind}, Namespace: r.Key.Namespace, Name: name, Object: runtime.RawExtension{Raw: []byte(object)},
	}})
}

func mutated(r *rig.Rig, w Webhook, kind, name, object string) string {
	response := handle(r, w, kind, name, object)
	require.True(r.T, response.Allowed, response.Result)
	operations, err := json.Marshal(response.Patches)
	require.NoError(r.T, err)
	patch, err := jsonpatch.DecodePatch(operations)
	require.NoError(r.T, err)
	result, err := patch.Apply([]byte(object))
	require.NoError(r.T, err)
	return string(result)
}

func TestTheContainerIsAddedOnceAndNothingIsDropped(t *testing.T) {
	r := rig.New(t)
	once := mutated(r, Webhook{Image: "driver:1"}, "Deployment", mcm.Name, deployment)
	assert.Contains(t, once, `"fromTheFuture":1,"containers":[{"name":"core"},{"name":"machine-controller-manager-sim","image":"driver:1"`)
	assert.JSONEq(t, once, mutated(r, Webhook{Image: "driver:1"}, "Deployment", mcm.Name, once))
	assert.NotContains(t, mutated(r, Webhook{Image: "driver:2"}, "Deployment", mcm.Name, once), "driver:1")
	assert.Empty(t, handle(r, Webhook{}, "Deployment", "kube-apiserver", deployment).Patches)
}

func TestASelfHostedShootIsReadFromTheCluster(t *testing.T) {
	r := rig.New(t)
	assert.Contains(t, mutated(r, Webhook{}, "Deployment", mcm.Name, deployment), "volumeMounts")
	r.Cluster.Shoot.Spec.Provider.Workers = []gardencorev1beta1.Worker{{ControlPlane: &gardencorev1beta1.WorkerControlPlane{}}}
	r.StoreCluster()
	assert.Contains(t, mutated(r, Webhook{}, "Deployment", mcm.Name, deployment), "--target-kubeconfig=none")
}

func TestAProviderAdjustsTheContainerOrRefuses(t *testing.T) {
	r := rig.New(t)
	var failure error
	w := Webhook{Adjust: func(_ context.Context, c *corev1.Container, cluster *delegate.Cluster) error {
		c.Env = append(c.Env, corev1.EnvVar{Name: "SHOOT", Value: cluster.Shoot.Status.TechnicalID})
		return failure
	}}
	assert.Contains(t, mutated(r, w, "Deployment", mcm.Name, deployment), `"env":[{"name":"SHOOT","value":"shoot--test--demo"}]`)

	failure = errors.New("no identity")
	response := handle(r, w, "Deployment", mcm.Name, deployment)
	assert.False(t, response.Allowed)
	assert.Equal(t, "adding the driver of provider sim to Deployment shoot--test--demo/machine-controller-manager: no identity", response.Result.Message)
}

func TestThePolicyIsAddedOnce(t *testing.T) {
	const ours = `{"containerName":"machine-controller-manager-sim","controlledValues":"RequestsOnly"}`
	r := rig.New(t)
	for spec, want := range map[string]string{
		`{}`:                    ours,
		`{"resourcePolicy":{}}`: ours,
		`{"resourcePolicy":{"containerPolicies":[{"containerName":"*"}]}}`: `{"containerName":"*"},` + ours,
	} {
		once := mutated(r, Webhook{}, "VerticalPodAutoscaler", vpaName, `{"spec":`+spec+`}`)
		assert.JSONEq(t, `{"spec":{"resourcePolicy":{"containerPolicies":[`+want+`]}}}`, once)
		assert.JSONEq(t, once, mutated(r, Webhook{}, "VerticalPodAutoscaler", vpaName, once))
	}
}

func TestAnIncompleteWebhookIsRefused(t *testing.T) {
	assert.ErrorContains(t, Add(nil, Webhook{Provider: "sim"}), "set its Provider, Image and Namespace")
	assert.ErrorContains(t, Add(nil, Webhook{Provider: "sim", Image: "driver", Namespace: "home", BindAddress: "0"}), "write it as :10250")
}
