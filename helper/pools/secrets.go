package pools

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
)

const (
	userDataKey = "userData"
	// noUserData fills a secret that is made in a deletion, when the pool's user
	// data is gone. Drivers validate the key before they delete a VM.
	noUserData = "#!/bin/sh\n# The Worker is being deleted.\n"
	// ownKeysAnnotation lists the keys of a class secret that came from
	// Zone.SecretData. Only those are removed: the driver may need any other.
	ownKeysAnnotation = "workerkit.github.io/secret-keys"
)

func (g group) secretWith(userData []byte, inherited map[string][]byte) func(*corev1.Secret) {
	return func(secret *corev1.Secret) {
		data := map[string][]byte{}
		maps.Copy(data, secret.Data)
		maps.Copy(data, inherited)
		for key := range strings.SplitSeq(secret.Annotations[ownKeysAnnotation], ",") {
			if key != userDataKey {
				delete(data, key)
			}
		}
		if len(userData) > 0 {
			data[userDataKey] = userData
		} else if len(data[userDataKey]) == 0 {
			data[userDataKey] = []byte(noUserData)
		}
		maps.Copy(data, g.secretData)
		secret.Data = data

		secret.Labels = labels.Merge(secret.Labels, machines.ClassSecretLabels())
		delete(secret.Annotations, ownKeysAnnotation)
		if len(g.secretData) > 0 {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, ownKeysAnnotation, strings.Join(slices.Sorted(maps.Keys(g.secretData)), ","))
		}
	}
}

// otherSecretData returns the data of a live class's secret, if that has another
// name than the class. The driver would lose it when secretRef is rewritten.
func (d *poolsDelegate) otherSecretData(ctx context.Context, class *machinev1alpha1.MachineClass) (map[string][]byte, error) {
	if class == nil || class.SecretRef == nil {
		return nil, nil
	}
	key := machines.SecretKey(*class.SecretRef, class.Namespace)
	if key.Name == "" || key.Namespace != class.Namespace || key.Name == class.Name || key == machines.Credentials(d.worker) {
		return nil, nil
	}
	var secret corev1.Secret
	if err := d.client.Get(ctx, key, &secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Secret %s of %s: %w", key, kube.Describe(class), err)
	}
	return secret.Data, nil
}
