package main

import (
	"cmp"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/manifest"
)

const (
	standInNamespace  = "shoot--demo--stand-in"
	standInKubernetes = "1.34.0"
)

// completeWorker fills in what gardenlet would have written.
func (s *shoot) completeWorker(stated *statedSizes) {
	w := s.worker
	if w.Namespace == "" {
		w.Namespace = cmp.Or(w.Spec.SecretRef.Namespace, standInNamespace)
		s.notef("stand-in: namespace %s", w.Namespace)
	}
	w.Spec.SecretRef.Name = cmp.Or(w.Spec.SecretRef.Name, "cloudprovider")
	if ns := w.Spec.SecretRef.Namespace; ns != "" && ns != w.Namespace {
		s.notef("stand-in: credentials in namespace %s, because machine-controller-manager cannot read them in %s", w.Namespace, ns)
	}
	w.Spec.SecretRef.Namespace = w.Namespace
	for i := range w.Spec.Pools {
		s.completePool(&w.Spec.Pools[i], stated.Spec.Pools[i])
	}
}

func (s *shoot) completePool(pool *extensionsv1alpha1.WorkerPool, stated statedPool) {
	if len(pool.Zones) == 0 {
		pool.Zones = []string{s.worker.Spec.Region + "-a"}
		s.notef("stand-in: zone %s for pool %s", pool.Zones[0], pool.Name)
	}
	if ptr.Deref(pool.NodeAgentSecretName, "") == "" {
		pool.NodeAgentSecretName = new("node-agent-" + pool.Name)
		s.notef("stand-in: node-agent secret name %s for pool %s", *pool.NodeAgentSecretName, pool.Name)
	}
	if pool.NodeTemplate == nil {
		pool.NodeTemplate = &extensionsv1alpha1.NodeTemplate{}
	}
	if len(pool.NodeTemplate.Capacity) == 0 {
		pool.NodeTemplate.Capacity = corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("2"),
			corev1.ResourceMemory: resource.MustParse("8Gi"),
			"gpu":                 resource.MustParse("0"),
		}
		s.notef("stand-in: node template (2 CPUs, 8Gi) for pool %s", pool.Name)
	}
	if stated.MaxSurge == nil && isZero(pool.MaxUnavailable) && !isManual(pool) {
		pool.MaxSurge = intstr.FromInt32(1)
		s.notef("stand-in: maxSurge 1 for pool %s", pool.Name)
	}
	pool.UserDataSecretRef.Name = cmp.Or(pool.UserDataSecretRef.Name, "user-data-"+pool.Name)
	pool.UserDataSecretRef.Key = cmp.Or(pool.UserDataSecretRef.Key, "cloud_config")
}

// completeKubernetesVersions gives in-place pools the version that their hash needs.
func (s *shoot) completeKubernetesVersions() {
	for i := range s.worker.Spec.Pools {
		if pool := &s.worker.Spec.Pools[i]; helper.UpdatesInPlace(*pool) && ptr.Deref(pool.KubernetesVersion, "") == "" {
			pool.KubernetesVersion = new(cmp.Or(s.cluster.Shoot.Spec.Kubernetes.Version, standInKubernetes))
			s.notef("stand-in: Kubernetes version %s for pool %s", *pool.KubernetesVersion, pool.Name)
		}
	}
}

// noteSecrets reports the secrets that each seed gets. All are stand-ins: the
// simulated cloud has no use for real credentials, so they are never decoded.
func (s *shoot) noteSecrets(file *manifest.File) {
	note := func(purpose, name string) {
		if slices.ContainsFunc(file.OfKind("Secret"), func(d manifest.Document) bool { return d.Name == name }) {
			s.notef("stand-in: the values of %s secret %s; yours are not used", purpose, name)
		} else {
			s.notef("stand-in: %s secret %s", purpose, name)
		}
	}
	note("credentials", s.worker.Spec.SecretRef.Name)
	for _, pool := range s.worker.Spec.Pools {
		note("user-data", pool.UserDataSecretRef.Name)
	}
}

func isManual(pool *extensionsv1alpha1.WorkerPool) bool {
	return ptr.Deref(pool.UpdateStrategy, "") == gardencorev1beta1.ManualInPlaceUpdate
}
