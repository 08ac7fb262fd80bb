// Package acme is the Worker extension of a made-up cloud.
package acme

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

// poolConfig is a pool's providerConfig.
type poolConfig struct {
	DiskType string            `json:"diskType"`
	Rack     string            `json:"rack"`
	Tags     map[string]string `json:"tags"`
}

// profileConfig is the CloudProfile's providerConfig.
type profileConfig struct {
	MachineImages []struct {
		Name     string                   `json:"name"`
		Versions []helper.Image[imageRef] `json:"versions"`
	} `json:"machineImages"`
}

// imageRef has the fields by which the cloud knows an image.
type imageRef struct {
	ID string `json:"id"`
}

// infrastructureStatus is what the Infrastructure controller has created.
type infrastructureStatus struct {
	Network string `json:"network"`
}

// machineSpec is a MachineClass's providerSpec, as the cloud's MCM driver reads it.
type machineSpec struct {
	Zone     string            `json:"zone"`
	Network  string            `json:"network"`
	Type     string            `json:"type"`
	Image    string            `json:"image"`
	DiskGiB  int               `json:"diskGiB,omitempty"`
	DiskType string            `json:"diskType,omitempty"`
	Rack     string            `json:"rack,omitempty"`
	Tags     map[string]string `json:"tags,omitempty"`
}

// NewFactory returns the factory of the provider's delegates.
func NewFactory(c client.Client) delegate.Factory {
	return pools.NewFactory(c, machine, pools.WithStrictConfig("acme.example/v1", "WorkerConfig"))
}

// machine says what a machine of one pool looks like in one zone.
func machine(_ context.Context, z *pools.Zone[poolConfig]) (*machineSpec, error) {
	infrastructure, err := helper.Decode[infrastructureStatus](z.Worker.Spec.InfrastructureProviderStatus)
	if err != nil {
		return nil, err
	}
	if infrastructure.Network == "" {
		return nil, errors.New("the infrastructure status has no network: reconcile the Infrastructure")
	}
	image, err := findImage(z)
	if err != nil {
		return nil, err
	}
	spec := &machineSpec{
		Zone: z.Name, Network: infrastructure.Network, Type: z.Pool.MachineType,
		Image: image.Ref.ID, DiskType: z.Config.DiskType, Rack: z.Config.Rack, Tags: z.Config.Tags,
	}
	if z.Pool.Volume != nil {
		if spec.DiskGiB, err = helper.DiskSize(z.Pool.Volume.Size); err != nil {
			return nil, err
		}
	}
	z.HashInputs = []string{z.Config.DiskType} // a change replaces the VMs
	// This input came in a later release. Pools that do not set it keep their hash.
	if z.Config.Rack != "" {
		z.HashInputs = append(z.HashInputs, "rack="+z.Config.Rack)
	}
	return spec, nil
}

func findImage(z *pools.Zone[poolConfig]) (helper.Image[imageRef], error) {
	profile, err := helper.CloudProfileConfig[profileConfig](z.Cluster)
	if err != nil {
		return helper.Image[imageRef]{}, err
	}
	var offered []helper.Image[imageRef]
	for _, image := range profile.MachineImages {
		for _, version := range image.Versions {
			version.Name = image.Name
			offered = append(offered, version)
		}
	}
	return pools.FindImage(z, offered)
}
