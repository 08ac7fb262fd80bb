package actuatortest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

type bug string

const (
	firstZone     bug = "every VM is in the first zone"
	noMachineType bug = "the providerSpec has no machine type"
	noImage       bug = "the providerSpec has no image"
	noDisk        bug = "the providerSpec has no disk size"
	groupsLeft    bug = "cloud resources are never deleted"
	noImageStatus bug = "images are not recorded"

	// The rest were fixed in github.com/gardener/gardener-extension-provider-NAME.

	// aws, commit 7dff763a6.
	nilChartOption bug = "the chart is applied with a nil option"
	// aws, commit f9a9e72c6 (#1589).
	noVirtualCapacity bug = "the chart drops the virtual capacity"
	// aws, commit 91f874eb7.
	configRollsInPlacePool bug = "providerConfig is in the hash of an in-place pool"
	// aws, commit e5ac1c586 (#365); alicloud, commit d7a67ec5 (#638).
	noZoneLabel bug = "nodes lack the zone label of the CSI driver"
	// gcp, commit cf35374be (#979).
	volumeTypeUnhashed bug = "a data volume's type is not in the hash"
	// gcp, commit f7909fe7c (#1066); azure, commit 36d882f90.
	hashInputsChanged bug = "the hash has other inputs than before"
	// gcp, commit b09de0281 (#327).
	imageOnDataDisk bug = "data disks are made from the image"
	// gcp, commit 2cf47485a (#781).
	gpuMigrates bug = "a VM with GPUs from providerConfig allows live migration"
	// gcp, commit 78df67469 (#1329).
	metalMigrates bug = "a machine type without live migration allows it"
	// azure, commit 51b9ffc78.
	optionalKeyPanics bug = "an optional key of providerConfig is dereferenced"
	// azure, commit b22c406a1.
	failsOnNotFound bug = "clean-up fails if the project is gone"
	// azure, commit cd15eb209.
	needsStatusToDelete bug = "classes cannot be generated with an empty status"
	// azure, commit daf80ef14.
	fieldMisplaced bug = "the network's owner is in the wrong place"
	// azure, commit 3e440ceae (#983).
	statusFormatChanged bug = "the image status of the last release is not read"
	// openstack, commit 3bb7bdf9 (#1352).
	statusLookupPanics bug = "looking an image up in the status panics"
	// openstack, commit ffa75b97 (#995).
	defaultRegion bug = "server groups are made in the default region"
	// openstack, commit 7d6ee613 (#859).
	listPrinted bug = "a list of pod networks is printed as one"
	// openstack, commit 0fb4740d (#820).
	noArchitecture bug = "the node template has no architecture"
	// openstack, commit 3456346c, which fixes both.
	staleGroup       bug = "a pool keeps the server group that it no longer asks for"
	neighbourDeleted bug = "clean-up matches the groups of a Shoot with a longer name"
)

func raw(document string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(document)} }

func acmeSample() *extensionsv1alpha1.Worker {
	pool := actuatortest.NewPool("cpu", 2, 4, "a", "b")
	pool.ProviderConfig = raw(`{"serverGroup":true,"gpus":1,"diagnostics":{"url":"logs"}}`)
	pool.DataVolumes = []extensionsv1alpha1.DataVolume{{Name: "data", Size: "30Gi", Type: new("ssd")}}
	worker := actuatortest.NewWorker("acme", pool)
	worker.Spec.InfrastructureProviderStatus = raw(`{"subnets":{"a":"subnet-1","b":"subnet-2"},"networkOwner":"team"}`)
	return worker
}

func withAcmeCluster() actuatortest.Option {
	cluster := actuatortest.NewCluster(acmeSample())
	cluster.CloudProfile.Spec.ProviderConfig = raw(`{"images":[
		{"version":"1.0.0","architecture":"amd64","id":"img-1"},{"version":"1.0.0","architecture":"arm64","id":"img-2"}]}`)
	return actuatortest.WithCluster(cluster)
}

// plugIn is what a provider adds to the suite, as options or in its sample.
type plugIn func(a *acme, sample *extensionsv1alpha1.Worker) []actuatortest.Option

func nothing(*acme, *extensionsv1alpha1.Worker) []actuatortest.Option { return nil }

func setConfig(document string) func(*extensionsv1alpha1.Worker) {
	return func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].ProviderConfig = raw(document) }
}

// validation has the rules of the cloud and its driver. A pool of the one machine
// type that has rules of its own is in the sample.
func validation(a *acme, sample *extensionsv1alpha1.Worker) []actuatortest.Option {
	metal := actuatortest.NewPool("metal", 1, 1, "a")
	metal.MachineType = "metal"
	sample.Spec.Pools = append(sample.Spec.Pools, metal)
	return []actuatortest.Option{actuatortest.WithClassValidation(func(g actuatortest.GeneratedClass) error {
		var spec acmeSpec
		if err := json.Unmarshal(g.Class.ProviderSpec.Raw, &spec); err != nil {
			return err
		}
		switch {
		case len(g.Secret.Data["userData"]) == 0 || len(g.Secret.Data["token"]) == 0:
			return errors.New("the secret needs user data and a token")
		case spec.StrayOwner != "":
			return errors.New("unknown field networkOwner")
		case spec.LiveMigration && (spec.GPUs > 0 || spec.Flavor == "metal"):
			return errors.New("this VM cannot migrate")
		case slices.ContainsFunc(spec.Disks, func(disk acmeDisk) bool { return !disk.Boot && disk.Image != "" }):
			return errors.New("a data disk has an image")
		case spec.Group != "" && !a.groups[spec.Region+"/"+spec.Group]:
			return errors.New("the region has no such group")
		case g.Deployment.Labels[acmeZoneLabel] != g.Class.NodeTemplate.Zone:
			return errors.New("the nodes lack the zone label")
		}
		_, err := netip.ParsePrefix(spec.Pods[0])
		return err
	})}
}

func checkedCloud(a *acme, sample *extensionsv1alpha1.Worker) []actuatortest.Option {
	neighbours := map[string]bool{sample.Spec.Region + "/" + sample.Namespace + "2-cpu": true}
	return []actuatortest.Option{actuatortest.WithCloudCheck(
		func() { a.groups, a.projectGone = maps.Clone(neighbours), false },
		func(context.Context) error {
			// The Infrastructure is deleted next, so a repeated Delete finds no project.
			a.projectGone = true
			if !maps.Equal(a.groups, neighbours) {
				return fmt.Errorf("the groups are %q", slices.Sorted(maps.Keys(a.groups)))
			}
			return nil
		})}
}

func rollOn(name string, change func(*extensionsv1alpha1.Worker)) plugIn {
	return func(*acme, *extensionsv1alpha1.Worker) []actuatortest.Option {
		return []actuatortest.Option{actuatortest.WithRoll(name, change)}
	}
}

func inPlacePool(_ *acme, sample *extensionsv1alpha1.Worker) []actuatortest.Option {
	sample.Spec.Pools[0].UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	return []actuatortest.Option{actuatortest.WithNoRoll("diagnostics", setConfig(`{"serverGroup":true}`))}
}

func earlierStatus(_ *acme, sample *extensionsv1alpha1.Worker) []actuatortest.Option {
	sample.Status.ProviderStatus = raw(`{"images":[{"version":"1.0.0","architecture":"amd64","id":"img-1"}]}`)
	return nil
}

var planted = []struct {
	bug    bug
	plugIn plugIn
	check  actuatortest.Check
	want   string
}{
	{firstZone, nothing, "provider-spec", "the same providerSpec.network.subnet"},
	{noMachineType, nothing, "provider-spec", "machine type changes"},
	{noImage, nothing, "provider-spec", "image changes"},
	{noDisk, nothing, "provider-spec", "reads the volume's size"},
	{groupsLeft, checkedCloud, "delete", `"region-1/shoot--test--demo-cpu"`},
	{noImageStatus, nothing, "images", "machine image not found"},

	{nilChartOption, nothing, "classes", "the delegate panicked"},
	{noVirtualCapacity, nothing, "settings", "does not get the pool's nodeTemplate.virtualCapacity"},
	{configRollsInPlacePool, inPlacePool, "no-rolls", "changing diagnostics rolls"},
	{noZoneLabel, validation, "provider-spec", "lack the zone label"},
	{volumeTypeUnhashed, rollOn("the type", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].DataVolumes[0].Type = new("hdd") }), "rolls", "the type does not roll"},
	{hashInputsChanged, nothing, "golden", "but the delegate now generates"},
	{imageOnDataDisk, validation, "provider-spec", "a data disk has an image"},
	{gpuMigrates, validation, "provider-spec", "cannot migrate"},
	{metalMigrates, validation, "provider-spec", "cannot migrate"},
	{optionalKeyPanics, nothing, "optional-fields", "without the pool's providerConfig.diagnostics.url, the delegate panicked"},
	{failsOnNotFound, checkedCloud, "delete", "project not found"},
	{fieldMisplaced, validation, "provider-spec", "unknown field networkOwner"},
	{statusFormatChanged, earlierStatus, "images", "in the form that the sample's status.providerStatus has"},
	{statusLookupPanics, nothing, "images", "the delegate panicked"},
	{defaultRegion, validation, "provider-spec", "no such group"},
	{listPrinted, validation, "provider-spec", "[100.96.0.0/11]"},
	{noArchitecture, nothing, "provider-spec", "architecture arm64"},
	{staleGroup, rollOn("the group", setConfig(`{"gpus":1,"diagnostics":{"url":"logs"}}`)), "rolls", "the group does not roll"},
	{neighbourDeleted, checkedCloud, "delete", "the groups are []"},
}

func runAcme(ctx context.Context, b bug, plug plugIn, check actuatortest.Check, golden string) error {
	a, sample := &acme{bug: b, groups: map[string]bool{}}, acmeSample()
	opts := append(plug(a, sample), withAcmeCluster(), actuatortest.WithGoldenFile(golden))
	return actuatortest.RunCheck(ctx, check, a.factory, sample, opts...)
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, p := range planted {
		t.Run(string(p.bug), func(t *testing.T) {
			golden := filepath.Join(t.TempDir(), "names.golden")
			require.ErrorContains(t, runAcme(t.Context(), "", p.plugIn, actuatortest.CheckGolden, golden), "there was no golden file")
			require.NoError(t, runAcme(t.Context(), "", p.plugIn, p.check, golden), "without the bug")
			assert.ErrorContains(t, runAcme(t.Context(), p.bug, p.plugIn, p.check, golden), p.want)
		})
	}
}

// The suite does not report this bug. A correct provider may need its status too,
// and the actuator generates no classes to delete a Worker that never had any.
func TestADelegateThatNeedsItsStatusCanBeDeleted(t *testing.T) {
	assert.NoError(t, runAcme(t.Context(), needsStatusToDelete, checkedCloud, actuatortest.CheckDelete, ""))
}

func TestTheCloudIsCheckedAfterAMovedWorkerIsDeleted(t *testing.T) {
	require.NoError(t, runAcme(t.Context(), "", checkedCloud, actuatortest.CheckMove, ""))
	assert.ErrorContains(t, runAcme(t.Context(), groupsLeft, checkedCloud, actuatortest.CheckMove, ""), "after the move: after Delete, the cloud check failed")
}
