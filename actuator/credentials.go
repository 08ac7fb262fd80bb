package actuator

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

// renewCredentials points classes at the Worker's credentials. No delegate
// deploys an old class again, and with revoked credentials its machines could
// never be deleted.
func renewCredentials(ctx context.Context, c client.Writer, worker *extensionsv1alpha1.Worker, classes []*machinev1alpha1.MachineClass) error {
	current := machines.Credentials(worker)
	return steps.EachInParallel(ctx, classes, func(ctx context.Context, class *machinev1alpha1.MachineClass) error {
		if ref := class.CredentialsSecretRef; current.Name == "" || ref != nil && machines.SecretKey(*ref, class.Namespace) == current {
			return nil
		}
		patch := client.MergeFrom(class.DeepCopy())
		class.CredentialsSecretRef = &corev1.SecretReference{Namespace: current.Namespace, Name: current.Name}
		if err := c.Patch(ctx, class, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("renewing the credentials of %s: %w", kube.Describe(class), err)
		}
		return nil
	})
}
