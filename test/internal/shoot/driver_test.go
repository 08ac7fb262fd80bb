package shoot

import (
	"context"
	"net/http/httptest"
	"testing"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

func TestStalledDrainHoldsADeletionButNotTheOrphanSweep(t *testing.T) {
	cloud := actuatortest.NewCloud()
	server := httptest.NewServer(newEndpoint(cloud))
	t.Cleanup(server.Close)
	d := NewDriver(server.URL)
	vm, err := cloud.CreateVM("machine", "class")
	require.NoError(t, err)
	cloud.Inject(actuatortest.Fault{StallDrain: true})

	orphan := &machinev1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: vm.Machine},
		Spec:       machinev1alpha1.MachineSpec{ProviderID: vm.ID},
	}
	terminating := orphan.DeepCopy()
	terminating.DeletionTimestamp = new(metav1.Now())

	ctx, cancel := context.WithTimeout(t.Context(), 2*drainPollInterval)
	defer cancel()
	_, err = d.DeleteMachine(ctx, &driver.DeleteMachineRequest{Machine: terminating})
	require.ErrorContains(t, err, context.DeadlineExceeded.Error())
	require.Len(t, cloud.VMs(), 1)

	_, err = d.DeleteMachine(t.Context(), &driver.DeleteMachineRequest{Machine: orphan})
	require.NoError(t, err)
	assert.Empty(t, cloud.VMs())
}
