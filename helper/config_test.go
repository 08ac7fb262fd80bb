package helper_test

import (
	"encoding/json"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/rig"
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
