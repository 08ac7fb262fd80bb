package helper_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/helper"
)

func node(name, machine, providerID string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	if machine != "" {
		n.Labels = map[string]string{"node.gardener.cloud/machine-name": machine}
	}
	return n
}

func shootWith(nodes ...client.Object) func(context.Context, *extensionsv1alpha1.Worker) (client.Reader, error) {
	return func(context.Context, *extensionsv1alpha1.Worker) (client.Reader, error) {
		return fake.NewClientBuilder().WithObjects(nodes...).Build(), nil
	}
}

func TestNodeLister(t *testing.T) {
	ctx, worker := t.Context(), actuatortest.NewWorker("sim")
	shoot := shootWith(node("ip-1", "cpu-1", "sim:///a/1"), node("by-hand", "", "sim:///a/2"), node("virtual", "", ""))
	listed, err := helper.NodeLister(shoot, nil)(ctx, worker, nil)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"sim:///a/1": "cpu-1", "sim:///a/2": "by-hand"}, listed)

	listed, err = helper.NodeLister(shoot, func(n *corev1.Node) string { return strings.Replace(n.Spec.ProviderID, "/a/", "/region/", 1) })(ctx, worker, nil)
	require.NoError(t, err)
	assert.Equal(t, "cpu-1", listed["sim:///region/1"])

	_, err = helper.NodeLister(shootWith(node("ip-1", "cpu-1", "")), nil)(ctx, worker, nil)
	assert.ErrorContains(t, err, "Node ip-1 has no provider ID")
	_, err = helper.NodeLister(shootWith(node("ip-1", "cpu-1", "id"), node("ip-2", "cpu-2", "id")), nil)(ctx, worker, nil)
	assert.ErrorContains(t, err, "the same provider ID")
}

func TestNodeListerNeedsTheShootUnlessItIsHibernated(t *testing.T) {
	errDown, worker := errors.New("down"), actuatortest.NewWorker("sim")
	list := helper.NodeLister(func(context.Context, *extensionsv1alpha1.Worker) (client.Reader, error) { return nil, errDown }, nil)
	cluster := actuatortest.NewCluster(worker)
	cluster.Shoot.Spec.Hibernation = &gardencorev1beta1.Hibernation{Enabled: new(true)}
	_, err := list(t.Context(), worker, cluster)
	assert.ErrorIs(t, err, errDown)

	cluster.Shoot.Status.IsHibernated = true
	listed, err := list(t.Context(), worker, cluster)
	assert.NoError(t, err)
	assert.Empty(t, listed)

	worker.Annotations = map[string]string{"workerkit.github.io/require-vm-list": "true"}
	_, err = list(t.Context(), worker, cluster)
	assert.ErrorContains(t, err, "if it has woken since")
}

func TestShootReaderUsesGardenletsKubeconfig(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/api":
			fmt.Fprint(w, `{"kind":"APIVersions","versions":["v1"]}`)
		case "/api/v1":
			fmt.Fprint(w, `{"kind":"APIResourceList","groupVersion":"v1","resources":[{"name":"nodes","kind":"Node"}]}`)
		case "/api/v1/nodes":
			assert.NoError(t, json.NewEncoder(w).Encode(corev1.NodeList{Items: []corev1.Node{*node("ip-1", "cpu-1", "id")}}))
		default:
			fmt.Fprint(w, `{"kind":"APIGroupList"}`)
		}
	}))
	defer server.Close()
	worker := actuatortest.NewWorker("sim")
	list := func(kubeconfig string) (map[string]string, error) {
		seed := fake.NewClientBuilder().WithObjects(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: worker.Namespace, Name: "gardener-internal"}, Data: map[string][]byte{"kubeconfig": []byte(kubeconfig)},
		}).Build()
		return helper.NodeLister(helper.ShootReader(seed), nil)(t.Context(), worker, nil)
	}

	listed, err := list(fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"c",
		"clusters":[{"name":"c","cluster":{"server":%q}}],"contexts":[{"name":"c","context":{"cluster":"c"}}]}`, server.URL))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"id": "cpu-1"}, listed)

	for _, broken := range []string{"", "token: [hunter2"} {
		_, err = list(broken)
		require.ErrorContains(t, err, "no valid kubeconfig")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
