// Package sidecar puts a provider's driver into the pod of machine-controller-manager (MCM).
// Gardenlet deploys MCM without one, and no VM is created or deleted until it is there.
//
// A provider without a webhook calls [Add]. One that has Gardener's controlplane webhook
// keeps that, and may use [Container] and [VPAPolicy] in it.
package sidecar

import (
	"slices"
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/workerkit/workerkit/internal/mcm"
)

const (
	metricsPort      = 10259
	kubeconfigFolder = "/var/run/secrets/gardener.cloud/shoot/generic-kubeconfig"
)

func containerName(provider string) string { return mcm.Name + "-" + provider }

// Container returns the driver's container for MCM's Deployment in a namespace. It equals
// Gardener's, so a switch restarts no MCM. A nil Shoot counts as a hosted one.
func Container(shoot *gardencorev1beta1.Shoot, namespace, provider, image string) corev1.Container {
	target, mounts := shootAccess(shoot, namespace)
	container := corev1.Container{Name: containerName(provider), Image: image, ImagePullPolicy: corev1.PullIfNotPresent, VolumeMounts: mounts}
	for _, flag := range [][2]string{
		{"control-kubeconfig", "inClusterConfig"}, {"kube-api-qps", "100"}, {"kube-api-burst", "200"},
		{"machine-creation-timeout", "20m"}, {"machine-drain-timeout", "2h"}, {"machine-health-timeout", "10m"},
		{"machine-safety-apiserver-statuscheck-timeout", "30s"}, {"machine-safety-apiserver-statuscheck-period", "1m"},
		{"machine-safety-orphan-vms-period", "30m"},
		{"namespace", namespace}, {"port", strconv.Itoa(metricsPort)}, {"target-kubeconfig", target}, {"v", "3"},
	} {
		container.Args = append(container.Args, "--"+flag[0]+"="+flag[1])
	}
	container.Ports = []corev1.ContainerPort{{Name: "providermetrics", ContainerPort: metricsPort, Protocol: corev1.ProtocolTCP}}
	container.LivenessProbe = &corev1.Probe{InitialDelaySeconds: 30, PeriodSeconds: 10, TimeoutSeconds: 5, SuccessThreshold: 1, FailureThreshold: 3}
	container.LivenessProbe.HTTPGet = &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTP, Port: intstr.FromInt32(metricsPort), Path: "/healthz"}
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("20Mi")}
	container.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)}
	return container
}

// shootAccess returns the driver's kubeconfig for the Shoot, and the mounts that it needs.
func shootAccess(shoot *gardencorev1beta1.Shoot, namespace string) (string, []corev1.VolumeMount) {
	selfHosted := shoot != nil && slices.ContainsFunc(shoot.Spec.Provider.Workers, func(pool gardencorev1beta1.Worker) bool { return pool.ControlPlane != nil })
	switch {
	case !selfHosted:
		return kubeconfigFolder + "/kubeconfig", []corev1.VolumeMount{{Name: "kubeconfig", MountPath: kubeconfigFolder, ReadOnly: true}}
	case namespace == metav1.NamespaceSystem:
		return "", nil // The pod runs in the Shoot.
	default:
		return "none", nil // The Shoot has no API server yet.
	}
}

// VPAPolicy returns the driver's policy for MCM's VerticalPodAutoscaler. It equals Gardener's.
func VPAPolicy(provider string) vpav1.ContainerResourcePolicy {
	return vpav1.ContainerResourcePolicy{ContainerName: containerName(provider), ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)}
}
