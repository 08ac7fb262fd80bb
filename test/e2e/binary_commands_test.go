package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/internal/workers"
	"github.com/workerkit/workerkit/state"
	"github.com/workerkit/workerkit/test/internal/apiserver"
)

// program runs commands as processes.
type program struct {
	t                  *testing.T
	binary, kubeconfig string
	stdin              []byte
}

func pluginFor(t *testing.T, seed scenario.Seed) program {
	return program{t: t, binary: buildExample(t, "kubectl-worker"), kubeconfig: realWorld.Seed(seed).Admin().Kubeconfig}
}

func (p program) command(args ...string) (*exec.Cmd, *bytes.Buffer) {
	cmd, output := exec.CommandContext(p.t.Context(), p.binary, args...), &bytes.Buffer{}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+p.kubeconfig), bytes.NewReader(p.stdin), output, output
	return cmd, output
}

// run requires the exit code, and returns both outputs.
func (p program) run(code int, args ...string) string {
	p.t.Helper()
	cmd, output := p.command(args...)
	err := cmd.Run()
	require.Equal(p.t, code, cmd.ProcessState.ExitCode(), "%v: %v\n%s", args, err, output)
	p.t.Logf("%s\n%.3000s", strings.Join(args, " "), output)
	return output.String()
}

func manifestOf(t *testing.T, worker *extensionsv1alpha1.Worker) []byte {
	t.Helper()
	worker.SetGroupVersionKind(extensionsv1alpha1.SchemeGroupVersion.WithKind(extensionsv1alpha1.WorkerResource))
	text, err := yaml.Marshal(worker)
	require.NoError(t, err)
	return text
}

// planByCommand has the extension's own rights.
func planByCommand(t *testing.T, e *deployedExtension, site *scenario.Site) {
	extension, stored := program{t: t, binary: e.binary, kubeconfig: e.kubeconfig}, site.Worker()
	assert.Regexp(t, `cpu-z1 +cpu +unchanged`, extension.run(0, "plan", "-namespace", stored.Namespace, "-name", stored.Name))
	changed := stored.DeepCopy()
	changed.Spec.Pools[0].MachineImage.Version = "2.0.0"
	extension.stdin = manifestOf(t, changed)
	assert.Regexp(t, `cpu-z1 +cpu +roll`, extension.run(3, "plan", "-f", "-"))
	extension.run(0, "plan", "--file", "-")
	assert.Equal(t, stored.Generation, site.Worker().Generation)
	assert.Len(t, site.Objects().Classes, 2, "a plan deploys no class")
}

// moveByCommand kills the source's leader, and interrupts the command, in the middle of the release.
func moveByCommand(t *testing.T, source *deployedExtension, from, to *scenario.Site) {
	ids, before, plugin := from.Machines(), from.Cloud.Ledger(), pluginFor(t, scenario.SeedA)
	move := []string{"move", "-n", from.Namespace, "--to-kubeconfig", realWorld.Seed(scenario.SeedB).Admin().Kubeconfig}
	to.Supply()
	assert.Contains(t, plugin.run(0, append(move, "--dry-run")...), "with 2 machines")
	assert.Contains(t, plugin.run(1, move...), "not confirmed")

	held := from.Objects().Machines[0]
	editFinalizers := func(edit func(client.Object, string) bool) {
		require.NoError(t, kube.OnConflict(func() error {
			require.NoError(t, from.Client.Get(t.Context(), client.ObjectKeyFromObject(held), held))
			edit(held, "example.com/hold")
			return from.Client.Update(t.Context(), held)
		}))
	}
	editFinalizers(controllerutil.AddFinalizer)
	plugin.stdin = []byte("y\n")
	cmd, output := plugin.command(move...)
	require.NoError(t, cmd.Start())
	from.Eventually(func() error {
		if len(from.Machines()) != 1 {
			return errors.New("the other Machine is not released")
		}
		return nil
	})
	source.killLeader(t)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.EqualError(t, cmd.Wait(), "exit status 130", output)
	t.Log(output)
	assert.Contains(t, plugin.run(0, "status", "-n", from.Namespace), "Releasing")
	editFinalizers(controllerutil.RemoveFinalizer)

	_, resume, printed := strings.Cut(output.String(), "resume with:\n  kubectl worker ")
	require.True(t, printed, output)
	assert.Contains(t, plugin.run(0, strings.Fields(resume)...), "2 machines on the same VMs")
	to.Settle()
	from.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())
	assert.Empty(t, from.Objects().Summary())
}

func recoverByCommand(t *testing.T) {
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a"))
	from, to, plugin := shoot.In(scenario.SeedA), shoot.In(scenario.SeedB), pluginFor(t, scenario.SeedB)
	from.Deploy()
	backup := filepath.Join(t.TempDir(), "backup.yaml")
	from.Eventually(func() error {
		worker := from.Worker()
		if saved, err := state.Decode(workers.State(worker)); err != nil || len(saved.Machines()) != 2 {
			return errors.Join(err, errors.New("the state lacks a machine"))
		}
		return os.WriteFile(backup, manifestOf(t, worker), 0o600)
	})
	from.StopMCM()
	ids, before := from.Machines(), shoot.Cloud.Ledger()

	assert.Contains(t, plugin.run(0, "inspect", backup), "machines: 2")
	assert.Contains(t, program{t: t, binary: buildExample(t, "inspect")}.run(0, backup, backup), "the same deployments")
	plugin.run(0, "recover", "-f", backup, "--dry-run")
	assert.Contains(t, plugin.run(0, "recover", "-f", backup, "--source-fenced", "--complete-backup", "--yes"), "2 machines kept")
	to.Settle()
	shoot.RequireUntouched(before)
	assert.Equal(t, ids, to.Machines())
}

// viewer returns the kubeconfig of a user who has only the plugin's rbac.yaml.
func viewer(t *testing.T, server *apiserver.Server, admin client.Client) string {
	t.Helper()
	createAll(t, admin, readFile(t, "../../examples/kubectl-worker/rbac.yaml"))
	require.NoError(t, admin.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "viewer"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "worker-viewer"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "viewer"}},
	}))
	user, err := server.AddUser("viewer")
	require.NoError(t, err)
	return user.Kubeconfig
}

func TestCheckReadsASeedOfGardenersActuator(t *testing.T) {
	t.Parallel()
	seed := realWorld.Seed(scenario.SeedB)
	plugin := program{t: t, binary: buildExample(t, "kubectl-worker"), kubeconfig: viewer(t, seed.Server, seed.Client)}
	shoot := scenario.NewShoot(t, realWorld, scenario.Pool("cpu", 2, 2, "a")).UnderGardenlet()
	shoot.Type = "checked"
	site := shoot.In(scenario.SeedB)
	site.StartMCM()
	serve(t, scenario.SeedB, site, gardenerBuild)
	reconcile(t, site, gardenletComponent(site))
	assert.Contains(t, plugin.run(0, "check", "-n", site.Namespace), ": safe to migrate (2 machines")
	assert.Contains(t, plugin.run(0, "status", "-A"), site.Namespace)

	shoot.Cloud.Inject(actuatortest.Fault{StallDrain: true})
	leaving := site.Objects().Machines[0]
	require.NoError(t, site.Client.Delete(t.Context(), leaving))
	assert.Contains(t, plugin.run(3, "check", "-n", site.Namespace), "Affected: "+leaving.Name)
	assert.Contains(t, plugin.run(1, "pause", "-n", site.Namespace), "forbidden")
}
