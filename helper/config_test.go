package helper_test

import (
	"encoding/json"
	"errors"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestCloudProfileConfig(t *testing.T) {
	profile := &gardencorev1beta1.CloudProfile{}
	profile.Name = "acme"
	cluster := &delegate.Cluster{CloudProfile: profile}
	for _, lacking := range []*delegate.Cluster{nil, {}, cluster} {
		config, err := helper.CloudProfileConfig[map[string]int](lacking)
		require.NoError(t, err)
		assert.Empty(t, config)
	}

	profile.Spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"domains":3}`)}
	config, err := helper.CloudProfileConfig[map[string]int](cluster)
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"domains": 3}, config)

	_, err = helper.CloudProfileConfig[map[string]string](cluster)
	assert.ErrorContains(t, err, `providerConfig of CloudProfile "acme"`)
}

func TestABadDiskSizeIsAConfigurationProblem(t *testing.T) {
	_, err := helper.DiskSize("large")
	assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorConfigurationProblem}, delegate.Codes(err))
}

func TestANilProviderStatusErasesNothing(t *testing.T) {
	r := rig.Running(t)
	before := r.Worker().Status.ProviderStatus
	require.NotNil(t, before)
	assert.ErrorContains(t, helper.MergeProviderStatus[*struct{}](t.Context(), r.Client, r.Worker(), nil), "encodes to a JSON object")
	assert.Equal(t, before, r.Worker().Status.ProviderStatus)
}

func TestARefIsStoredOnlyIfItCanBeReadBack(t *testing.T) {
	type tagged struct {
		Name string `json:"name"`
	}
	type untagged struct{ Version string }
	_, err := json.Marshal(helper.Image[tagged]{Name: "linux", Ref: tagged{"img-abc"}})
	assert.ErrorContains(t, err, "cannot be read back")
	_, err = json.Marshal(helper.Image[untagged]{Version: "1.0.0", Ref: untagged{"20240101"}})
	assert.ErrorContains(t, err, "cannot be read back")
	type narrowing struct{ Architecture string }
	_, err = json.Marshal(helper.Image[narrowing]{Ref: narrowing{"x86_64"}})
	assert.ErrorContains(t, err, "cannot be read back")

	data, err := json.Marshal(helper.Image[tagged]{Name: "linux", Version: "1.0.0", Ref: tagged{"linux"}})
	require.NoError(t, err, "a Ref may repeat the image's own name")
	assert.JSONEq(t, `{"name":"linux","version":"1.0.0"}`, string(data))
}

func TestDecodeStrict(t *testing.T) {
	type config struct {
		Disk struct {
			Type string `json:"type"`
		} `json:"disk"`
	}
	decode := func(document string) (config, error) {
		return helper.DecodeStrict[config](&runtime.RawExtension{Raw: []byte(document)}, "acme/v1", "Config")
	}
	for document, want := range map[string]string{
		``: "", `null`: "", `{"disk":{"type":"ssd"}}`: "ssd",
		`{"apiVersion":"acme/v1","kind":"Config","disk":{"type":"ssd"}}`: "ssd",
	} {
		got, err := decode(document)
		require.NoError(t, err, document)
		assert.Equal(t, want, got.Disk.Type, document)
	}
	for document, want := range map[string]string{
		`{"dsk":{}}`:                `unknown field "dsk"`,
		`{"Disk":{}}`:               `unknown field "Disk"`,
		`{"disk":{"kind":"ssd"}}`:   `unknown field "disk.kind"`,
		`{"disk":{},"disk":{}}`:     `duplicate field "disk"`,
		`{"disk":7}`:                "cannot unmarshal number",
		`{"apiVersion":"other/v1"}`: `the apiVersion must be "acme/v1", not "other/v1"`,
		`{"kind":"Other"}`:          `the kind must be "Config", not "Other"`,
	} {
		_, err := decode(document)
		assert.ErrorContains(t, err, want, document)
	}
	_, err := helper.DecodeStrict[config](&runtime.RawExtension{Raw: []byte(`{"apiVersion":"any/v1","kind":"Any"}`)}, "", "")
	assert.NoError(t, err)
}

func TestClassifyByFunc(t *testing.T) {
	classify := helper.ClassifyByFunc(map[gardencorev1beta1.ErrorCode]func(string) bool{
		gardencorev1beta1.ErrorInfraQuotaExceeded: func(message string) bool { return message == "quota" },
		gardencorev1beta1.ErrorInfraUnauthorized:  nil,
	})
	assert.Equal(t, []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraQuotaExceeded}, classify(errors.New("quota")))
	assert.Empty(t, classify(errors.New("other")))
	assert.Empty(t, classify(nil))
}

func TestPodNetworksJoinSpecAndStatus(t *testing.T) {
	assert.Empty(t, helper.PodNetworks(nil))
	shoot := &gardencorev1beta1.Shoot{}
	shoot.Spec.Networking = &gardencorev1beta1.Networking{Pods: new("10.1.0.0/16")}
	shoot.Status.Networking = &gardencorev1beta1.NetworkingStatus{Pods: []string{"fd00::/64", "10.1.0.0/16"}}
	assert.Equal(t, []string{"10.1.0.0/16", "fd00::/64"}, helper.PodNetworks(&delegate.Cluster{Shoot: shoot}))
}
