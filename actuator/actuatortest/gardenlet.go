package actuatortest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/workers"
)

// gardenletVersion is one that hands the machine state over in the Worker.
const gardenletVersion = "v1.148.1"

// gardenlet does gardenlet's part of a move in one seed. It uses neither package
// state nor package migrate, so it keeps nothing that only the SDK would keep.
type gardenlet struct {
	client client.Client
	worker *extensionsv1alpha1.Worker
}

// leave takes the Worker out of the source, and returns the machine state.
// migrate is the extension's part.
func (g gardenlet) leave(ctx context.Context, migrate steps.Step) (saved *runtime.RawExtension, _ error) {
	err := steps.Run(ctx,
		g.deleteMCM,
		g.request(v1beta1constants.GardenerOperationMigrate, migrate),
		func(ctx context.Context) (err error) {
			saved, err = g.snapshot(ctx)
			return err
		},
		func(ctx context.Context) error { return g.client.Delete(ctx, g.worker) },
		g.release,
	)
	return saved, err
}

// arrive restores a new Worker in the destination. restore is the extension's part.
func (g gardenlet) arrive(ctx context.Context, saved *runtime.RawExtension, restore steps.Step) error {
	return steps.Run(ctx, g.putState(saved), g.request(v1beta1constants.GardenerOperationRestore, restore), g.putState(nil))
}

func (g gardenlet) deleteMCM(ctx context.Context) error {
	if err := mcm.Stop(ctx, g.client, g.worker.Namespace, trialTimeout); err != nil {
		return err
	}
	return g.client.Delete(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: g.worker.Namespace, Name: mcm.Name}})
}

// request keeps the operation annotation on the Worker until run has succeeded.
func (g gardenlet) request(operation string, run steps.Step) steps.Step {
	return func(ctx context.Context) error {
		if err := workers.Update(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, v1beta1constants.GardenerOperation, operation)
			return nil
		}); err != nil {
			return err
		}
		if err := run(ctx); err != nil {
			return err
		}
		return workers.Update(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			delete(live.Annotations, v1beta1constants.GardenerOperation)
			return nil
		})
	}
}

func (g gardenlet) putState(saved *runtime.RawExtension) steps.Step {
	return func(ctx context.Context) error {
		return workers.UpdateStatus(ctx, g.client, g.worker, func(live *extensionsv1alpha1.Worker) error {
			live.Status.State = saved
			return nil
		})
	}
}

type savedDeployment struct {
	Replicas    int32                        `json:"replicas"`
	MachineSets []machinev1alpha1.MachineSet `json:"machineSets,omitempty"`
	Machines    []machinev1alpha1.Machine    `json:"machines,omitempty"`
}

// snapshot keeps the name, labels, annotations and spec of the live sets and
// Machines, and of a deployment only its replicas. It is nil if there are none.
func (g gardenlet) snapshot(ctx context.Context) (*runtime.RawExtension, error) {
	live, err := machines.Read(ctx, g.client, g.worker.Namespace, machines.Tree)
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

// release removes the finalizers of the machine objects, and deletes them.
func (g gardenlet) release(ctx context.Context) error {
	live, err := machines.ReadOwned(ctx, g.client, g.worker, machines.All)
	if err != nil {
		return err
	}
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for _, object := range slices.Concat(live.Stages()...) {
		if err := client.IgnoreNotFound(cmp.Or(g.client.Patch(ctx, object, noFinalizers), g.client.Delete(ctx, object))); err != nil {
			return err
		}
	}
	return nil
}
