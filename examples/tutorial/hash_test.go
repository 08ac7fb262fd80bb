package acme

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// className returns the class of a pool with the given providerConfig.
func className(t *testing.T, document string) (string, error) {
	pool := actuatortest.NewPool("web", 1, 1, "east")
	pool.ProviderConfig = &runtime.RawExtension{Raw: []byte(document)}
	worker := actuatortest.NewWorker("acme", pool)
	worker.Spec.InfrastructureProviderStatus = raw(`{"network": "net-1"}`)
	cluster := actuatortest.NewCluster(worker)
	cluster.CloudProfile.Spec.ProviderConfig = raw(`{"machineImages": [{"name": "linux", "versions": [{"version": "1.0.0", "id": "img-1"}]}]}`)

	d, err := NewFactory(actuatortest.NewSeed().Client()).WorkerDelegate(t.Context(), worker, cluster)
	require.NoError(t, err)
	deployments, err := d.GenerateMachineDeployments(t.Context())
	if err != nil {
		return "", err
	}
	return deployments[0].ClassName, nil
}

func TestANewHashInputRollsOnlyThePoolsThatSetIt(t *testing.T) {
	const beforeRacks = "shoot--test--demo-web-z1-719d2" // from the golden file of the release without the input

	unset, err := className(t, `{"diskType": "ssd"}`)
	require.NoError(t, err)
	assert.Equal(t, beforeRacks, unset)

	set, err := className(t, `{"diskType": "ssd", "rack": "r1"}`)
	require.NoError(t, err)
	assert.NotEqual(t, beforeRacks, set)
}

func TestAMisspeltKeyIsRefused(t *testing.T) {
	_, err := className(t, `{"disktype": "ssd"}`)
	assert.ErrorContains(t, err, `unknown field "disktype"`)
}
