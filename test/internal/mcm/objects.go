package mcm

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	name = "machine-controller-manager"
	// podFinalizer keeps a deleted Pod until its process has exited.
	podFinalizer = "test.workerkit.dev/process"
)

// NewDeployment returns MCM's Deployment at 0 replicas.
func NewDeployment(namespace string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: podLabels()},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: podLabels()},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: podLabels()}, Spec: podSpec()},
		},
	}
}

func newPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:       name + "-" + rand.String(5),
			Labels:     podLabels(),
			Finalizers: []string{podFinalizer},
		},
		Spec: podSpec(),
	}
}

func podLabels() map[string]string {
	return map[string]string{"app": "kubernetes", "role": name}
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: "never-pulled"}}}
}

func deploymentStatus(generation int64, running bool) appsv1.DeploymentStatus {
	var pods int32
	if running {
		pods = 1
	}
	return appsv1.DeploymentStatus{
		ObservedGeneration: generation,
		Replicas:           pods,
		UpdatedReplicas:    pods,
		ReadyReplicas:      pods,
		AvailableReplicas:  pods,
	}
}
