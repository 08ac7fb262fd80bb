// Package provider is a whole Worker extension for the simulated cloud of package
// actuatortest. Copy it to start a provider of your own.
package provider

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

// Type is the spec.type of this provider's Workers.
const Type = "sim"

// Config is a pool's providerConfig.
type Config struct {
	// Spot asks for machines that the cloud may take back.
	Spot bool `json:"spot,omitempty"`
	// Tags go on the VMs. They can be changed on a running one.
	Tags map[string]string `json:"tags,omitempty"`
	// Zones gives single zones, by name, sizes of their own.
	Zones map[string]Sizes `json:"zones,omitempty"`
}

// Sizes are a zone's own. Of one that is not set, it gets a share of the pool's.
type Sizes struct {
	Minimum *int32 `json:"minimum,omitempty"`
	Maximum *int32 `json:"maximum,omitempty"`
}

// Spec is the providerSpec of a MachineClass, as the cloud's MCM driver reads it.
type Spec struct {
	Region      string            `json:"region"`
	Zone        string            `json:"zone,omitempty"`
	Network     string            `json:"network"`
	MachineType string            `json:"machineType"`
	ImageID     string            `json:"imageID"`
	DiskGiB     int               `json:"diskGiB,omitempty"`
	Spot        bool              `json:"spot,omitempty"`
	Tags        map[string]string `json:"tags,omitempty"`
}

// status is this provider's own part of status.providerStatus.
type status struct {
	Network string `json:"network"`
}

// imageRef is how the cloud knows an image.
type imageRef struct {
	ID string `json:"id"`
}

// Actuator embeds the generic one. Override a method here to wrap it.
type Actuator struct {
	*actuator.Actuator
}

// New returns the provider's actuator for a manager.
func New(mgr manager.Manager, opts ...actuator.Option) *Actuator {
	opts = append([]actuator.Option{actuator.WithErrorClassifier(ClassifyError), actuator.WithRollGuard()}, opts...)
	return &Actuator{actuator.NewForManager(mgr, NewFactory(mgr.GetClient()), opts...)}
}

// AddToManager adds the provider's controllers to a manager.
func AddToManager(mgr manager.Manager, opts ...controller.Option) error {
	return controller.Add(mgr, Type, New(mgr), opts...)
}

// NewFactory returns the factory of the provider's delegates.
func NewFactory(c client.Client) delegate.Factory {
	return newFactory(c)
}

// Cloud is the call to the cloud's API that lists the VMs in a network. It maps the
// provider ID of each to its name.
type Cloud func(ctx context.Context, network string) (map[string]string, error)

// NewListingFactory is [NewFactory] with access to the cloud. Its Shoots survive the
// loss of their seed.
func NewListingFactory(c client.Client, cloud Cloud) delegate.Factory {
	return newFactory(c, pools.WithVMLister(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (map[string]string, error) {
		return cloud(ctx, findNetwork(worker, cluster).Network)
	}))
}

func newFactory(c client.Client, opts ...pools.Option) delegate.Factory {
	// Restore runs this hook too, because a gardenlet's move loses providerStatus.
	record := func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
		return helper.MergeProviderStatus(ctx, c, worker, findNetwork(worker, cluster))
	}
	// Plan runs this one in its place.
	preview := func(_ context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
		return helper.PreviewProviderStatus(worker, findNetwork(worker, cluster))
	}
	return pools.NewFactory(c, spec, append(opts,
		pools.WithStrictConfig("sim.example/v1", "WorkerConfig"),
		pools.WithHooks(pools.Hooks{PreReconcile: record}),
		pools.WithPreview(preview),
	)...)
}

// findNetwork names the Shoot's network. A real provider would ask its cloud.
func findNetwork(worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) status {
	return status{Network: "net-" + helper.TechnicalID(worker, cluster)}
}

// spec says what a machine of one pool looks like in one zone.
func spec(_ context.Context, z *pools.Zone[Config]) (Spec, error) {
	image, err := pools.FindImage(z, offeredImages(z.Cluster))
	if err != nil {
		return Spec{}, err
	}
	found, err := helper.Decode[status](z.Worker.Status.ProviderStatus)
	if err != nil {
		return Spec{}, err
	}
	var disk int
	if z.Pool.Volume != nil {
		if disk, err = helper.DiskSize(z.Pool.Volume.Size); err != nil {
			return Spec{}, err
		}
	}
	// What a running VM cannot take on must replace it. Without a gardenlet,
	// nothing changes the node-agent secret's name for the first four. Even an
	// empty entry changes the hash, so append a new one only where a pool sets it.
	z.HashInputs = []string{image.Name, image.Version, z.Pool.MachineType, strconv.Itoa(disk), strconv.FormatBool(z.Config.Spot)}
	for name := range z.Config.Zones {
		if !slices.Contains(z.Pool.Zones, name) {
			return Spec{}, delegate.WithCodes(fmt.Errorf("providerConfig has sizes for %q, which is none of the pool's zones: remove them", name), gardencorev1beta1.ErrorConfigurationProblem)
		}
	}
	z.Minimum, z.Maximum = z.Config.Zones[z.Name].Minimum, z.Config.Zones[z.Name].Maximum
	if z.Name != "" {
		z.NodeLabels["topology.sim.example/zone"] = z.Name
	}
	return Spec{
		Region: z.Worker.Spec.Region, Zone: z.Name, Network: found.Network,
		MachineType: z.Pool.MachineType, ImageID: image.Ref.ID, DiskGiB: disk,
		Spot: z.Config.Spot, Tags: z.Config.Tags,
	}, nil
}

// offeredImages lists the CloudProfile's images. The simulated cloud knows each
// by its name and version. A real one has IDs in the profile's providerConfig.
func offeredImages(cluster *delegate.Cluster) []helper.Image[imageRef] {
	if cluster == nil || cluster.CloudProfile == nil {
		return nil
	}
	var images []helper.Image[imageRef]
	for _, image := range cluster.CloudProfile.Spec.MachineImages {
		for _, v := range image.Versions {
			images = append(images, helper.Image[imageRef]{Name: image.Name, Version: v.Version, Ref: imageRef{ID: image.Name + "-" + v.Version}})
		}
	}
	return images
}

// ClassifyError finds Gardener's error codes in the text of an error of the cloud.
var ClassifyError = helper.ClassifyByMessage(map[gardencorev1beta1.ErrorCode]*regexp.Regexp{
	gardencorev1beta1.ErrorInfraQuotaExceeded:     regexp.MustCompile(`(?i)quota`),
	gardencorev1beta1.ErrorInfraResourcesDepleted: regexp.MustCompile(`(?i)no capacity`),
	gardencorev1beta1.ErrorInfraUnauthenticated:   regexp.MustCompile(`(?i)invalid credentials`),
})
