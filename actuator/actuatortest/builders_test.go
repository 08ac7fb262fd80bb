package actuatortest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

func TestTheCredentialsAreInTheWorkersNamespace(t *testing.T) {
	worker, c := sample(), actuatortest.NewSeed().Client()
	assert.Equal(t, worker.Namespace, worker.Spec.SecretRef.Namespace)

	worker.Namespace = "shoot--test--other"
	require.NoError(t, actuatortest.Install(t.Context(), c, worker, nil))
	assert.Equal(t, corev1.SecretReference{Namespace: "shoot--test--other", Name: "cloudprovider"}, worker.Spec.SecretRef)
	assert.NoError(t, c.Get(t.Context(), client.ObjectKey{Namespace: "shoot--test--other", Name: "cloudprovider"}, &corev1.Secret{}))
}

func TestTheClusterHasWhatProvidersRead(t *testing.T) {
	worker := acmeSample()
	cluster := actuatortest.NewCluster(worker)
	assert.Len(t, cluster.Shoot.UID, 36)
	assert.Equal(t, cluster.Shoot.UID, cluster.Shoot.Status.UID)
	assert.Equal(t, cluster, actuatortest.NewCluster(worker), "names may be made from the UID")
	assert.Equal(t, []string{*cluster.Shoot.Spec.Networking.Pods}, cluster.Shoot.Status.Networking.Pods)
	assert.Equal(t, "cpu", cluster.Shoot.Spec.Provider.Workers[0].Name)
	assert.Len(t, cluster.CloudProfile.Spec.Regions[0].Zones, 2)
	assert.Equal(t, "ssd", cluster.CloudProfile.Spec.VolumeTypes[0].Name)
	assert.Equal(t, []string{"amd64"}, cluster.CloudProfile.Spec.MachineImages[0].Versions[0].Architectures)

	worker.Namespace = "shoot--test--other"
	assert.NotEqual(t, cluster.Shoot.UID, actuatortest.NewCluster(worker).Shoot.UID)
}
