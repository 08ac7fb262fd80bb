package cli_test

import (
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/machines"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func rollWith(fault actuatortest.Fault) func(*rig.Rig) {
	return func(r *rig.Rig) {
		r.Cloud.Inject(fault)
		r.NewImage()
		serve(r)
	}
}

func deleteDeployment(r *rig.Rig) {
	r.StopMCM()
	require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Objects().Deployments[0]))
}

func TestStatusSaysWhatAWorkerWaitsForAndTheRemedy(t *testing.T) {
	for name, c := range map[string]struct {
		cause                     func(*rig.Rig)
		phase, waitingFor, remedy string
	}{
		"nothing":                          {func(*rig.Rig) {}, "Running", "^$", "^$"},
		"hibernation":                      {func(r *rig.Rig) { r.Hibernate(true, false); serve(r) }, "Running", "^$", "^$"},
		"a roll":                           {rollWith(actuatortest.Fault{StallBoot: true}), "Running", `cpu-z1 \(. old machines? left\)`, "^$"},
		"the cloud":                        {rollWith(actuatortest.Fault{CreateError: errors.New("no capacity")}), "Running", "no capacity", "remove that cause"},
		"no extension":                     {func(r *rig.Rig) { r.Request("reconcile") }, "Running", "the extension to begin", "type sim is running"},
		"no request":                       {(*rig.Rig).NewImage, "Running", "a request", "annotate worker worker gardener.cloud/operation=reconcile"},
		"a hibernation that has not begun": {func(r *rig.Rig) { r.Hibernate(true, false); r.StoreCluster() }, "Running", "a request to hibernate", "annotate"},
		"a lost deployment":                {func(r *rig.Rig) { deleteDeployment(r); r.StartMCM() }, "Running", "create MachineDeployment .*cpu-z1 again", "annotate"},
		"a stopped MCM":                    {(*rig.Rig).StopMCM, "Running", "machine-controller-manager to be started", "scale Deployment"},
		"a move":                           {func(r *rig.Rig) { r.Request("migrate"); serve(r) }, "Released", "its move", "restore it"},
		"a wrong setting": {func(r *rig.Rig) {
			r.EditPool(func(p *extensionsv1alpha1.WorkerPool) { p.MachineImage.Name = "?" })
			serve(r)
		}, "Running", "a retry", "last error"},
		"a pause": {func(r *rig.Rig) {
			r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations[actuator.PauseRollsAnnotation] = "*" })
			rollWith(actuatortest.Fault{})(r)
		}, "Running", "paused, with 2 old machines", "resume -n " + namespace},
		"a failed Shoot": {func(r *rig.Rig) {
			r.Request("reconcile")
			r.Cluster.Shoot.Status.LastOperation = &gardencorev1beta1.LastOperation{State: gardencorev1beta1.LastOperationStateFailed}
			r.StoreCluster()
		}, "Running", "Shoot, which has failed", "operation=retry"},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r, sh := running(t)
			c.cause(r)
			got := items[struct{ Phase, WaitingFor, Remedy string }](sh, 0, "status")[0]
			assert.Equal(t, c.phase, got.Phase)
			assert.Regexp(t, c.waitingFor, got.WaitingFor)
			assert.Regexp(t, c.remedy, got.Remedy)
			assert.Contains(t, sh.run(0, "status -A").out, got.Remedy)
			assert.Empty(t, r.Writes())
		})
	}
}

func TestStatusShowsThePoolsProgress(t *testing.T) {
	rig.Test(t, "in a drain", func(t *testing.T) {
		r, sh := running(t)
		rollWith(actuatortest.Fault{StallDrain: true})(r)
		assert.Regexp(t, `POOL +DESIRED +READY +UPDATED +TERMINATING +NOTE\n +cpu +2 +2 +1 +1 +-`, sh.run(0, "status").out)
		assert.Regexp(t, namespace+` +worker +sim +Running +Reconcile Error +2/2 +1/2`, sh.run(0, "status -A").out)
	})
}

func TestCheckNamesWhatMakesAMigrationUnsafe(t *testing.T) {
	for name, c := range map[string]struct {
		cause   func(*rig.Rig)
		reasons []string
	}{
		"nothing":              {func(*rig.Rig) {}, nil},
		"a new spec":           {(*rig.Rig).NewImage, []string{"NotReconciled"}},
		"a roll":               {rollWith(actuatortest.Fault{StallBoot: true}), []string{"UnfinishedOperation", "UnfinishedRoll"}},
		"a done move":          {func(r *rig.Rig) { r.Request("migrate"); serve(r) }, []string{"WrongPhase"}},
		"a failing VM":         {rollWith(actuatortest.Fault{CreateError: errors.New("quota")}), []string{"UnfinishedOperation", "UnfinishedRoll", "MachinesWithoutVM"}},
		"a deleted deployment": {deleteDeployment, []string{"NotReconciled", "PendingDeletions"}},
		"a scale-down":         {func(r *rig.Rig) { r.StopMCM(); r.Autoscale(1) }, []string{"PendingDeletions"}},
		"a failed machine": {func(r *rig.Rig) {
			r.StopMCM()
			machine := r.Objects().Machines[0]
			machine.Status.CurrentStatus.Phase = machinev1alpha1.MachineFailed
			require.NoError(r.T, r.Client.Status().Update(r.T.Context(), machine))
		}, []string{"FailedMachines"}},
		"a large state": {padMachines, []string{"StateTooLarge"}},
		"a deletion": {func(r *rig.Rig) {
			r.Cloud.Inject(actuatortest.Fault{StallDrain: true})
			require.NoError(r.T, r.Client.Delete(r.T.Context(), r.Objects().Machines[0]))
		}, []string{"TerminatingMachines"}},
		"a missing class": {func(r *rig.Rig) {
			r.StopMCM()
			class := r.Objects().Classes[0]
			require.NoError(r.T, machines.DropFinalizers(r.T.Context(), r.Client, class))
			require.NoError(r.T, r.Client.Delete(r.T.Context(), class))
		}, []string{"MissingClasses"}},
		"a stray Machine": {func(r *rig.Rig) {
			r.StopMCM()
			rig.Edit(r, r.Objects().Machines[0], func(m *machinev1alpha1.Machine) { m.OwnerReferences, m.Labels = nil, nil })
		}, []string{"StrayMachines"}},
	} {
		rig.Test(t, name, func(t *testing.T) {
			r, sh := running(t)
			c.cause(r)
			code := min(len(c.reasons), 1) * 3
			got := items[struct {
				Safe       bool
				StateBytes int
				Findings   []struct{ Reason, Remedy string }
			}](sh, code, "check")[0]
			var reasons []string
			for _, finding := range got.Findings {
				reasons = append(reasons, finding.Reason)
				assert.Contains(t, sh.run(code, "check").out, "Remedy: "+finding.Remedy)
			}
			assert.Equal(t, c.reasons, reasons)
			assert.Equal(t, code == 0, got.Safe)
			assert.Positive(t, got.StateBytes)
			assert.Empty(t, r.Writes())
		})
	}
}

// padMachines gives each an annotation that does not compress.
func padMachines(r *rig.Rig) {
	noise := make([]byte, 1<<20)
	source := rand.NewChaCha8([32]byte{})
	for _, machine := range r.Objects().Machines {
		_, _ = source.Read(noise)
		rig.Edit(r, machine, func(m *machinev1alpha1.Machine) {
			m.Annotations = map[string]string{"noise": base64.StdEncoding.EncodeToString(noise)}
		})
	}
}
