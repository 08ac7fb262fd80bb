package e2e

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/mcm"
	"github.com/workerkit/workerkit/internal/scenario"
)

const (
	extensionDir = "../../examples/extension"
	maxModules   = 75
	// binaryClass keeps the binary's Workers from the provider in this process.
	binaryClass = extensionsv1alpha1.ExtensionClassSeed
)

func TestExtensionBinary(t *testing.T) {
	t.Parallel()
	binary := buildExtension(t)
	source := deployExtension(t, binary, scenario.SeedA)
	// This flag makes it watch Clusters, which needs rights of its own.
	destination := deployExtension(t, binary, scenario.SeedB, "--ignore-operation-annotation")

	// Each deletion waits for MCM's retry periods, so two Shoots share the steps.
	// The subtests are started by hand, as they would wait behind the whole
	// package for a slot of -parallel.
	var shoots sync.WaitGroup
	shoots.Go(func() {
		t.Run("create, plan, roll, move and delete", func(t *testing.T) { rollAndMove(t, source) })
	})
	shoots.Go(func() { t.Run("hibernate and wake", hibernateAndWake) })
	shoots.Wait()

	for _, running := range []*deployedExtension{source, destination} {
		metrics, err := fetch(t, running.metrics, "/metrics")
		require.NoError(t, err)
		assert.Regexp(t, `controller_runtime_reconcile_total\{controller="worker",result="success"\} [1-9]`, metrics)
		require.Contains(t, metrics, `rest_client_requests_total{code="200"`)
		assert.NotContains(t, metrics, `rest_client_requests_total{code="403"`, "a call was forbidden")

		require.NotEmpty(t, running.leaseHolder(t))
		require.NoError(t, running.terminate(), "SIGTERM ends it with 0")
		assert.Empty(t, running.leaseHolder(t), "it gives the Lease up")
		running.requireCleanLog(t)
	}
}

func rollAndMove(t *testing.T, source *deployedExtension) {
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a", "b"))
	from, to := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB)
	shoot.Class = new(binaryClass)
	from.Deploy()
	old := shoot.Cloud.VMs()
	require.Len(t, old, 2)

	stored := from.Worker()
	assert.Regexp(t, `cpu-z1 +cpu +unchanged`, source.plan(t, nil, "--namespace", stored.Namespace, "--name", stored.Name))
	changed := stored.DeepCopy()
	changed.SetGroupVersionKind(extensionsv1alpha1.SchemeGroupVersion.WithKind(extensionsv1alpha1.WorkerResource))
	changed.Spec.Pools[0].MachineImage.Version = "2.0.0"
	manifest, err := yaml.Marshal(changed)
	require.NoError(t, err)
	assert.Regexp(t, `cpu-z1 +cpu +roll`, source.plan(t, manifest, "--file", "-"))
	assert.Equal(t, stored.Generation, from.Worker().Generation)
	assert.Len(t, from.Objects().Classes, 2, "a plan deploys no class")

	shoot.SetImage("2.0.0")
	from.Deploy()
	assert.Subset(t, shoot.Cloud.Ledger().Deleted, old)

	ids, before := from.Machines(), shoot.Cloud.Ledger()
	_, err = component.Move(t.Context(), from.Key().Name, from.Location, to.Location)
	require.NoError(t, err)
	to.Settle()
	shoot.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())
	assert.Empty(t, from.Objects().Summary())
	require.Equal(t, new(binaryClass), to.Worker().Spec.Class, "the binary serves the destination too")

	to.Destroy()
	assert.Empty(t, shoot.Cloud.VMs())
	assert.Empty(t, to.Objects().Summary())
}

func hibernateAndWake(t *testing.T) {
	site := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 1, 1, "a")).In(scenario.SeedA)
	site.Class = new(binaryClass)
	site.Deploy()
	require.Equal(t, new(binaryClass), site.Worker().Spec.Class)

	site.SetHibernation(true)
	require.NoError(t, site.Request().Wait(t.Context()))
	assert.Empty(t, site.Cloud.VMs())
	assert.Equal(t, mcm.Stopped, site.MCM())

	site.SetHibernation(false)
	site.Deploy()
	assert.Len(t, site.Cloud.VMs(), 1)
}

// buildExtension builds in the root module, whose versions are those that users get.
func buildExtension(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "extension")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, ".")
	build.Dir = extensionDir
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(info.Deps), maxModules, "modules in the binary")
	return binary
}
