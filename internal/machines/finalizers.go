package machines

import (
	"context"
	"encoding/json"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// DropFinalizers removes MCM's finalizers from an object, unless it has changed
// since it was read. The object gets its new resourceVersion.
func DropFinalizers(ctx context.Context, c client.Writer, object client.Object) error {
	if !Held(object) {
		return nil
	}
	// Written out, because computing it would serialize each Machine twice.
	var patch struct {
		Metadata struct {
			ResourceVersion string     `json:"resourceVersion"`
			Finalizers      []string   `json:"finalizers"`
			ManagedFields   []struct{} `json:"managedFields,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = object.GetResourceVersion()
	patch.Metadata.Finalizers = kube.Filter(object.GetFinalizers(), func(name string) bool { return !IsFinalizer(name) })
	var answer client.Object
	if machine, ok := object.(*machinev1alpha1.Machine); ok {
		// There are many Machines, and they are about to be deleted. One empty entry resets the managed
		// fields, which saves the server work, and only metadata is sent back.
		patch.Metadata.ManagedFields = []struct{}{{}}
		answer = &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: machinev1alpha1.SchemeGroupVersion.String(), Kind: "Machine"},
			ObjectMeta: metav1.ObjectMeta{Namespace: machine.Namespace, Name: machine.Name},
		}
	} else {
		answer = object.DeepCopyObject().(client.Object)
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if err := c.Patch(ctx, answer, client.RawPatch(types.MergePatchType, data)); err != nil {
		return err
	}
	object.SetResourceVersion(answer.GetResourceVersion())
	return nil
}
