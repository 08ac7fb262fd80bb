package actuator_test

import (
	"context"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/mock/gomock"
	"k8s.io/client-go/tools/events"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/delegate/mock"
	"github.com/workerkit/workerkit/internal/testing/rig"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/restore"
)

func TestOnlyTheFirstReconcileListsVMs(t *testing.T) {
	r, calls := rig.New(t), 0
	r.ListVMsWith(func(ctx context.Context) (map[string]string, error) {
		calls++
		return r.Cloud.ListVMs(ctx)
	})
	require.NoError(t, r.Reconcile())
	require.Equal(t, 1, calls)
	r.NewImage()
	require.NoError(t, r.Reconcile())
	require.NoError(t, r.Delete())
	assert.Equal(t, 1, calls)
}

func TestAWorkerInAnEmptySeedTouchesNoRunningVM(t *testing.T) {
	source := rig.Running(t)
	source.StopMCM()
	r := source.Destination(nil).ListVMs()
	r.Request("reconcile")
	r.StartMCM()
	untouched := r.Untouched()

	_, err := actuator.New(r.SDK(), r.Factory).Plan(t.Context(), logr.Discard(), r.Worker(), r.Cluster)
	assert.ErrorIs(t, err, restore.ErrMissingState)
	err = r.Reconcile()
	assert.ErrorIs(t, err, restore.ErrMissingState)
	assert.ErrorContains(t, err, "gardener.cloud/operation=restore")
	require.NoError(t, r.Delete())
	untouched()
}

func TestAFailingListEndsTheFirstReconcile(t *testing.T) {
	r := rig.New(t)
	example, err := r.Factory.WorkerDelegate(t.Context(), r.Worker(), r.Cluster)
	require.NoError(t, err)
	d := mock.NewMockListingDelegate(gomock.NewController(t))
	d.EXPECT().GenerateMachineDeployments(gomock.Any()).DoAndReturn(example.GenerateMachineDeployments).MinTimes(1)
	d.EXPECT().ListVMs(gomock.Any()).Return(nil, rig.ErrInjected).MinTimes(1)
	r.Factory = delegate.FactoryFunc(func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) (delegate.WorkerDelegate, error) {
		return d, nil
	})
	assert.ErrorIs(t, r.Reconcile(), rig.ErrInjected)
	assert.Empty(t, r.Writes())
}

func TestEventsSayWhatARestoreHasAdopted(t *testing.T) {
	source := rig.Running(t, rig.Pool("cpu", 1, 1, "a"))
	require.NoError(t, source.SaveState())
	saved, old := workers.State(source.Worker()), source.Cloud.VMs()[0]
	source.NewImage()
	require.NoError(t, source.Reconcile())
	source.StopMCM()
	r, recorder := source.Destination(saved).ListVMs(), events.NewFakeRecorder(10)
	r.Options = append(r.Options, actuator.WithRecorder(recorder))
	require.NoError(t, r.Restore())

	close(recorder.Events)
	var all strings.Builder
	for event := range recorder.Events {
		all.WriteString(event + "\n")
	}
	assert.Contains(t, all.String(), "VMsAdopted Adopted 1 VM that the snapshot lacks: "+r.Cloud.VMs()[0].Machine+". 1 of them may be out of date")
	assert.Contains(t, all.String(), "VMsGone The cloud has no VM for 1 saved machine: "+old.Machine)
}
