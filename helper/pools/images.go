package pools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/helper"
)

// FindImage is [helper.FindImage] that also records the image under
// machineImages in the Worker's status.providerStatus, and finds it there once
// the CloudProfile no longer offers it.
//
// If Ref is a struct, its fields are stored beside the name and version, as
// existing providers store theirs. If pools or zones have different Refs for one
// image, each entry also lists its users, under usedBy.
func FindImage[Config, Ref any](z *Zone[Config], offered []helper.Image[Ref]) (helper.Image[Ref], error) {
	user := z.Pool.Name + "/" + z.Name
	recorded, err := recordedImages[Ref](z.Worker, user)
	if err != nil {
		return helper.Image[Ref]{}, fmt.Errorf("correct or remove status.providerStatus: %w", err)
	}
	offered, recorded = helper.DefaultArchitecture(offered, z.defaultArchitecture), helper.DefaultArchitecture(recorded, z.defaultArchitecture)
	image, err := helper.FindImage(z.Pool, z.Cluster, offered, recorded)
	if err != nil || z.images == nil { // a Zone that a provider's unit test has made has no log
		return image, err
	}
	flavor, errFlavor := json.Marshal(helper.Image[struct{}]{
		Name: image.Name, Version: image.Version, Architecture: image.Architecture, Capabilities: image.Capabilities,
	})
	entry, err := json.Marshal(image)
	if err := cmp.Or(errFlavor, err); err != nil {
		return image, fmt.Errorf("recording image %s %s, whose Ref must encode to JSON: %w", image.Name, image.Version, err)
	}
	z.images.add(flavor, entry, user)
	return image, nil
}

type imageList[Entry any] struct {
	MachineImages []Entry `json:"machineImages"`
}

// recordedImages returns the images in the Worker's status, less those that are
// recorded for other users alone.
func recordedImages[Ref any](worker *extensionsv1alpha1.Worker, user string) ([]helper.Image[Ref], error) {
	if worker == nil {
		return nil, nil
	}
	images, errImages := helper.Decode[imageList[helper.Image[Ref]]](worker.Status.ProviderStatus)
	users, err := helper.Decode[imageList[imageUsers]](worker.Status.ProviderStatus)
	if err := cmp.Or(errImages, err); err != nil {
		return nil, err
	}
	var usable []helper.Image[Ref]
	for i, image := range images.MachineImages {
		if usedBy := users.MachineImages[i].UsedBy; len(usedBy) == 0 || slices.Contains(usedBy, user) {
			usable = append(usable, image)
		}
	}
	return usable, nil
}
