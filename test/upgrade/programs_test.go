package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/logtail"
)

const (
	release = "6a8beee"
	root    = "../.."
)

// releasedSource returns a folder with the release's code and today's versions of its
// dependencies, which the build cache already has.
func releasedSource(t *testing.T) string {
	t.Helper()
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	output, err := exec.CommandContext(t.Context(), "git", "-C", root, "archive", "--output", archive, release).CombinedOutput()
	require.NoError(t, err, "reading commit %s: %sIn a shallow clone, run git fetch --unshallow.", release, output)
	mustRun(t, source, "tar", "-xf", archive)
	mustRun(t, root, "cp", "go.mod", "go.sum", source)
	require.NoError(t, os.CopyFS(filepath.Join(source, "move"), os.DirFS("testdata/move")))
	return source
}

func build(t *testing.T, source, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg))
	mustRun(t, source, "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, pkg)
	return binary
}

func mustRun(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, output)
}

// startExtension serves the Workers of one class until the test ends. It opens no port.
func startExtension(t *testing.T, binary string, seed scenario.Seed, class extensionsv1alpha1.ExtensionClass) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "extension.log"))
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	logtail.OnFailure(t, "the extension for class "+string(class)+" in seed "+string(rune('A'+seed)), log.Name(), func(string) bool { return true })

	cmd := exec.CommandContext(t.Context(), binary, "--kubeconfig", kubeconfig(seed), "--extension-classes", string(class),
		"--leader-election=false", "--health-bind-address", "0", "--metrics-bind-address", "0")
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), "KUBE_FEATURE_WatchListClient=false")
	require.NoError(t, cmd.Start())
	// The test's context has killed it by then.
	t.Cleanup(func() { _ = cmd.Wait() })
}

func kubeconfig(seed scenario.Seed) string { return realWorld.Seed(seed).Admin().Kubeconfig }
