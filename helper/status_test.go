package helper_test

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

type (
	placement struct {
		Groups []string `json:"groups,omitempty"`
	}
	providerStatus struct {
		placement
		Network string            `json:"network,omitempty"`
		Tags    map[string]string `json:"tags,omitempty"`
		Images  []struct {
			Name string `json:"name"`
		} `json:"images,omitempty"`
	}
)

// untouched has a member, and a member's field, that providerStatus does not know.
const untouched = `"images":[{"name":"linux","usedBy":["cpu"]}],"other":1`

func rigWithStatus(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.EditStatus(func(s *extensionsv1alpha1.WorkerStatus) {
		s.ProviderStatus = &runtime.RawExtension{Raw: []byte(`{"groups":["g"],"network":"n","tags":{"a":"b"},` + untouched + `}`)}
	})
	return r
}

func TestAMergeClearsAnEmptyListAndKeepsANilOne(t *testing.T) {
	r := rigWithStatus(t)
	status := providerStatus{placement: placement{Groups: []string{}}, Tags: map[string]string{}}
	require.NoError(t, helper.MergeProviderStatus(t.Context(), r.SDK(), r.Worker(), &status))
	assert.JSONEq(t, `{"network":"n",`+untouched+`}`, string(r.Worker().Status.ProviderStatus.Raw))
}

func TestAnUpdateClearsAnyFieldAndKeepsTheRest(t *testing.T) {
	r := rigWithStatus(t)
	change := func(s *providerStatus) { s.Groups, s.Network, s.Tags = nil, "", map[string]string{"c": "d"} }
	require.NoError(t, helper.UpdateProviderStatus(t.Context(), r.SDK(), r.Worker(), change))
	assert.JSONEq(t, `{"tags":{"c":"d"},`+untouched+`}`, string(r.Worker().Status.ProviderStatus.Raw))

	r.Calls()
	require.NoError(t, helper.UpdateProviderStatus(t.Context(), r.SDK(), r.Worker(), change))
	assert.Empty(t, r.Writes())
}

func TestAnUpdateNamesAStatusThatItCannotRead(t *testing.T) {
	r := rigWithStatus(t)
	err := helper.UpdateProviderStatus(t.Context(), r.SDK(), r.Worker(), func(*map[string]int) {})
	assert.ErrorContains(t, err, "correct or remove status.providerStatus")
}
