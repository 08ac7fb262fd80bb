// Package gardenlet is a model of what gardenlet does to the machine objects in
// the source of a move. It uses neither package state nor package migrate, so it
// keeps nothing that only the SDK would keep.
package gardenlet

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
)

// DeleteMCM deletes MCM's Deployment when its pods have ended.
func DeleteMCM(ctx context.Context, c client.Client, namespace string, timeout time.Duration) error {
	if err := mcm.Stop(ctx, c, namespace, timeout, nil); err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Delete(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: mcm.Name}}))
}

type savedDeployment struct {
	Replicas    int32                        `json:"replicas"`
	MachineSets []machinev1alpha1.MachineSet `json:"machineSets,omitempty"`
	Machines    []machinev1alpha1.Machine    `json:"machines,omitempty"`
}

// Snapshot keeps the name, labels, annotations and spec of the live sets and
// Machines, and of a deployment only its replicas. It is nil if there are none.
func Snapshot(ctx context.Context, c client.Reader, namespace string) (*runtime.RawExtension, error) {
	live, err := machines.Read(ctx, c, namespace, machines.Tree)
	if err != nil {
		return nil, err
	}
	kept := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Annotations: m.Annotations}
	}
	all := map[string]savedDeployment{}
	groups, _ := live.Groups()
	for name, group := range groups {
		saved := savedDeployment{Replicas: group.Deployment.Spec.Replicas}
		for _, set := range group.Sets {
			saved.MachineSets = append(saved.MachineSets, machinev1alpha1.MachineSet{ObjectMeta: kept(set.ObjectMeta), Spec: set.Spec})
		}
		for _, machine := range group.Machines {
			if machines.HasVM(machine) {
				saved.Machines = append(saved.Machines, machinev1alpha1.Machine{ObjectMeta: kept(machine.ObjectMeta), Spec: machine.Spec})
			}
		}
		if len(saved.MachineSets) > 0 {
			all[name] = saved
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(zipper).Encode(map[string]map[string]savedDeployment{"machineDeployments": all}), zipper.Close()); err != nil {
		return nil, err
	}
	wrapped, err := json.Marshal(map[string][]byte{"state": packed.Bytes()})
	return &runtime.RawExtension{Raw: wrapped}, err
}

// Release removes the finalizers of the machine objects and of the credentials,
// and deletes the machine objects.
func Release(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker) error {
	live, err := machines.ReadOwned(ctx, c, worker, machines.All)
	if err != nil {
		return err
	}
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for _, object := range slices.Concat(live.Stages()...) {
		if err := client.IgnoreNotFound(cmp.Or(c.Patch(ctx, object, noFinalizers), c.Delete(ctx, object))); err != nil {
			return err
		}
	}
	key := machines.Credentials(worker)
	return client.IgnoreNotFound(c.Patch(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, noFinalizers))
}
