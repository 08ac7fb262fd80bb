package machines

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var secretType = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}

// ClassSecretLabels returns the labels by which class secrets are found.
func ClassSecretLabels() map[string]string {
	return map[string]string{v1beta1constants.GardenerPurpose: v1beta1constants.GardenPurposeMachineClass}
}

// Credentials returns where a Worker's cloud credentials are.
func Credentials(worker *extensionsv1alpha1.Worker) client.ObjectKey {
	return SecretKey(worker.Spec.SecretRef, worker.Namespace)
}

// SecretKey resolves a reference that an object in namespace holds.
func SecretKey(ref corev1.SecretReference, namespace string) client.ObjectKey {
	return client.ObjectKey{Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}
}

// SecretsOf returns the secrets that the classes refer to.
func SecretsOf(classes []*machinev1alpha1.MachineClass) sets.Set[client.ObjectKey] {
	keys := sets.New[client.ObjectKey]()
	for _, class := range classes {
		for _, ref := range []*corev1.SecretReference{class.SecretRef, class.CredentialsSecretRef} {
			if ref != nil {
				keys.Insert(SecretKey(*ref, class.Namespace))
			}
		}
	}
	return keys
}

// ReadSecret returns a secret's metadata, and nil if there is no such secret.
func ReadSecret(ctx context.Context, r client.Reader, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	if key.Name == "" {
		return nil, nil
	}
	secret := &metav1.PartialObjectMetadata{TypeMeta: secretType}
	if err := r.Get(ctx, key, secret); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	secret.TypeMeta = secretType
	return secret, nil
}

// ReadOwned is [Read] for a caller that goes on to delete. It leaves out the
// Worker's credentials secret, whatever its labels say.
func ReadOwned(ctx context.Context, r client.Reader, worker *extensionsv1alpha1.Worker, kinds Kinds) (*Objects, error) {
	objects, err := Read(ctx, r, worker.Namespace, kinds)
	objects.Secrets = slices.DeleteFunc(objects.Secrets, func(secret *metav1.PartialObjectMetadata) bool {
		return client.ObjectKeyFromObject(secret) == Credentials(worker)
	})
	return objects, err
}

// SecretMetadata returns class secrets as [ReadOwned] does.
func SecretMetadata(secrets []*corev1.Secret, worker *extensionsv1alpha1.Worker) (owned []*metav1.PartialObjectMetadata) {
	for _, secret := range secrets {
		if client.ObjectKeyFromObject(secret) != Credentials(worker) {
			owned = append(owned, &metav1.PartialObjectMetadata{TypeMeta: secretType, ObjectMeta: secret.ObjectMeta})
		}
	}
	return owned
}
