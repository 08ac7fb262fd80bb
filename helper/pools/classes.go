package pools

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/delegates"
	"github.com/workerkit/workerkit/internal/jsonx"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/steps"
)

// DeployMachineClasses implements [delegate.WorkerDelegate].
func (d *poolsDelegate) DeployMachineClasses(ctx context.Context) error {
	_, err := d.DeployGuarded(ctx, func(context.Context) error { return nil })
	return err
}

// DeployGuarded implements [delegates.GuardedDeployer].
func (d *poolsDelegate) DeployGuarded(ctx context.Context, guard func(context.Context) error) (unchanged *machines.Objects, _ error) {
	if err := d.generate(ctx); err != nil {
		return nil, err
	}
	live, err := d.readSeed(ctx)
	if err != nil {
		return nil, err
	}
	provider, err := d.classProvider(live.classes)
	if err != nil {
		return nil, err
	}
	moved, err := d.movedZones(ctx, live.classes)
	if err != nil {
		return nil, err
	}
	if len(moved) > 0 && !d.deleting() {
		return nil, moved[slices.Min(slices.Collect(maps.Keys(moved)))]
	}
	if d.classesAreCurrent(live, provider) {
		return &machines.Objects{Classes: live.classes, Secrets: machines.SecretMetadata(live.secrets, d.worker)}, nil
	}
	if err := guard(ctx); err != nil {
		return nil, err
	}
	return nil, d.writeClasses(ctx, live, provider, moved)
}

var _ delegates.GuardedDeployer = (*poolsDelegate)(nil)

func (d *poolsDelegate) classesAreCurrent(live *seedObjects, provider string) bool {
	classes, secrets := kube.ByName(live.classes), kube.ByName(live.secrets)
	return !slices.ContainsFunc(d.groups, func(g group) bool {
		return needsWrite(classes[g.class.Name], g.classWith(provider)) || needsWrite(secrets[g.class.Name], g.secretWith(*live.userData[g.pool.Name], nil))
	})
}

func (d *poolsDelegate) writeClasses(ctx context.Context, live *seedObjects, provider string, moved map[string]error) error {
	classes, secrets := kube.ByName(live.classes), kube.ByName(live.secrets)
	return steps.EachInParallel(ctx, d.groups, func(ctx context.Context, g group) error {
		class := classes[g.class.Name]
		inherited, err := d.otherSecretData(ctx, class)
		if err != nil {
			return err
		}
		// The secret comes first: MCM looks again only after minutes if it misses one.
		if err := apply(ctx, d.client, g.class, secrets[g.class.Name], g.secretWith(*live.userData[g.pool.Name], inherited)); err != nil {
			return err
		}
		if class != nil && (moved[g.deployment.Name] != nil || d.deletingWithoutInputs()) {
			return nil // MCM looks for the VMs to delete where their class says that they are
		}
		return apply(ctx, d.client, g.class, class, g.classWith(provider))
	})
}

func (d *poolsDelegate) deleting() bool {
	return d.worker.DeletionTimestamp != nil
}

// deletingWithoutInputs reports whether the spec function has run without the
// Shoot, or without what PreReconcile records, which Delete does not run. A live
// class is then more complete than a generated one.
func (d *poolsDelegate) deletingWithoutInputs() bool {
	noShoot := d.cluster == nil || d.cluster.Shoot == nil
	noStatus := d.hooks.PreReconcile != nil && d.worker.Status.ProviderStatus == nil
	return d.deleting() && (noShoot || noStatus)
}

// seedObjects is what DeployMachineClasses reads before it writes.
type seedObjects struct {
	classes []*machinev1alpha1.MachineClass
	secrets []*corev1.Secret
	// userData is by pool. In a deletion, a pool's may be empty.
	userData map[string]*[]byte
}

func (d *poolsDelegate) readSeed(ctx context.Context) (*seedObjects, error) {
	live := &seedObjects{userData: map[string]*[]byte{}}
	reads := []func(context.Context) error{
		func(ctx context.Context) error {
			objects, err := machines.Read(ctx, d.client, d.worker.Namespace, machines.Classes)
			if err == nil {
				live.classes = objects.Classes
			}
			return err
		},
		func(ctx context.Context) (err error) {
			live.secrets, err = kube.List[*corev1.Secret](ctx, d.client, &corev1.SecretList{},
				client.InNamespace(d.worker.Namespace), client.MatchingLabels(machines.ClassSecretLabels()))
			return err
		},
	}
	for _, pool := range d.worker.Spec.Pools {
		script := new([]byte)
		live.userData[pool.Name] = script
		reads = append(reads, func(ctx context.Context) (err error) {
			*script, err = helper.UserData(ctx, d.client, d.worker.Namespace, pool)
			if d.deleting() {
				return nil // deleting a VM takes no user data
			}
			return err
		})
	}
	return live, steps.InParallel(ctx, reads...)
}

// classProvider returns the provider for new classes, or an error if the live
// ones show that it is wrong. A driver refuses every call for a class of another.
func (d *poolsDelegate) classProvider(classes []*machinev1alpha1.MachineClass) (string, error) {
	want := cmp.Or(d.provider, d.worker.Spec.Type)
	// The default is a guess, so classes under other names can also show it wrong.
	guessed := d.provider == "" && !slices.ContainsFunc(classes, func(c *machinev1alpha1.MachineClass) bool { return c.Provider == want })
	for _, class := range classes {
		wanted := class.DeletionTimestamp == nil && slices.ContainsFunc(d.groups, func(g group) bool { return g.class.Name == class.Name })
		if class.Provider == "" || class.Provider == want || !wanted && !guessed {
			continue
		}
		if d.deleting() {
			return class.Provider, nil
		}
		return "", fmt.Errorf("%s has provider %q, and this extension writes %q, which the MCM driver may refuse: "+
			"give pools.NewFactory the option WithClassProvider(%[2]q); or correct the provider of each class, if that is wrong",
			kube.Describe(class), class.Provider, want)
	}
	return want, nil
}

func (g group) classWith(provider string) func(*machinev1alpha1.MachineClass) {
	return func(class *machinev1alpha1.MachineClass) {
		want := g.class.DeepCopy()
		class.Labels = labels.Merge(class.Labels, want.Labels)
		class.Provider = cmp.Or(class.Provider, provider)
		class.NodeTemplate, class.SecretRef = want.NodeTemplate, want.SecretRef
		class.CredentialsSecretRef = cmp.Or(want.CredentialsSecretRef, class.CredentialsSecretRef)
		if !jsonx.Equal(class.ProviderSpec.Raw, want.ProviderSpec.Raw) {
			class.ProviderSpec = want.ProviderSpec
		}
	}
}
