package controller_test

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/testing/scenario"
)

type failingImages struct {
	delegate.WorkerDelegate
	fails *atomic.Bool
}

func (f failingImages) UpdateMachineImagesStatus(ctx context.Context) error {
	if f.fails.Load() {
		return rig.ErrInjected
	}
	return f.WorkerDelegate.UpdateMachineImagesStatus(ctx)
}

// failAfter serves the Worker until it is ready, makes the change, and asks for a Reconcile that keeps failing.
func failAfter(r *rig.Rig, change func()) {
	mgr, err := r.Seed.NewManager()
	require.NoError(r.T, err)
	var fails atomic.Bool
	factory := delegate.FactoryFunc(func(ctx context.Context, worker *extensionsv1alpha1.Worker, cluster *delegate.Cluster) (delegate.WorkerDelegate, error) {
		d, err := r.Factory.WorkerDelegate(ctx, worker, cluster)
		return failingImages{d, &fails}, err
	})
	require.NoError(r.T, controller.Add(mgr, provider.Type, actuator.NewForManager(mgr, factory)))
	scenario.Start(r.T, mgr)
	pass(time.Minute)
	require.Len(r.T, r.Machines(), 6)
	fails.Store(true)
	change()
	r.Request("reconcile")
	pass(time.Minute)
	require.NotNil(r.T, r.Worker().Status.LastError)
}

func TestAFailedReconcileIsFollowedByASave(t *testing.T) {
	rig.Test(t, "of a class that it wrote", func(t *testing.T) {
		r := rig.New(t)
		failAfter(r, func() {
			r.EditPool(func(p *extensionsv1alpha1.WorkerPool) {
				p.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"apiVersion":"sim.example/v1","kind":"WorkerConfig","tags":{"newtag":"1"}}`)}
			})
		})
		saved, err := json.Marshal(r.Saved())
		require.NoError(t, err)
		assert.Contains(t, string(saved), "newtag")
	})
	rig.Test(t, "of the machines that gardenlet has left to the extension", func(t *testing.T) {
		r := rig.New(t)
		r.UnderGardenlet("v1.150.0")
		r.StartMCM()
		r.StoreCluster()
		failAfter(r, func() {
			r.UnderGardenlet("")
			r.StoreCluster()
		})
		assert.Len(t, r.Saved().Machines(), 6)
	})
}
