package helper_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestZoneSharesAddUpAndFavourTheFirstZones(t *testing.T) {
	for size := range int32(20) {
		for zones := int32(1); zones <= 5; zones++ {
			var shares []int32
			var sum int32
			for i := range zones {
				shares = append(shares, helper.DistributeOverZones(i, size, zones))
				sum += shares[i]
			}
			assert.Equal(t, size, sum)
			assert.Equal(t, slices.Max(shares), shares[0])
			assert.LessOrEqual(t, shares[0]-slices.Min(shares), int32(1))
		}
	}
}

func TestDistributePositiveIntOrPercent(t *testing.T) {
	for _, c := range []struct {
		why                string
		value              string
		zone, zones, total int32
		want               string
	}{
		{"a count is split", "3", 1, 2, 10, "1"},
		{"an even total keeps the percentage", "25%", 1, 2, 10, "25%"},
		{"the larger zone gets more", "50%", 0, 2, 5, "60%"},
		{"the smaller zone gets less", "50%", 1, 2, 5, "40%"},
		{"it is rounded up", "10%", 0, 3, 4, "15%"},
		{"the plain function stays exact", "1", 2, 3, 3, "0"},
		{"no zones is one group", "25%", 0, 0, 5, "25%"},
		{"no zones with a count", "4", 0, 0, 5, "4"},
		{"nonsense is passed on", "many%", 0, 2, 5, "many%"},
		{"so is nothing", "", 0, 2, 5, ""},
	} {
		assert.Equal(t, intstr.Parse(c.want), helper.DistributePositiveIntOrPercent(c.zone, intstr.Parse(c.value), c.zones, c.total), c.why)
	}
}

// h is the contract's H, spelt out.
func h(items ...string) string {
	var joined string
	for _, item := range items {
		joined += fmt.Sprintf("%x", sha256.Sum256([]byte(item)))
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(joined)))
}

func TestRollingPoolHash(t *testing.T) {
	pool := actuatortest.NewPool("cpu", 1, 1)
	got, err := helper.WorkerPoolHash(pool, nil, []string{"a", "b"}, []string{"unused"})
	require.NoError(t, err)
	assert.Equal(t, h("node-agent-cpu", "a", "b")[:5], got)

	pool.NodeAgentSecretName = nil
	_, err = helper.WorkerPoolHash(pool, nil, nil, nil)
	assert.ErrorContains(t, err, `pool "cpu" has no nodeAgentSecretName`)
}

func TestInPlacePoolHash(t *testing.T) {
	at := func(day int) *metav1.Time {
		return &metav1.Time{Time: time.Date(2026, 3, day, 13, 0, 0, 0, time.FixedZone("CET", 3600))}
	}
	pool := actuatortest.NewPool("cpu", 1, 1)
	pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate)
	pool.KubeletConfig = &gardencorev1beta1.KubeletConfig{
		KubeReserved:     &gardencorev1beta1.KubeletConfigReserved{CPU: new(resource.MustParse("80m"))},
		EvictionHard:     &gardencorev1beta1.KubeletConfigEviction{MemoryAvailable: new("5%")},
		CPUManagerPolicy: new("static"),
	}
	cluster := &delegate.Cluster{Shoot: &gardencorev1beta1.Shoot{}}
	cluster.Shoot.Status.Credentials = &gardencorev1beta1.ShootCredentials{Rotation: &gardencorev1beta1.ShootCredentialsRotation{
		CertificateAuthorities: &gardencorev1beta1.CARotation{LastInitiationTime: at(1)},
		ServiceAccountKey: &gardencorev1beta1.ServiceAccountKeyRotation{
			LastInitiationTime: at(9), PendingWorkersRollouts: []gardencorev1beta1.PendingWorkersRollout{{Name: "cpu", LastInitiationTime: at(2)}},
		},
	}}
	digest := h("1.34", "1.0.0", "2026-03-01 12:00:00 +0000 UTC", "2026-03-02 12:00:00 +0000 UTC", "80m-<nil>-<nil>-<nil>", "--5%--", "static")[:16]

	got, err := helper.WorkerPoolHash(pool, cluster, []string{"unused"}, []string{"x"})
	require.NoError(t, err)
	assert.Equal(t, h("node-agent-cpu", digest, "x")[:5], got)

	pool.KubernetesVersion = nil
	_, err = helper.WorkerPoolHash(pool, nil, nil, nil)
	assert.ErrorContains(t, err, "needs a kubernetesVersion")
}

func TestDiskSize(t *testing.T) {
	for size, want := range map[string]int{"50Gi": 50, "50G": 50, "50": 50, "1Ti": 1024, "1536Mi": 2, "0": 0} {
		got, err := helper.DiskSize(size)
		require.NoError(t, err, size)
		assert.Equal(t, want, got, size)
	}
	for _, size := range []string{"", "big", "-5Gi", "5 Gi", "9Ei"} {
		_, err := helper.DiskSize(size)
		assert.ErrorContains(t, err, "is not a disk size", size)
	}
}

func TestHashJSONFollowsMeaning(t *testing.T) {
	hash := func(document string) string {
		got, err := helper.HashJSON(&runtime.RawExtension{Raw: []byte(document)})
		require.NoError(t, err)
		return got
	}
	assert.Equal(t, hash(`{"a":1,"b":[{"c":"x"}]}`), hash(` {"b":[{"d":null,"c":"\u0078"}], "a":1.0}`))
	// A class's name depends on this value, so no update of a library may change it.
	assert.Equal(t, "aedd28b1ae0f3e531193941383ebeb0d5888b1e43892b04aaa78f8ba62af551e", hash(`{"b":[1.50,1e2,"<\u00e9>"], "a":{"z":null,"y":true}}`))
	assert.Equal(t, hash(`{}`), hash(``))
	assert.NotEqual(t, hash(`{"a":[1,2]}`), hash(`{"a":[2,1]}`))
	assert.NotEqual(t, hash(`{"id":9007199254740993}`), hash(`{"id":9007199254740992}`))
	_, err := helper.HashJSON(&runtime.RawExtension{Raw: []byte(`{"a":`)})
	assert.ErrorContains(t, err, "valid JSON")
}

func TestFindImage(t *testing.T) {
	type image = helper.Image[string]
	flavor := func(ref string, boot ...string) image {
		return image{Name: "linux", Version: "1.0.0", Ref: ref, Capabilities: gardencorev1beta1.Capabilities{"boot": boot}}
	}
	pool := actuatortest.NewPool("cpu", 1, 1)
	cluster := actuatortest.NewCluster(actuatortest.NewWorker("x", pool))
	cluster.CloudProfile.Spec.MachineCapabilities = []gardencorev1beta1.CapabilityDefinition{{Name: "boot", Values: []string{"secure", "uefi", "bios"}}}
	cluster.CloudProfile.Spec.MachineTypes[0].Capabilities = gardencorev1beta1.Capabilities{"boot": {"uefi", "bios"}}

	for _, c := range []struct {
		why               string
		offered, recorded []image
		want, problem     string
	}{
		{why: "the earlier value wins", offered: []image{flavor("b", "bios"), flavor("u", "uefi"), flavor("s", "secure")}, want: "u"},
		{why: "unset means all", offered: []image{flavor("u", "uefi"), {Name: "linux", Version: "1.0.0", Ref: "all"}}, want: "all"},
		{why: "the profile comes first", offered: []image{flavor("b", "bios")}, recorded: []image{flavor("old", "uefi")}, want: "b"},
		{why: "a withdrawn image is remembered", offered: []image{flavor("s", "secure")}, recorded: []image{flavor("old", "uefi")}, want: "old"},
		{why: "a tie", offered: []image{flavor("1", "bios"), flavor("2", "bios")}, problem: "fit equally well"},
		{why: "another architecture", offered: []image{{Name: "linux", Version: "1.0.0", Architecture: "arm64"}}, problem: "machine image not found"},
	} {
		got, err := helper.FindImage(pool, cluster, c.offered, c.recorded)
		if c.problem != "" {
			assert.ErrorContains(t, err, c.problem, c.why)
			continue
		}
		require.NoError(t, err, c.why)
		assert.Equal(t, c.want, got.Ref, c.why)
	}
}

func TestImageIsStoredAsProvidersStoreIt(t *testing.T) {
	type ami struct {
		AMI string `json:"ami"`
	}
	const stored = `{"ami":"ami-1","architecture":"arm64","name":"linux","version":"1"}`
	var image helper.Image[ami]
	require.NoError(t, json.Unmarshal([]byte(stored), &image))
	assert.Equal(t, helper.Image[ami]{Name: "linux", Version: "1", Architecture: "arm64", Ref: ami{"ami-1"}}, image)
	again, err := json.Marshal(image)
	require.NoError(t, err)
	assert.JSONEq(t, stored, string(again))

	plain, err := json.Marshal(helper.Image[string]{Name: "linux", Version: "1", Ref: "id"})
	require.NoError(t, err)
	assert.JSONEq(t, `{"name":"linux","version":"1","ref":"id"}`, string(plain))
}

func TestUserDataErrorsNameTheRemedy(t *testing.T) {
	r, pool := rig.New(t), rig.Pool("cpu", 1, 1)
	script, err := helper.UserData(t.Context(), r.Client, r.Key.Namespace, pool)
	require.NoError(t, err)
	assert.Contains(t, string(script), "joins pool cpu")

	pool.UserDataSecretRef.Key = "other"
	_, err = helper.UserData(t.Context(), r.Client, r.Key.Namespace, pool)
	assert.ErrorContains(t, err, `fill key "other" of Secret shoot--test--demo/user-data-cpu`)
	_, err = helper.UserData(t.Context(), r.Client, "elsewhere", pool)
	assert.True(t, apierrors.IsNotFound(err))
}

func TestReadClusterTakesWhatIsThere(t *testing.T) {
	c := actuatortest.NewSeed().Client()
	read := func(name, shoot string) (*delegate.Cluster, error) {
		object := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		object.Spec.Shoot.Raw = []byte(shoot)
		require.NoError(t, c.Create(t.Context(), object))
		return helper.ReadCluster(t.Context(), c, name)
	}
	cluster, err := read("a", `{"fromTheFuture":1,"status":{"technicalID":"id"}}`)
	require.NoError(t, err)
	assert.Equal(t, "id", cluster.Shoot.Status.TechnicalID)
	assert.Nil(t, cluster.Seed)
	assert.Nil(t, cluster.CloudProfile)

	_, err = read("b", `{"spec":7}`)
	assert.ErrorContains(t, err, "correct Cluster b: spec.shoot cannot be decoded")

	cluster, err = helper.ReadCluster(t.Context(), c, "none")
	require.NoError(t, err)
	assert.Nil(t, cluster)
}

func TestMergeProviderStatusKeepsOtherFieldsAndSkipsNoOps(t *testing.T) {
	r := rig.New(t)
	worker := r.Worker()
	require.NoError(t, helper.MergeProviderStatus(t.Context(), r.SDK(), worker, map[string]int{"a": 1, "b": 1}))
	require.NoError(t, helper.MergeProviderStatus(t.Context(), r.SDK(), worker, map[string]int{"b": 2}))
	assert.JSONEq(t, `{"a":1,"b":2}`, string(r.Worker().Status.ProviderStatus.Raw))
	r.Calls()
	require.NoError(t, helper.MergeProviderStatus(t.Context(), r.SDK(), worker, map[string]int{"a": 1}))
	assert.Empty(t, r.Writes())
}
