package cli_test

import (
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestPauseAndResumeEditTheAnnotation(t *testing.T) {
	r := rig.New(t, rig.Pool("cpu", 1, 1, "a"), rig.Pool("gpu", 1, 1, "a"), rig.Pool("arm", 1, 1, "a"))
	serve(r)
	sh := newShell(t, r.Client)
	for _, step := range [][2]string{
		{"pause --pools cpu", "cpu"}, {"pause --pools gpu", "cpu,gpu"}, {"resume --pools cpu", "gpu"}, {"pause", "*"}, {"resume --pools gpu", "arm,cpu"},
	} {
		assert.Empty(t, sh.run(0, step[0]).err)
		assert.Equal(t, step[1], r.Worker().Annotations[actuator.PauseRollsAnnotation], step[0])
	}
	assert.Contains(t, sh.run(1, "pause --pools cpus").err, "no pool cpus; choose from arm, cpu, gpu")
	assert.Equal(t, namespace+"/worker: no pool is paused\n", sh.run(0, "resume").out)
	assert.NotContains(t, r.Worker().Annotations, actuator.PauseRollsAnnotation)
}

func TestResumeOverridesTheShootsPause(t *testing.T) {
	r, sh := running(t)
	r.Cluster.Shoot.Annotations = map[string]string{actuator.PauseRollsAnnotation: "cpu"}
	r.NewImage()
	serve(r)
	assert.Empty(t, r.Cloud.Ledger().Deleted)

	assert.Contains(t, sh.run(0, "resume").err, "overrides the Shoot's")
	serve(r)
	assert.Len(t, r.Cloud.Ledger().Deleted, 2)
}

func TestPauseWarnsOfAnActuatorThatIgnoresIt(t *testing.T) {
	r, sh := running(t)
	r.EditWorker(func(w *extensionsv1alpha1.Worker) { w.Annotations = nil })
	assert.Contains(t, sh.run(0, "pause").err, "Gardener's own actuator ignores the annotation")
}
