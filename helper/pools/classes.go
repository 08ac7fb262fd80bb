package pools

import (
	"context"
	"fmt"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/parallel"
)

const userDataKey = "userData"

// DeployMachineClasses implements [delegate.WorkerDelegate].
func (d *poolsDelegate) DeployMachineClasses(ctx context.Context) error {
	if err := d.generate(ctx); err != nil {
		return err
	}
	var (
		classes *machines.Objects
		secrets []*corev1.Secret
		scripts = make([][]byte, len(d.worker.Spec.Pools))
	)
	reads := []func(context.Context) error{
		func(ctx context.Context) (err error) {
			classes, err = machines.Read(ctx, d.client, d.worker.Namespace, machines.Classes)
			return err
		},
		func(ctx context.Context) (err error) {
			secrets, err = kube.List[*corev1.Secret](ctx, d.client, func() client.ObjectList { return &corev1.SecretList{} },
				client.InNamespace(d.worker.Namespace), client.MatchingLabels(machines.ClassSecretLabels()))
			return err
		},
	}
	userData := map[string]*[]byte{}
	for i, pool := range d.worker.Spec.Pools {
		userData[pool.Name] = &scripts[i]
		reads = append(reads, func(ctx context.Context) (err error) {
			scripts[i], err = helper.UserData(ctx, d.client, d.worker.Namespace, pool)
			if apierrors.IsNotFound(err) && d.worker.DeletionTimestamp != nil {
				return nil // deleting a VM takes no user data
			}
			return err
		})
	}
	if err := parallel.All(ctx, reads...); err != nil {
		return err
	}
	liveClasses, liveSecrets := kube.ByName(classes.Classes), kube.ByName(secrets)
	moved, err := d.movedZones(ctx, classes.Classes)
	if err != nil {
		return err
	}
	if len(moved) > 0 && d.worker.DeletionTimestamp == nil {
		return moved[slices.Min(slices.Collect(maps.Keys(moved)))]
	}
	return parallel.Each(ctx, d.groups, func(ctx context.Context, g group) error {
		// The secret comes first: MCM looks again only after minutes if it misses one.
		if err := apply(ctx, d.client, g.class, liveSecrets[g.class.Name], g.secretWith(*userData[g.pool.Name])); err != nil {
			return err
		}
		if moved[g.deployment.Name] != nil && liveClasses[g.class.Name] != nil {
			return nil // MCM looks for the VMs to delete in the zone that their class names
		}
		return apply(ctx, d.client, g.class, liveClasses[g.class.Name], g.fillClass)
	})
}

func (g group) secretWith(userData []byte) func(*corev1.Secret) {
	return func(secret *corev1.Secret) {
		data := map[string][]byte{userDataKey: userData}
		if userData == nil {
			data[userDataKey] = secret.Data[userDataKey]
		}
		maps.Copy(data, g.secretData)
		secret.Data = data
		secret.Labels = labels.Merge(secret.Labels, machines.ClassSecretLabels())
	}
}

func (g group) fillClass(class *machinev1alpha1.MachineClass) {
	want := g.class.DeepCopy()
	class.Labels = labels.Merge(class.Labels, want.Labels)
	class.Provider, class.NodeTemplate = want.Provider, want.NodeTemplate
	class.SecretRef, class.CredentialsSecretRef = want.SecretRef, want.CredentialsSecretRef
	if !jsonx.Equal(class.ProviderSpec.Raw, want.ProviderSpec.Raw) {
		class.ProviderSpec = want.ProviderSpec
	}
}

// apply creates an object with the name of namesake, or patches what fill changes
// in the live one. Others' finalizers, labels and annotations stay.
func apply[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, namesake client.Object, live P, fill func(P)) error {
	var err error
	object := P(new(T))
	object.SetName(namesake.GetName())
	object.SetNamespace(namesake.GetNamespace())
	if live == nil {
		fill(object)
		// A secret may exist without the label by which it was looked for.
		if err = c.Create(ctx, object); apierrors.IsAlreadyExists(err) {
			live = new(T)
			err = c.Get(ctx, client.ObjectKeyFromObject(object), live)
		}
	}
	if live != nil && err == nil {
		filled := live.DeepCopyObject().(P)
		if fill(filled); !equality.Semantic.DeepEqual(live, filled) {
			err = c.Patch(ctx, filled, client.MergeFrom(live))
		}
	}
	if err != nil {
		return fmt.Errorf("applying %s: %w", kube.Describe(object), err)
	}
	return nil
}
