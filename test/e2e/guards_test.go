package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
)

func TestASecondWorkerInTheNamespaceCostsNoVM(t *testing.T) {
	t.Parallel()
	site := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a")).In(scenario.SeedA)
	site.Deploy()
	before, machines := site.Cloud.Ledger(), site.Machines()

	values := site.Values()
	values.Name, values.Pools = "second", nil
	second := component.New(site.Client, values, component.WithErrorTolerance(0))
	require.NoError(t, second.Deploy(t.Context()))
	require.ErrorContains(t, second.Wait(t.Context()), "belong to Worker worker, so delete Worker second")
	site.Deploy()

	require.NoError(t, second.Destroy(t.Context()))
	require.NoError(t, second.WaitCleanup(t.Context()))
	site.Settle()
	assert.Equal(t, machines, site.Machines())
	site.RequireUntouched(before)
}

func TestADeletedClusterReplacesNoNode(t *testing.T) {
	t.Parallel()
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a"))
	namespace := shoot.Cluster.Shoot.Status.TechnicalID
	shoot.Cluster.Shoot.Status.TechnicalID += "-eu"
	site := shoot.InNamespace(scenario.SeedA, namespace)
	site.Deploy()
	before, machines := site.Cloud.Ledger(), site.Machines()
	deleteCluster := func() {
		require.NoError(t, site.Client.Delete(t.Context(), &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	}

	deleteCluster()
	requireRefusal(t, site, "a hibernated Shoot woken")

	optional := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, workers.ClusterAnnotation, workers.ClusterOptional)
	require.NoError(t, site.Client.Patch(t.Context(), site.Worker(), client.RawPatch(types.MergePatchType, optional)))
	requireRefusal(t, site, fmt.Sprintf("status.technicalID %q", namespace+"-eu"))

	site.Deploy() // This creates the Cluster again.
	assert.Equal(t, machines, site.Machines())
	site.RequireUntouched(before)

	deleteCluster()
	site.Destroy()
	assert.Empty(t, site.Cloud.VMs())
}

// requireRefusal asks for a Reconcile, and waits until the Worker's error has the text.
func requireRefusal(t *testing.T, site *scenario.Site, text string) {
	t.Helper()
	require.NoError(t, site.Component().Deploy(t.Context()))
	site.Eventually(func() error {
		if last := site.Worker().Status.LastError; last == nil || !strings.Contains(last.Description, text) {
			return fmt.Errorf("the last error is %v", last)
		}
		return nil
	})
}

func TestARollFinishesAfterItsOldClassIsLost(t *testing.T) {
	t.Parallel()
	site := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a")).In(scenario.SeedA)
	site.Deploy()
	old := site.Objects().Classes[0]

	// MCM would put its finalizer back. The Reconcile starts it again.
	site.StopMCM()
	require.NoError(t, site.Client.Patch(t.Context(), old, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	require.NoError(t, site.Client.Delete(t.Context(), old))
	require.Empty(t, site.Objects().Classes)

	site.SetImage("2.0.0")
	site.Deploy()
	require.Len(t, site.Cloud.VMs(), 2)
	for _, vm := range site.Cloud.VMs() {
		assert.NotEqual(t, old.Name, vm.Class)
	}
	site.Eventually(func() error {
		if slices.Contains(kube.Names(site.Objects().Classes), old.Name) {
			return fmt.Errorf("the rebuilt class %s is still there", old.Name)
		}
		return nil
	})
}
