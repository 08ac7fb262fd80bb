package helper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

// UserData returns the script with which a pool's machines join the cluster.
// It belongs in the class secret, under the key "userData".
func UserData(ctx context.Context, r client.Reader, namespace string, pool extensionsv1alpha1.WorkerPool) ([]byte, error) {
	ref := pool.UserDataSecretRef
	if ref.Name == "" {
		return nil, fmt.Errorf("pool %q has no userDataSecretRef: set it in the Worker", pool.Name)
	}
	var secret corev1.Secret
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil {
		return nil, fmt.Errorf("reading the user data of pool %q from Secret %s/%s: %w", pool.Name, namespace, ref.Name, err)
	}
	if len(secret.Data[ref.Key]) == 0 {
		return nil, fmt.Errorf("the user data of pool %q is missing: fill key %q of Secret %s/%s", pool.Name, ref.Key, namespace, ref.Name)
	}
	return secret.Data[ref.Key], nil
}

// ReadCluster returns the Cluster of a Worker's namespace, and nil if there is
// none. Fields that this release does not know are ignored.
func ReadCluster(ctx context.Context, r client.Reader, namespace string) (*delegate.Cluster, error) {
	var object extensionsv1alpha1.Cluster
	if err := r.Get(ctx, client.ObjectKey{Name: namespace}, &object); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Cluster %s: %w", namespace, err)
	}
	cluster := &delegate.Cluster{ObjectMeta: object.ObjectMeta}
	if err := errors.Join(
		decodePart("cloudProfile", &object.Spec.CloudProfile, &cluster.CloudProfile),
		decodePart("seed", object.Spec.Seed, &cluster.Seed),
		decodePart("shoot", &object.Spec.Shoot, &cluster.Shoot),
	); err != nil {
		return nil, fmt.Errorf("correct Cluster %s: %w", namespace, err)
	}
	return cluster, nil
}

func decodePart[T any](name string, raw *runtime.RawExtension, into **T) error {
	if raw == nil || len(raw.Raw) == 0 {
		return nil
	}
	if err := json.Unmarshal(raw.Raw, into); err != nil {
		return fmt.Errorf("spec.%s cannot be decoded: %w", name, err)
	}
	return nil
}

// TechnicalID returns the prefix of a Shoot's deployment names. It is the
// Worker's namespace if the Cluster does not tell. The two differ for a
// self-hosted Shoot, whose Worker is in kube-system.
func TechnicalID(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) string {
	return cmp.Or(shoot.Of(cluster).Status.TechnicalID, worker.Namespace)
}

// PodNetworks returns the CIDRs of the Shoot's pod network, without duplicates:
// the one in its spec, then those in its status. It returns none if the Cluster
// does not tell, so fail on that if your machines need one.
func PodNetworks(cluster *delegate.Cluster) []string {
	var cidrs []string
	if spec := shoot.Of(cluster).Spec.Networking; spec != nil && spec.Pods != nil {
		cidrs = append(cidrs, *spec.Pods)
	}
	if status := shoot.Of(cluster).Status.Networking; status != nil {
		for _, cidr := range status.Pods {
			if !slices.Contains(cidrs, cidr) {
				cidrs = append(cidrs, cidr)
			}
		}
	}
	return cidrs
}
