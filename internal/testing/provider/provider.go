// Package provider is the provider of the SDK's own tests, so that the example can change
// without them. It uses a hook, a preview, the image record, own zone sizes and error codes.
package provider

import (
	"cmp"
	"context"
	"regexp"
	"strconv"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

// Type is the spec.type of its Workers.
const Type = "sim"

// Config is a pool's providerConfig. Spot replaces the nodes, and Tags do not.
type Config struct {
	Spot  bool              `json:"spot,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	Zones map[string]struct {
		Minimum *int32 `json:"minimum,omitempty"`
		Maximum *int32 `json:"maximum,omitempty"`
	} `json:"zones,omitempty"`
}

// Spec is a class's providerSpec.
type Spec struct {
	Zone        string            `json:"zone,omitempty"`
	Network     string            `json:"network"`
	MachineType string            `json:"machineType"`
	ImageID     string            `json:"imageID"`
	Spot        bool              `json:"spot,omitempty"`
	Tags        map[string]string `json:"tags,omitempty"`
}

type network struct {
	Name string `json:"network"`
}

// ClassifyError knows the errors of the simulated cloud.
var ClassifyError = helper.ClassifyByMessage(map[gardencorev1beta1.ErrorCode]*regexp.Regexp{
	gardencorev1beta1.ErrorInfraResourcesDepleted: regexp.MustCompile(`(?i)no capacity`),
	gardencorev1beta1.ErrorInfraQuotaExceeded:     regexp.MustCompile(`(?i)quota`),
})

// New returns an actuator with the roll guard.
func New(mgr manager.Manager, opts ...actuator.Option) *actuator.Actuator {
	defaults := []actuator.Option{actuator.WithRollGuard(), actuator.WithErrorClassifier(ClassifyError)}
	return actuator.NewForManager(mgr, NewFactory(mgr.GetClient()), append(defaults, opts...)...)
}

// AddToManager adds the controllers.
func AddToManager(mgr manager.Manager, opts ...controller.Option) error {
	return controller.Add(mgr, Type, New(mgr), opts...)
}

// NewFactory returns the factory of its delegates.
func NewFactory(c client.Client) delegate.Factory { return newFactory(c) }

func newFactory(c client.Client, opts ...pools.Option) delegate.Factory {
	return pools.NewFactory(c, spec, append(opts,
		pools.WithStrictConfig("sim.example/v1", "WorkerConfig"),
		pools.WithHooks(pools.Hooks{PreReconcile: func(ctx context.Context, w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
			return helper.MergeProviderStatus(ctx, c, w, networkOf(w, cluster))
		}}),
		pools.WithPreview(func(_ context.Context, w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) error {
			return helper.PreviewProviderStatus(w, networkOf(w, cluster))
		}),
	)...)
}

// NewListingFactory is [NewFactory] with a VM lister.
func NewListingFactory(c client.Client, list func(ctx context.Context, network string) (map[string]string, error)) delegate.Factory {
	return newFactory(c, pools.WithVMLister(func(ctx context.Context, w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (map[string]string, error) {
		return list(ctx, networkOf(w, cluster).Name)
	}))
}

func networkOf(w *extensionsv1alpha1.Worker, cluster *delegate.Cluster) network {
	return network{"net-" + helper.TechnicalID(w, cluster)}
}

func spec(_ context.Context, z *pools.Zone[Config]) (Spec, error) {
	recorded, errStatus := helper.Decode[network](z.Worker.Status.ProviderStatus)
	image, err := pools.FindImage(z, images(z.Cluster))
	disk, errDisk := helper.DiskSize(ptr.Deref(z.Pool.Volume, extensionsv1alpha1.Volume{Size: "0"}).Size)
	own := z.Config.Zones[z.Name]
	z.Minimum, z.Maximum = own.Minimum, own.Maximum
	z.HashInputs = []string{image.Name, image.Version, z.Pool.MachineType, strconv.Itoa(disk), strconv.FormatBool(z.Config.Spot)}
	if z.Name != "" {
		z.NodeLabels["topology.sim.example/zone"] = z.Name
	}
	return Spec{z.Name, recorded.Name, z.Pool.MachineType, image.Ref.ID, z.Config.Spot, z.Config.Tags}, cmp.Or(err, errStatus, errDisk)
}

type imageID struct {
	ID string `json:"id"`
}

func images(cluster *delegate.Cluster) (all []helper.Image[imageID]) {
	profile := ptr.Deref(ptr.Deref(cluster, delegate.Cluster{}).CloudProfile, gardencorev1beta1.CloudProfile{})
	for _, image := range profile.Spec.MachineImages {
		for _, v := range image.Versions {
			all = append(all, helper.Image[imageID]{Name: image.Name, Version: v.Version, Ref: imageID{image.Name + "-" + v.Version}})
		}
	}
	return all
}
