package apiserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/test/internal/logtail"
)

// StartControllerManager runs kube-controller-manager's garbage collector and
// namespace controller until the test ends. It opens no port.
func (s *Server) StartControllerManager(t *testing.T) {
	t.Helper()
	binaries, err := findBinaries(t.Context())
	require.NoError(t, err)
	program := filepath.Join(binaries, "kube-controller-manager")
	require.FileExists(t, program, "run make kcm, which fetches it or says how to")
	tethered, err := s.tether.wrap(program)
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "kube-controller-manager.log"))
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	logtail.OnFailure(t, "kube-controller-manager", log.Name(), func(string) bool { return true })

	cmd := exec.CommandContext(t.Context(), tethered, "--kubeconfig="+s.admin.Kubeconfig,
		"--controllers=garbage-collector-controller,namespace-controller",
		"--bind-address="+loopback, "--secure-port=0", "--leader-elect=false")
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), "KUBE_FEATURE_WatchListClient=false")
	// The tether ends the process group that the program leads.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	// The test's context has killed it by then.
	t.Cleanup(func() { _ = cmd.Wait() })
}
