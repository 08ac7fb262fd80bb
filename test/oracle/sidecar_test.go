package oracle

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/component/nodemanagement/machinecontrollermanager"
	"github.com/stretchr/testify/assert"

	"github.com/workerkit/workerkit/actuator/sidecar"
)

func TestTheSidecarEqualsGardeners(t *testing.T) {
	hosted, selfHosted := &gardencorev1beta1.Shoot{}, &gardencorev1beta1.Shoot{}
	hosted.Spec.Provider.Workers = []gardencorev1beta1.Worker{{Name: "cpu"}}
	selfHosted.Spec.Provider.Workers = []gardencorev1beta1.Worker{{Name: "cpu"}, {Name: "main", ControlPlane: &gardencorev1beta1.WorkerControlPlane{}}}
	for _, shoot := range []*gardencorev1beta1.Shoot{hosted, selfHosted} {
		for _, namespace := range []string{"shoot--shop--prod", "kube-system"} {
			assert.Equal(t, machinecontrollermanager.ProviderSidecarContainer(shoot, namespace, "acme", "driver:1"), sidecar.Container(shoot, namespace, "acme", "driver:1"))
		}
	}
	assert.Equal(t, machinecontrollermanager.ProviderSidecarVPAContainerPolicy("acme"), sidecar.VPAPolicy("acme"))
}
