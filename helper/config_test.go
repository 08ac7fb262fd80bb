package helper_test

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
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
