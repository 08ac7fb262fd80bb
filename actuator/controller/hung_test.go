package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/state"
)

// hangingFactory ignores its context in the namespaces "hung-*", until unblocked.
type hangingFactory struct {
	delegate.Factory
	unblock chan struct{}
	calls   atomic.Int32
}

func (f *hangingFactory) WorkerDelegate(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
	if strings.HasPrefix(worker.Namespace, "hung-") {
		f.calls.Add(1)
		<-f.unblock
	}
	return f.Factory.WorkerDelegate(ctx, worker, cluster)
}

func TestDelegatesThatIgnoreTheirContextHoldUpNoOtherWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		r.Request("wait-for-state")
		factory := &hangingFactory{Factory: r.Factory, unblock: make(chan struct{})}
		r.Factory = factory
		var hung *extensionsv1alpha1.Worker
		for n := range 5 {
			hung = actuatortest.NewWorker(provider.Type, rig.Pool("cpu", 1, 1, "a"))
			hung.Namespace = fmt.Sprint("hung-", n)
			hung.Spec.SecretRef.Namespace = hung.Namespace
			require.NoError(t, r.Seed.Host(t.Context(), hung.Namespace, actuatortest.NewCloud()))
			require.NoError(t, actuatortest.Install(t.Context(), r.Client, hung, actuatortest.NewCluster(hung)))
		}
		last := func() *gardencorev1beta1.LastOperation {
			require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(hung), hung))
			return hung.Status.LastOperation
		}
		start(r, nil)
		r.Request("reconcile")
		pass(time.Minute)
		assert.Len(t, r.Cloud.VMs(), 6)
		assert.Equal(t, "waiting for the provider's WorkerDelegate to return", last().Description)

		rig.Edit(r, hung, func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Maximum = 2 })
		pass(time.Hour)
		assert.Equal(t, gardencorev1beta1.LastOperationStateError, last().State)
		assert.Contains(t, hung.Status.LastError.Description, "does not return")
		assert.Equal(t, int32(5), factory.calls.Load(), "no second operation starts beside a hung one")

		close(factory.unblock)
		pass(time.Minute)
		assert.Equal(t, gardencorev1beta1.LastOperationStateSucceeded, last().State)
	})
}

func TestAnErrorPageFitsIntoTheStatusAsPlainText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t)
		start(r, func(context.Context) error {
			return delegate.RetryAfter(errors.New("\x1b[2J\a"+strings.Repeat("<&>", 50_000)), time.Hour)
		})
		status := requireLast(r, "Create/Error").Status
		assert.Regexp(t, `^Create failed:  [<&>]+…$`, status.LastError.Description)
		status.State = nil
		stored, err := json.Marshal(status)
		require.NoError(t, err)
		assert.Less(t, len(stored), 1536<<10-state.MaxSize)
	})
}
