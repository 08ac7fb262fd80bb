package actuator_test

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"testing/synctest"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/intercept"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

// The SDK must not depend on what the seed in memory adds to the fake client.
func TestAWholeLifeOnABareFakeClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cloud, scheme := t.Context(), actuatortest.NewCloud(), runtime.NewScheme()
		require.NoError(t, actuator.AddToScheme(scheme))
		worker := actuatortest.NewWorker(provider.Type, rig.Pool("cpu", 2, 2, "a"))
		cluster := actuatortest.NewCluster(worker)
		bare := fake.NewClientBuilder().WithScheme(scheme).
			WithStatusSubresource(worker, &machinev1alpha1.MachineDeployment{}, &machinev1alpha1.MachineSet{}, &machinev1alpha1.Machine{}).
			WithObjects(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: worker.Namespace, Name: mcm.Name}}).Build()
		require.NoError(t, actuatortest.Install(ctx, bare, worker, cluster))

		var mu sync.Mutex
		simulator := actuatortest.NewMCM(bare, worker.Namespace, cloud)
		c := intercept.Client(bare, func(ctx context.Context, _ intercept.Call, do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			return cmp.Or(do(), simulator.Settle(ctx))
		})
		a := actuator.New(c, provider.NewFactory(c))
		for _, operation := range []rig.Operation{(*actuator.Actuator).Reconcile, (*actuator.Actuator).Migrate, (*actuator.Actuator).Restore} {
			require.NoError(t, operation(a, ctx, logr.Discard(), worker, cluster))
		}
		assert.Len(t, cloud.Ledger().Created, 2)
		assert.Empty(t, cloud.Ledger().Deleted)
		require.NoError(t, a.Delete(ctx, logr.Discard(), worker, cluster))
		assert.Empty(t, cloud.VMs())
	})
}
