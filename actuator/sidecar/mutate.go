package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/shoot"
)

const vpaName = mcm.Name + "-vpa"

// mutator patches only the driver's entry. Encoding the whole object again would drop
// the fields that the API server knows and this program does not.
type mutator struct {
	Webhook
	reader client.Reader
}

// Handle implements [admission.Handler].
func (m mutator) Handle(ctx context.Context, request admission.Request) admission.Response {
	var (
		patch jsonpatch.Operation
		err   error
	)
	switch kind := request.Kind.Kind; {
	case kind == "Deployment" && request.Name == mcm.Name:
		patch, err = m.addContainer(ctx, request)
	case kind == "VerticalPodAutoscaler" && request.Name == vpaName:
		patch, err = m.addPolicy(request)
	default:
		return admission.Allowed("")
	}
	if err != nil {
		return admission.Errored(http.StatusInternalServerError,
			fmt.Errorf("adding the driver of provider %s to %s %s/%s: %w", m.Provider, request.Kind.Kind, request.Namespace, request.Name, err))
	}
	return admission.Patched("", patch)
}

func (m mutator) addContainer(ctx context.Context, request admission.Request) (jsonpatch.Operation, error) {
	var deployment appsv1.Deployment
	if err := json.Unmarshal(request.Object.Raw, &deployment); err != nil {
		return jsonpatch.Operation{}, err
	}
	cluster, err := helper.ReadCluster(ctx, m.reader, request.Namespace)
	if err != nil {
		return jsonpatch.Operation{}, err
	}
	container := Container(shoot.Of(cluster), request.Namespace, m.Provider, m.Image)
	if m.Adjust != nil {
		if err := m.Adjust(ctx, &container, cluster); err != nil {
			return jsonpatch.Operation{}, err
		}
	}
	return put("/spec/template/spec/containers", deployment.Spec.Template.Spec.Containers, container, func(c corev1.Container) string { return c.Name }), nil
}

func (m mutator) addPolicy(request admission.Request) (jsonpatch.Operation, error) {
	var vpa vpav1.VerticalPodAutoscaler
	if err := json.Unmarshal(request.Object.Raw, &vpa); err != nil {
		return jsonpatch.Operation{}, err
	}
	policy := VPAPolicy(m.Provider)
	if vpa.Spec.ResourcePolicy == nil {
		return jsonpatch.NewOperation("add", "/spec/resourcePolicy", vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{policy}}), nil
	}
	return put("/spec/resourcePolicy/containerPolicies", vpa.Spec.ResourcePolicy.ContainerPolicies, policy,
		func(p vpav1.ContainerResourcePolicy) string { return p.ContainerName }), nil
}

// put replaces the list's item of the same name, or appends the item.
func put[T any](path string, list []T, item T, name func(T) string) jsonpatch.Operation {
	switch i := slices.IndexFunc(list, func(other T) bool { return name(other) == name(item) }); {
	case len(list) == 0:
		return jsonpatch.NewOperation("add", path, []T{item})
	case i < 0:
		return jsonpatch.NewOperation("add", path+"/-", item)
	default:
		return jsonpatch.NewOperation("replace", fmt.Sprintf("%s/%d", path, i), item)
	}
}
