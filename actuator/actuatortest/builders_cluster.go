package actuatortest

import (
	"crypto/sha256"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/shoot"
)

// NewCluster returns a Cluster that fits the Worker. The Shoot has the Worker's
// namespace as its technical ID, a UID that depends on that alone, IPv4 networks
// and the pools. The CloudProfile has the region, and the pools' zones, images,
// machine types and volume types. The Cluster names no Gardener version, so the
// extension owns the machine state.
func NewCluster(worker *extensionsv1alpha1.Worker) *delegate.Cluster {
	return &delegate.Cluster{
		ObjectMeta:   metav1.ObjectMeta{Name: worker.Namespace},
		CloudProfile: newCloudProfile(worker),
		Seed: &gardencorev1beta1.Seed{
			ObjectMeta: metav1.ObjectMeta{Name: "seed", UID: uidOf("seed")},
			Spec:       gardencorev1beta1.SeedSpec{Provider: gardencorev1beta1.SeedProvider{Type: worker.Spec.Type, Region: worker.Spec.Region}},
		},
		Shoot: newShoot(worker),
	}
}

// uidOf is the same on every run, because a provider may put a UID into a name.
func uidOf(name string) types.UID {
	sum := sha256.Sum256([]byte(name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

func newShoot(worker *extensionsv1alpha1.Worker) *gardencorev1beta1.Shoot {
	const pods, services, nodes = "100.96.0.0/11", "100.64.0.0/13", "10.250.0.0/16"
	uid := uidOf(worker.Namespace)
	own := &gardencorev1beta1.Shoot{
		ObjectMeta: metav1.ObjectMeta{Namespace: "garden-test", Name: worker.Name, UID: uid},
		Spec: gardencorev1beta1.ShootSpec{
			Region:       worker.Spec.Region,
			Kubernetes:   gardencorev1beta1.Kubernetes{Version: "1.34.0"},
			CloudProfile: &gardencorev1beta1.CloudProfileReference{Kind: "CloudProfile", Name: worker.Spec.Type},
			Provider:     gardencorev1beta1.Provider{Type: worker.Spec.Type},
			Networking: &gardencorev1beta1.Networking{
				Type: new("calico"), Pods: new(pods), Services: new(services), Nodes: new(nodes),
				IPFamilies: []gardencorev1beta1.IPFamily{gardencorev1beta1.IPFamilyIPv4},
			},
		},
		Status: gardencorev1beta1.ShootStatus{
			TechnicalID: worker.Namespace, UID: uid,
			ClusterIdentity: new(fmt.Sprintf("%s-%s-test", worker.Namespace, uid)),
			Networking:      &gardencorev1beta1.NetworkingStatus{Pods: []string{pods}, Services: []string{services}, Nodes: []string{nodes}},
		},
	}
	for _, pool := range worker.DeepCopy().Spec.Pools {
		own.Spec.Provider.Workers = append(own.Spec.Provider.Workers, gardencorev1beta1.Worker{
			Name: pool.Name, Minimum: pool.Minimum, Maximum: pool.Maximum, Zones: pool.Zones,
			ProviderConfig: pool.ProviderConfig, UpdateStrategy: pool.UpdateStrategy,
			Machine: gardencorev1beta1.Machine{
				Type: pool.MachineType, Architecture: pool.Architecture,
				Image: &gardencorev1beta1.ShootMachineImage{Name: pool.MachineImage.Name, Version: &pool.MachineImage.Version},
			},
		})
	}
	return own
}

func newCloudProfile(worker *extensionsv1alpha1.Worker) *gardencorev1beta1.CloudProfile {
	spec := gardencorev1beta1.CloudProfileSpec{Type: worker.Spec.Type}
	region := gardencorev1beta1.Region{Name: worker.Spec.Region}
	for _, pool := range worker.Spec.Pools {
		architecture := ptr.Deref(pool.Architecture, v1beta1constants.ArchitectureAMD64)
		offerImage(&spec, pool.MachineImage, architecture)
		if pool.NodeTemplate != nil && shoot.Capacity(spec.MachineTypes, pool.MachineType) == nil {
			capacity := pool.NodeTemplate.Capacity
			spec.MachineTypes = append(spec.MachineTypes, gardencorev1beta1.MachineType{
				Name: pool.MachineType, CPU: *capacity.Cpu(), GPU: capacity["gpu"], Memory: *capacity.Memory(), Architecture: &architecture, Usable: new(true),
			})
		}
		for _, zone := range pool.Zones {
			if !slices.ContainsFunc(region.Zones, func(known gardencorev1beta1.AvailabilityZone) bool { return known.Name == zone }) {
				region.Zones = append(region.Zones, gardencorev1beta1.AvailabilityZone{Name: zone})
			}
		}
		if pool.Volume != nil {
			offerVolumeType(&spec, pool.Volume.Type)
		}
		for _, volume := range pool.DataVolumes {
			offerVolumeType(&spec, volume.Type)
		}
	}
	spec.Regions = []gardencorev1beta1.Region{region}
	return &gardencorev1beta1.CloudProfile{ObjectMeta: metav1.ObjectMeta{Name: worker.Spec.Type}, Spec: spec}
}

func offerVolumeType(profile *gardencorev1beta1.CloudProfileSpec, name *string) {
	if name != nil && !slices.ContainsFunc(profile.VolumeTypes, func(known gardencorev1beta1.VolumeType) bool { return known.Name == *name }) {
		profile.VolumeTypes = append(profile.VolumeTypes, gardencorev1beta1.VolumeType{Name: *name, Class: gardencorev1beta1.VolumeClassStandard, Usable: new(true)})
	}
}

func offerImage(profile *gardencorev1beta1.CloudProfileSpec, image extensionsv1alpha1.MachineImage, architecture string) {
	i := slices.IndexFunc(profile.MachineImages, func(known gardencorev1beta1.MachineImage) bool { return known.Name == image.Name })
	if i < 0 {
		i, profile.MachineImages = len(profile.MachineImages), append(profile.MachineImages, gardencorev1beta1.MachineImage{Name: image.Name})
	}
	versions := &profile.MachineImages[i].Versions
	j := slices.IndexFunc(*versions, func(known gardencorev1beta1.MachineImageVersion) bool { return known.Version == image.Version })
	if j < 0 {
		j, *versions = len(*versions), append(*versions, gardencorev1beta1.MachineImageVersion{ExpirableVersion: gardencorev1beta1.ExpirableVersion{Version: image.Version}})
	}
	if version := &(*versions)[j]; !slices.Contains(version.Architectures, architecture) {
		version.Architectures = append(version.Architectures, architecture)
	}
}
