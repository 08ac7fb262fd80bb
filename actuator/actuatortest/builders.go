package actuatortest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

const defaultNamespace = "shoot--test--demo"

// NewPool returns a rolling pool with all that gardenlet would fill in. Change its fields as needed.
func NewPool(name string, minimum, maximum int32, zones ...string) extensionsv1alpha1.WorkerPool {
	return extensionsv1alpha1.WorkerPool{
		Name: name, Minimum: minimum, Maximum: maximum, Zones: zones,
		MaxSurge:            intstr.FromInt32(1),
		MachineType:         "medium",
		MachineImage:        extensionsv1alpha1.MachineImage{Name: "linux", Version: "1.0.0"},
		Architecture:        new(v1beta1constants.ArchitectureAMD64),
		Volume:              &extensionsv1alpha1.Volume{Size: "50Gi"},
		KubernetesVersion:   new("1.34.0"),
		NodeAgentSecretName: new("node-agent-" + name),
		UserDataSecretRef: corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "user-data-" + name},
			Key:                  extensionsv1alpha1.OperatingSystemConfigSecretDataKey,
		},
		NodeTemplate: &extensionsv1alpha1.NodeTemplate{Capacity: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("4"), "gpu": resource.MustParse("0"), corev1.ResourceMemory: resource.MustParse("16Gi"),
		}},
	}
}

// NewWorker returns a Worker named "worker" in the namespace "shoot--test--demo".
// If you change the namespace, [Install] and [Surroundings] change that of its
// spec.secretRef too.
func NewWorker(workerType string, all ...extensionsv1alpha1.WorkerPool) *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{
		ObjectMeta: metav1.ObjectMeta{Namespace: defaultNamespace, Name: "worker"},
		Spec: extensionsv1alpha1.WorkerSpec{
			DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: workerType},
			Region:      "region-1",
			SecretRef:   corev1.SecretReference{Namespace: defaultNamespace, Name: v1beta1constants.SecretNameCloudProvider},
			Pools:       all,
		},
	}
}

// Surroundings returns what a landscape provides around a Worker, for a test to
// create: the Cluster object, unless cluster is nil, and stand-ins for the
// credentials secret and the user-data secrets. If a Worker of [NewWorker] has
// been given another namespace, it sets that in the Worker's spec.secretRef.
func Surroundings(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) ([]client.Object, error) {
	if worker.Spec.SecretRef.Namespace == defaultNamespace && worker.Namespace != defaultNamespace {
		worker.Spec.SecretRef.Namespace = worker.Namespace
	}
	var objects []client.Object
	if cluster != nil {
		object, err := clusterObject(worker.Namespace, cluster)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	secrets := map[client.ObjectKey]*corev1.Secret{}
	put := func(key client.ObjectKey, entry, value string) {
		if key.Name == "" {
			return
		}
		if secrets[key] == nil {
			secrets[key] = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string][]byte{}}
			objects = append(objects, secrets[key])
		}
		secrets[key].Data[entry] = []byte(value)
	}
	put(machines.Credentials(worker), "token", "stand-in")
	for _, pool := range worker.Spec.Pools {
		put(client.ObjectKey{Namespace: worker.Namespace, Name: pool.UserDataSecretRef.Name}, pool.UserDataSecretRef.Key, "#!/bin/sh\n# joins pool "+pool.Name+"\n")
	}
	return objects, nil
}

// Install creates the Worker, and its [Surroundings] unless they exist. Like an API
// server, it sorts and compacts the JSON documents in the Worker's spec.
func Install(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
	normalize(&worker.Spec)
	objects, err := Surroundings(worker, cluster)
	for _, object := range objects {
		err = cmp.Or(err, client.IgnoreAlreadyExists(c.Create(ctx, object)))
	}
	if err == nil {
		err = c.Create(ctx, worker)
	}
	if err != nil {
		return fmt.Errorf("installing %s: %w", kube.Describe(worker), err)
	}
	return nil
}

func clusterObject(name string, cluster *delegate.Cluster) (*extensionsv1alpha1.Cluster, error) {
	typed := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: gardencorev1beta1.SchemeGroupVersion.String(), Kind: kind}
	}
	profile := ptr.Deref(cluster.CloudProfile, gardencorev1beta1.CloudProfile{})
	own := ptr.Deref(cluster.Shoot, gardencorev1beta1.Shoot{})
	seed := ptr.Deref(cluster.Seed, gardencorev1beta1.Seed{})
	profile.TypeMeta, own.TypeMeta, seed.TypeMeta = typed("CloudProfile"), typed("Shoot"), typed("Seed")

	object := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: extensionsv1alpha1.ClusterSpec{Seed: &runtime.RawExtension{}}}
	var errs [3]error
	object.Spec.CloudProfile.Raw, errs[0] = json.Marshal(&profile)
	object.Spec.Shoot.Raw, errs[1] = json.Marshal(&own)
	object.Spec.Seed.Raw, errs[2] = json.Marshal(&seed)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("encoding Cluster %s: %w", name, err)
	}
	return object, nil
}
