package scenario

import (
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/workerkit/workerkit/internal/mcm"
)

// In these scenarios an old or empty snapshot could replace a newer one.

func sourceIsNotRestoredAfterHandOver(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.handOver()
	m.from.ask(v1beta1constants.GardenerOperationRestore)
	require.Contains(t, m.from.awaitFailure(gardencorev1beta1.LastOperationTypeRestore), "the other way")
	require.Equal(t, mcm.Stopped, m.from.MCM())
	require.Empty(t, m.from.Objects().Summary())

	m.move(m.to, m.from)
	m.to.startExtension()
	m.grow(m.from, fewVMs+3)
	m.move(m.from, m.to)
}

// outgrowSnapshot leaves the destination with a snapshot that lacks three of the
// VMs that run in the source. Its extension is down, or it would restore that.
func (m *moveTest) outgrowSnapshot() {
	m.t.Helper()
	m.handOver()
	m.from.giveUpMove()
	m.from.restoreByHand()
	m.grow(m.from, fewVMs+3)
}

func olderSnapshotDoesNotReplaceRunningWorker(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.outgrowSnapshot()
	m.move(m.to, m.from)
}

func olderSnapshotDoesNotReplaceNewer(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.outgrowSnapshot()
	m.from.migrateByHand()
	m.move(m.to, m.from)
}

func newerSnapshotReplacesOlder(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.outgrowSnapshot()
	older := m.to.Worker().Status.State
	m.cutMoveAfterRequest(v1beta1constants.GardenerOperationMigrate, gardencorev1beta1.LastOperationTypeMigrate)
	require.Equal(t, older, m.to.Worker().Status.State, "a snapshot is replaced only after its Worker's Migrate")
	m.to.startExtension()
	m.move(m.from, m.to)
}

func (e *moveEnd) migrateByHand() {
	e.t.Helper()
	e.ask(v1beta1constants.GardenerOperationMigrate)
	require.NoError(e.t, e.Component().WaitMigrate(e.t.Context()))
}

// loseSeed stops all that runs in an end, and returns a backup of its Worker.
func (m *moveTest) loseSeed(e *moveEnd) *extensionsv1alpha1.Worker {
	m.t.Helper()
	m.awaitSaved(e)
	e.stopExtension()
	e.StopMCM()
	return e.Worker()
}

// requireOnlyRestoreWorks requires that neither a save nor a Reconcile costs an
// end its snapshot, and that the Restore which the error asks for succeeds.
func (m *moveTest) requireOnlyRestoreWorks(e *moveEnd) {
	m.t.Helper()
	e.saveState()
	require.NoError(m.t, m.checkSaved(e))

	e.startExtension()
	e.ask(v1beta1constants.GardenerOperationReconcile)
	require.Contains(m.t, e.awaitFailure(gardencorev1beta1.LastOperationTypeCreate, gardencorev1beta1.LastOperationTypeReconcile), "restore it")
	require.Empty(m.t, e.Objects().Summary())
	e.saveState()
	require.NoError(m.t, m.checkSaved(e))

	e.restoreByHand()
	m.requireRunsIn(e)
}

func backupKeepsItsSnapshot(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.to.createCopy(m.loseSeed(m.from))
	m.requireOnlyRestoreWorks(m.to)
}

func lostRequestKeepsTheSnapshot(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	backup := m.loseSeed(m.from)
	worker := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Name: backup.Name}, Spec: backup.Spec}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, v1beta1constants.GardenerOperation, v1beta1constants.GardenerOperationWaitForState)
	worker.Status.State = backup.Status.State
	m.to.createCopy(worker)
	m.to.edit(func(live *extensionsv1alpha1.Worker) { delete(live.Annotations, v1beta1constants.GardenerOperation) })
	m.requireOnlyRestoreWorks(m.to)
}

// copyIsNotReconciled copies a Worker whose annotations say that its state was replayed.
func copyIsNotReconciled(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	m.to.startExtension()
	m.move(m.from, m.to)
	m.from.stopExtension()
	third := m.thirdEnd(SeedA)
	third.createCopy(m.loseSeed(m.to))
	m.requireOnlyRestoreWorks(third)
}

// thirdEnd is another namespace in a seed. One extension serves both.
func (m *moveTest) thirdEnd(seed Seed) *moveEnd {
	return &moveEnd{Site: m.InNamespace(seed, m.from.Namespace+"-third"), world: m.from.world, seed: seed}
}

func stateIsSavedWhileRestoreFails(t *testing.T, world ExtensionWorld) {
	m := newMoveTest(t, world)
	repair := m.failAfterReplay()
	m.grow(m.to, fewVMs+4)
	m.awaitSaved(m.to)

	repair(m.to)
	m.move(m.to, m.from)
}
