package pools_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

type ami struct {
	AMI string `json:"ami"`
}

var linux = helper.Image[ami]{Name: "linux", Version: "1.0.0", Ref: ami{"ami-1"}}

func (f *fixture) offer(images ...helper.Image[ami]) {
	f.adjust = func(z *zone) error {
		image, err := pools.FindImage(z, images)
		z.ClassLabels["ami"] = image.Ref.AMI
		return err
	}
}

func TestImagesAreRecordedOnceBesideOtherFields(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"), pools.WithStatusType("cloud.example/v1", "WorkerStatus"))
	f.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) {
		s.ProviderStatus = raw(`{"groups":["g"],"machineImages":[{"name":"linux","version":"0.9.0","ami":"ami-0"}]}`)
	})
	f.offer(linux)
	f.deploy()
	assert.JSONEq(t, `{"apiVersion":"cloud.example/v1","kind":"WorkerStatus","groups":["g"],
		"machineImages":[{"name":"linux","version":"1.0.0","ami":"ami-1"}]}`, string(f.Worker().Status.ProviderStatus.Raw))
	assert.Empty(t, f.deploy())
}

func TestAWithdrawnImageStillResolves(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.offer(linux)
	f.deploy()
	f.offer()
	assert.Empty(t, f.deploy())
	class, _ := f.first()
	assert.Equal(t, "ami-1", class.Labels["ami"])

	f.NewImage()
	err := f.Reconcile()
	assert.ErrorIs(t, err, helper.ErrImageNotFound)
	assert.Contains(t, delegate.Codes(err), gardencorev1beta1.ErrorConfigurationProblem)
}

func TestAWithdrawnImageResolvesToEachZonesOwnRef(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 2, 2, "a", "b"))
	withdrawn, found := false, map[string]string{}
	f.adjust = func(z *zone) error {
		offered := []helper.Image[ami]{{Name: linux.Name, Version: linux.Version, Ref: ami{"ami-" + z.Name}}}
		if withdrawn {
			offered = nil
		}
		image, err := pools.FindImage(z, offered)
		found[z.Name] = image.Ref.AMI
		return err
	}
	f.deploy()
	assert.JSONEq(t, `{"machineImages":[{"name":"linux","version":"1.0.0","ami":"ami-a","usedBy":["cpu/a"]},
		{"name":"linux","version":"1.0.0","ami":"ami-b","usedBy":["cpu/b"]}]}`, string(f.Worker().Status.ProviderStatus.Raw))

	withdrawn = true
	assert.Empty(t, f.deploy())
	assert.Equal(t, map[string]string{"a": "ami-a", "b": "ami-b"}, found)
}

func TestAnUnreadableProviderStatusIsNamed(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"))
	f.offer(linux)
	f.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) { s.ProviderStatus = raw(`{"machineImages":7}`) })
	assert.ErrorContains(t, f.Reconcile(), "correct or remove status.providerStatus")
}

func TestFindImageTakesAZoneOfAProvidersTest(t *testing.T) {
	image, err := pools.FindImage(&zone{Worker: &extensionsv1alpha1.Worker{}, Pool: rig.Pool("cpu", 1, 1)}, []helper.Image[ami]{linux})
	require.NoError(t, err)
	assert.Equal(t, linux, image)

	_, err = pools.FindImage(&zone{Pool: rig.Pool("cpu", 1, 1)}, []helper.Image[ami]{linux})
	assert.NoError(t, err, "it needs no Worker")
}

func TestADefaultArchitectureHoldsInTheProfileAndTheStatus(t *testing.T) {
	f := newFixture(t, rig.Pool("cpu", 1, 1, "a"), pools.WithDefaultArchitecture("amd64"))
	f.offer(linux)
	f.deploy()
	assert.JSONEq(t, `{"machineImages":[{"name":"linux","version":"1.0.0","architecture":"amd64","ami":"ami-1"}]}`, string(f.Worker().Status.ProviderStatus.Raw))

	f.EditPool(func(p *pool) { p.Architecture = new("arm64") })
	assert.ErrorIs(t, f.Reconcile(), helper.ErrImageNotFound)
	f.offer()
	f.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) {
		s.ProviderStatus = raw(`{"machineImages":[{"name":"linux","version":"1.0.0","ami":"ami-1"}]}`)
	})
	assert.ErrorIs(t, f.Reconcile(), helper.ErrImageNotFound)
	f.use()
	assert.NoError(t, f.Reconcile(), "without the option, it fits any pool")
}
