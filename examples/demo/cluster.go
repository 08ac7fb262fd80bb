package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/manifest"
)

// clusterObject is a Cluster with its embedded objects decoded.
type clusterObject struct {
	Spec struct {
		CloudProfile *gardencorev1beta1.CloudProfile `json:"cloudProfile"`
		Seed         *gardencorev1beta1.Seed         `json:"seed"`
		Shoot        *gardencorev1beta1.Shoot        `json:"shoot"`
	} `json:"spec"`
}

// loadCluster takes the Worker's Cluster from file, or else a stand-in.
func (s *shoot) loadCluster(file *manifest.File) error {
	s.cluster = actuatortest.NewCluster(s.worker)

	clusters := file.OfKind(extensionsv1alpha1.ClusterResource)
	if i := slices.IndexFunc(clusters, func(d manifest.Document) bool { return d.Name == s.worker.Namespace }); i < 0 {
		s.notef("stand-in: Cluster %s, with its Shoot and CloudProfile", s.worker.Namespace)
	} else {
		given, _, err := manifest.Decode[clusterObject](clusters[i])
		if err != nil {
			return fmt.Errorf("%w, or leave the Cluster out to get a stand-in", err)
		}
		s.adoptCluster(given)
	}

	s.completeKubernetesVersions()
	for _, pool := range s.worker.Spec.Pools {
		if offerImage(s.cluster, pool.MachineImage) {
			s.notef("stand-in: image %s %s in the CloudProfile", pool.MachineImage.Name, pool.MachineImage.Version)
		}
		offerImage(s.cluster, nextImage(pool.MachineImage))
	}
	return nil
}

// adoptCluster replaces the parts of the stand-in Cluster that the file has.
func (s *shoot) adoptCluster(given *clusterObject) {
	if given.Spec.CloudProfile == nil {
		s.notef("stand-in: the Cluster's CloudProfile")
	}
	if given.Spec.Shoot == nil {
		s.notef("stand-in: the Cluster's Shoot")
	}
	s.cluster.CloudProfile = cmp.Or(given.Spec.CloudProfile, s.cluster.CloudProfile)
	s.cluster.Seed = cmp.Or(given.Spec.Seed, s.cluster.Seed)
	s.cluster.Shoot = cmp.Or(given.Spec.Shoot, s.cluster.Shoot)

	if status := &s.cluster.Shoot.Status; status.TechnicalID == "" {
		status.TechnicalID = s.worker.Namespace
		s.notef("stand-in: the Shoot's technical ID %s", status.TechnicalID)
	}
	s.reviveShoot()
	s.dropGardenlet()
}

// reviveShoot undoes the states in which a Shoot would have no machines to show.
func (s *shoot) reviveShoot() {
	shoot := s.cluster.Shoot
	if hibernation := shoot.Spec.Hibernation; shoot.Status.IsHibernated || hibernation != nil && ptr.Deref(hibernation.Enabled, false) {
		shoot.Spec.Hibernation, shoot.Status.IsHibernated = nil, false
		s.notef("ignored: the Shoot's hibernation, which would leave no VM to move")
	}
	if last := shoot.Status.LastOperation; last != nil && last.State == gardencorev1beta1.LastOperationStateFailed {
		s.notef("ignored: the Shoot's failed last operation, for which the controller would skip the Worker")
	}
	shoot.Status.LastOperation = nil
	if _, ok := shoot.Annotations[v1beta1constants.AnnotationConfirmationForceDeletion]; ok {
		delete(shoot.Annotations, v1beta1constants.AnnotationConfirmationForceDeletion)
		s.notef("ignored: the Shoot's force-deletion annotation, which would leave the VMs behind")
	}
}

// dropGardenlet removes the versions by which the actuator recognises a
// gardenlet, and would leave MCM and the move to it. The demo runs none.
func (s *shoot) dropGardenlet() {
	versions := []*string{&s.cluster.Shoot.Status.Gardener.Version}
	if seed := s.cluster.Seed; seed != nil && seed.Status.Gardener != nil {
		versions = append(versions, &seed.Status.Gardener.Version)
	}
	for _, version := range versions {
		if *version != "" {
			*version = ""
			s.notef("ignored: status.gardener.version in the Cluster; no gardenlet runs here, so the extension owns the machine state")
		}
	}
}

// offerImage lists an image in the CloudProfile, and reports whether it was missing.
func offerImage(cluster *delegate.Cluster, image extensionsv1alpha1.MachineImage) bool {
	profile := &cluster.CloudProfile.Spec
	i := slices.IndexFunc(profile.MachineImages, func(m gardencorev1beta1.MachineImage) bool { return m.Name == image.Name })
	if i < 0 {
		i = len(profile.MachineImages)
		profile.MachineImages = append(profile.MachineImages, gardencorev1beta1.MachineImage{Name: image.Name})
	}
	offered := &profile.MachineImages[i]
	if slices.ContainsFunc(offered.Versions, func(v gardencorev1beta1.MachineImageVersion) bool { return v.Version == image.Version }) {
		return false
	}
	offered.Versions = append(offered.Versions, gardencorev1beta1.MachineImageVersion{
		ExpirableVersion: gardencorev1beta1.ExpirableVersion{Version: image.Version},
	})
	return true
}

// nextImage invents the image that the demo rolls a pool to.
func nextImage(image extensionsv1alpha1.MachineImage) extensionsv1alpha1.MachineImage {
	if version, err := semver.NewVersion(image.Version); err == nil {
		image.Version = version.IncMinor().String()
	} else {
		image.Version += "-next"
	}
	return image
}
