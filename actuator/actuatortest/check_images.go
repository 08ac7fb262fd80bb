package actuatortest

import (
	"context"
	"slices"

	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/workerkit/workerkit/internal/prose"
	"github.com/workerkit/workerkit/internal/workers"
)

func (s *suite) imageCases() []checkCase {
	return []checkCase{{"withdrawn", s.checkWithdrawnImage}, {"the sample's status", s.checkEarlierStatus}}
}

func (s *suite) checkWithdrawnImage(ctx context.Context) error {
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	before, err := t.render(ctx)
	if err != nil {
		return err
	}
	// The next operation reads the Worker again, and so sees only what was stored.
	if err := workers.Refresh(ctx, t.client, t.worker); err != nil {
		return err
	}
	return t.requireSameWithoutImages(ctx, before,
		"record each image in status.providerStatus in UpdateMachineImagesStatus, and look there after the CloudProfile, as pools.FindImage does")
}

// checkEarlierStatus reads a providerStatus that an earlier release has written.
func (s *suite) checkEarlierStatus(ctx context.Context) error {
	earlier := s.sample.Status.ProviderStatus
	recorded := fieldsOf("", earlier)
	if slices.ContainsFunc(s.sample.Spec.Pools, func(p extensionsv1alpha1.WorkerPool) bool { return !recorded.has(p.MachineImage.Version) }) {
		return nil
	}
	t, err := s.newTrial(ctx)
	if err != nil {
		return err
	}
	if err := workers.PatchStatus(ctx, t.client, t.worker, func(status *extensionsv1alpha1.WorkerStatus) { status.ProviderStatus = earlier.DeepCopy() }); err != nil {
		return err
	}
	return t.requireSameWithoutImages(ctx, nil, "keep reading the images in the form that the sample's status.providerStatus has")
}

// requireSameWithoutImages withdraws the pools' images. The delegate must still
// work, and give the classes in before again.
func (t *trial) requireSameWithoutImages(ctx context.Context, before []GeneratedClass, remedy string) error {
	for _, pool := range t.worker.Spec.Pools {
		t.replaceImageVersion(pool.MachineImage.Version)
	}
	var after []GeneratedClass
	if err := recovering(func() (err error) { after, err = t.render(ctx); return err }); err != nil {
		return finding(remedy, "once the CloudProfile has dropped the images in use, %w", cause(err))
	}
	for _, old := range before {
		i := slices.IndexFunc(after, func(g GeneratedClass) bool { return g.Class.Name == old.Class.Name })
		if i < 0 {
			return finding(remedy, "once the CloudProfile has dropped the images in use, %s rolls", old.Deployment.Name)
		}
		changed := slices.DeleteFunc(old.driverInput().differences(after[i].driverInput()), func(path string) bool { return !imagePath.MatchString(path) })
		if len(changed) > 0 {
			return finding(remedy, "once the CloudProfile has dropped the images in use, %s has another %s", old.Class.Name, prose.List(changed))
		}
	}
	return nil
}

func laterVersion(version string) string { return "99" + version }

// replaceImageVersion makes the CloudProfile offer a later version, with other IDs,
// in place of the given one. It returns the IDs that it has replaced.
func (t *trial) replaceImageVersion(version string) (replaced []string) {
	if t.cluster.CloudProfile == nil {
		return nil
	}
	profile := &t.cluster.CloudProfile.Spec
	// An image is looked up by these, so they are no IDs.
	keys := []string{t.worker.Spec.Region, laterVersion(version), v1beta1constants.ArchitectureAMD64, v1beta1constants.ArchitectureARM64}
	for _, image := range profile.MachineImages {
		keys = append(keys, image.Name)
		for i := range image.Versions {
			if image.Versions[i].Version == version {
				image.Versions[i].Version = laterVersion(version)
			}
		}
	}
	replaceIDs := func(_ string, value any) {
		object, _ := value.(map[string]any)
		for key, member := range object {
			if id, ok := member.(string); ok && id != "" && !slices.Contains(keys, id) {
				object[key], replaced = id+"0", append(replaced, id)
			}
		}
	}
	profile.ProviderConfig = editObjects(profile.ProviderConfig, func(_ string, object map[string]any) {
		if object["version"] == version {
			object["version"] = laterVersion(version)
			walk("", object, replaceIDs)
		}
	})
	return replaced
}
