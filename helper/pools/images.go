package pools

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/helper"
)

// FindImage is [helper.FindImage] with a memory. It records the image under
// machineImages in the Worker's status.providerStatus, and finds it there once
// the CloudProfile no longer offers it.
//
// If Ref is a struct, its fields are stored beside the name and version, as
// existing providers store theirs.
func FindImage[Config, Ref any](z *Zone[Config], offered []helper.Image[Ref]) (helper.Image[Ref], error) {
	var recorded *runtime.RawExtension
	if z.Worker != nil {
		recorded = z.Worker.Status.ProviderStatus
	}
	status, err := helper.Decode[struct {
		MachineImages []helper.Image[Ref] `json:"machineImages"`
	}](recorded)
	if err != nil {
		return helper.Image[Ref]{}, fmt.Errorf("correct or remove status.providerStatus: %w", err)
	}
	image, err := helper.FindImage(z.Pool, z.Cluster, offered, status.MachineImages)
	if err != nil {
		return image, err
	}
	if z.images == nil {
		return image, nil // a Zone that a provider's unit test has made
	}
	entry, err := json.Marshal(image)
	if err != nil {
		return image, fmt.Errorf("recording image %s %s, whose Ref must encode to JSON: %w", image.Name, image.Version, err)
	}
	if !slices.ContainsFunc(z.images.used, func(used json.RawMessage) bool { return bytes.Equal(used, entry) }) {
		z.images.used = append(z.images.used, entry)
	}
	return image, nil
}

// imageLog lists the images that one operation has resolved.
type imageLog struct {
	used []json.RawMessage
}

// UpdateMachineImagesStatus implements [delegate.WorkerDelegate].
func (d *poolsDelegate) UpdateMachineImagesStatus(ctx context.Context) error {
	if err := d.generate(ctx); err != nil || len(d.images.used) == 0 {
		return err
	}
	return helper.MergeProviderStatus(ctx, d.client, d.worker, struct {
		metav1.TypeMeta
		MachineImages []json.RawMessage `json:"machineImages"`
	}{d.statusType, d.images.used})
}
