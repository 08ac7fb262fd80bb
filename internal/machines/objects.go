// Package machines reads the machine objects of a namespace into plain values,
// and knows how they relate.
package machines

import (
	"context"
	"fmt"
	"slices"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/wait"
)

// Kinds selects kinds of machine objects.
type Kinds uint8

// The kinds, and the two selections that are often needed.
const (
	Machines Kinds = 1 << iota
	Sets
	Deployments
	Classes
	Secrets

	Tree = Machines | Sets | Deployments
	All  = Tree | Classes | Secrets
)

// Objects is what a namespace held when it was read.
type Objects struct {
	Machines    []*machinev1alpha1.Machine
	Sets        []*machinev1alpha1.MachineSet
	Deployments []*machinev1alpha1.MachineDeployment
	Classes     []*machinev1alpha1.MachineClass
	// Secrets are the class secrets. Their values are never read.
	Secrets []*metav1.PartialObjectMetadata
}

// Read lists the selected kinds. A cluster that does not serve the machine API
// has none of its objects.
//
// Owners are listed after what they own, so a Machine that is created meanwhile
// never appears without its set.
func Read(ctx context.Context, r client.Reader, namespace string, kinds Kinds, opts ...client.ListOption) (*Objects, error) {
	o := &Objects{}
	l := lister{r: r, kinds: kinds, namespace: namespace, opts: opts}
	o.Machines = list[*machinev1alpha1.Machine](ctx, &l, Machines, &machinev1alpha1.MachineList{})
	o.Sets = list[*machinev1alpha1.MachineSet](ctx, &l, Sets, &machinev1alpha1.MachineSetList{})
	o.Deployments = list[*machinev1alpha1.MachineDeployment](ctx, &l, Deployments, &machinev1alpha1.MachineDeploymentList{})
	o.Classes = list[*machinev1alpha1.MachineClass](ctx, &l, Classes, &machinev1alpha1.MachineClassList{})
	o.Secrets = list[*metav1.PartialObjectMetadata](ctx, &l, Secrets,
		&metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}},
		client.MatchingLabels(ClassSecretLabels()))
	for _, secret := range o.Secrets {
		secret.TypeMeta = secretType
	}
	return o, l.err
}

// Any reports whether the namespace has an object of the selected kinds, secrets aside.
func Any(ctx context.Context, r client.Reader, namespace string, kinds Kinds) (bool, error) {
	for _, kind := range []struct {
		Kinds
		list client.ObjectList
	}{
		{Deployments, &machinev1alpha1.MachineDeploymentList{}}, {Classes, &machinev1alpha1.MachineClassList{}},
		{Sets, &machinev1alpha1.MachineSetList{}}, {Machines, &machinev1alpha1.MachineList{}},
	} {
		if kinds&kind.Kinds == 0 {
			continue
		}
		if err := r.List(ctx, kind.list, client.InNamespace(namespace), client.Limit(1), client.UnsafeDisableDeepCopy); err != nil && !meta.IsNoMatchError(err) {
			return false, fmt.Errorf("listing machine objects in namespace %s: %w", namespace, err)
		}
		if meta.LenList(kind.list) > 0 {
			return true, nil
		}
	}
	return false, nil
}

// lister stops at its first error, so that Read need not check each list.
type lister struct {
	r         client.Reader
	kinds     Kinds
	namespace string
	opts      []client.ListOption
	err       error
}

func list[T client.Object](ctx context.Context, l *lister, kind Kinds, empty client.ObjectList, opts ...client.ListOption) []T {
	if l.err != nil || l.kinds&kind == 0 {
		return nil
	}
	items, err := kube.List[T](ctx, l.r, empty, slices.Concat(l.opts, opts, []client.ListOption{client.InNamespace(l.namespace)})...)
	if err != nil && !meta.IsNoMatchError(err) {
		l.err = fmt.Errorf("listing machine objects in namespace %s: %w", l.namespace, err)
	}
	return items
}

// Stages returns the objects by kind, each kind before those it depends on.
func (o *Objects) Stages() [][]client.Object {
	return [][]client.Object{
		kube.Objects(o.Machines), kube.Objects(o.Sets), kube.Objects(o.Deployments), kube.Objects(o.Classes), kube.Objects(o.Secrets),
	}
}

// Summary counts the objects for a message, and is "" if there are none.
func (o *Objects) Summary() string {
	var parts []string
	for _, stage := range o.Stages() {
		if len(stage) > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", prose.Count(len(stage), kube.Kind(stage[0])), prose.List(kube.Names(stage))))
		}
	}
	return strings.Join(parts, ", ")
}

// Gone is the status of a wait for all of the objects to disappear.
func (o *Objects) Gone() wait.Status {
	if left := o.Summary(); left != "" {
		return wait.For("%s to be deleted", left)
	}
	return wait.Status{}
}
