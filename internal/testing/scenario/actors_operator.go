package scenario

import (
	"fmt"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
)

// This file has what an operator does with kubectl, and sees with it.

// find returns nil if there is no Worker.
func (e *moveEnd) find() *extensionsv1alpha1.Worker {
	e.t.Helper()
	worker, err := workers.Find(e.t.Context(), e.Client, e.Key())
	require.NoError(e.t, err)
	return worker
}

func (e *moveEnd) edit(change func(*extensionsv1alpha1.Worker)) {
	e.t.Helper()
	require.NoError(e.t, workers.Update(e.t.Context(), e.Client, e.Worker(), func(live *extensionsv1alpha1.Worker) error {
		change(live)
		return nil
	}))
}

func (e *moveEnd) annotate(key, value string) {
	e.t.Helper()
	e.edit(func(worker *extensionsv1alpha1.Worker) { metav1.SetMetaDataAnnotation(&worker.ObjectMeta, key, value) })
}

func (e *moveEnd) ask(operation string) {
	e.t.Helper()
	e.edit(func(worker *extensionsv1alpha1.Worker) {
		metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerOperation, operation)
		metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerTimestamp, time.Now().UTC().Format(time.RFC3339Nano))
	})
}

// restoreByHand asks for a Restore, and waits until it has succeeded.
func (e *moveEnd) restoreByHand() {
	e.t.Helper()
	e.ask(v1beta1constants.GardenerOperationRestore)
	e.Eventually(func() error {
		worker := e.Worker()
		if last := worker.Status.LastOperation; workers.Request(worker) != "" || last == nil || last.State != gardencorev1beta1.LastOperationStateSucceeded {
			return fmt.Errorf("the request is %q, and the last operation %v", workers.Request(worker), last)
		}
		return nil
	})
}

// giveUpMove declares the other seed of an open move gone for good.
func (e *moveEnd) giveUpMove() {
	e.t.Helper()
	e.edit(func(worker *extensionsv1alpha1.Worker) {
		delete(worker.Annotations, moveMark)
		controllerutil.RemoveFinalizer(worker, moveMark)
	})
}

func (e *moveEnd) deleteWorker() {
	e.t.Helper()
	e.annotate(v1beta1constants.ConfirmationDeletion, "true")
	require.NoError(e.t, e.Client.Delete(e.t.Context(), e.Worker()))
}

// createCopy creates a Worker as a backup tool does: first the object, then its status.
func (e *moveEnd) createCopy(original *extensionsv1alpha1.Worker) {
	e.t.Helper()
	worker := &extensionsv1alpha1.Worker{Spec: original.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: e.Namespace, Name: original.Name, Labels: original.Labels, Annotations: original.Annotations, Finalizers: original.Finalizers,
	}}
	require.NoError(e.t, e.Client.Create(e.t.Context(), worker))
	worker.Status = original.Status
	require.NoError(e.t, e.Client.Status().Update(e.t.Context(), worker))
}

// scaleUpMCM ignores whatever the Deployment's annotations say.
func (e *moveEnd) scaleUpMCM() {
	e.t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: mcm.Name}}
	require.NoError(e.t, e.Client.Patch(e.t.Context(), deployment, mergePatch(`{"spec":{"replicas":1}}`)))
}

// awaitFailure waits until an operation has failed, and returns the Worker's error.
func (e *moveEnd) awaitFailure(operations ...gardencorev1beta1.LastOperationType) string {
	e.t.Helper()
	var status extensionsv1alpha1.WorkerStatus
	e.Eventually(func() error {
		status = e.Worker().Status
		if last := status.LastOperation; last == nil || !slices.Contains(operations, last.Type) || last.State != gardencorev1beta1.LastOperationStateError || status.LastError == nil {
			return fmt.Errorf("the last operation is %v", last)
		}
		return nil
	})
	e.t.Log(status.LastError.Description)
	return status.LastError.Description
}

// saveState does what the state controller may do at any time.
func (e *moveEnd) saveState() {
	e.t.Helper()
	cluster, err := helper.ReadCluster(e.t.Context(), e.Client, e.Namespace)
	require.NoError(e.t, err)
	require.NoError(e.t, actuator.New(e.Client, provider.NewFactory(e.Client)).SaveState(e.t.Context(), logr.Discard(), e.Worker(), cluster))
}

// checkSaved says which protected VM an end's stored state does not name.
func (m *moveTest) checkSaved(e *moveEnd) error {
	snapshot, err := state.Decode(workers.State(e.Worker()))
	if err != nil {
		return err
	}
	saved := map[string]string{}
	for _, machine := range snapshot.Machines() {
		saved[machine.Name] = machine.Spec.ProviderID
	}
	for _, vm := range m.protected {
		if saved[vm.Machine] != vm.ID {
			return fmt.Errorf("the stored state has %d Machines, and none for %s", len(saved), vm.ID)
		}
	}
	return nil
}

func (m *moveTest) awaitSaved(e *moveEnd) {
	m.t.Helper()
	e.Eventually(func() error { return m.checkSaved(e) })
}
