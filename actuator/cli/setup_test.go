package cli_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/cli"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

const namespace = "shoot--test--demo"

var example = cli.Provider{Type: provider.Type, NewFactory: provider.NewFactory}

type outcome struct {
	code     int
	out, err string
}

func execute(ctx context.Context, root *cobra.Command, stdin string, args ...string) outcome {
	var out, errOut strings.Builder
	root.SetContext(ctx)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errOut)
	code := cli.Execute(root, args)
	return outcome{code, out.String(), errOut.String()}
}

// shell runs commands against seeds in memory. Their contexts are "a", "b" and so on.
type shell struct {
	t        *testing.T
	ctx      context.Context
	provider cli.Provider
	stdin    string
}

func newShell(t *testing.T, seeds ...client.Client) *shell {
	config, byHost := clientcmdapi.NewConfig(), map[string]client.Client{}
	for i, seed := range seeds {
		name := string(rune('a' + i))
		byHost["memory:"+name] = seed
		config.Clusters[name], config.Contexts[name] = &clientcmdapi.Cluster{Server: "memory:" + name}, &clientcmdapi.Context{Cluster: name, Namespace: namespace}
	}
	config.CurrentContext = "a"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	t.Setenv("KUBECONFIG", path)
	return &shell{t: t, ctx: cli.WithClients(t.Context(), byHost), provider: example}
}

// run requires the exit code.
func (s *shell) run(code int, line string) outcome {
	s.t.Helper()
	got := execute(s.ctx, cli.NewRoot(s.provider), s.stdin, strings.Fields(line)...)
	require.Equal(s.t, code, got.code, "%s\n%s%s", line, got.out, got.err)
	return got
}

// items runs a command with -o json.
func items[T any](s *shell, code int, line string) []T {
	s.t.Helper()
	var report struct{ Items []T }
	require.NoError(s.t, json.Unmarshal([]byte(s.run(code, line+" -o json").out), &report))
	return report.Items
}

// serve runs the operation that is due as the controller does, and returns how it ended.
func serve(r *rig.Rig) gardencorev1beta1.LastOperationState {
	r.StoreCluster()
	_, _ = controller.NewReconciler(r.Client, provider.Type, actuator.New(r.Client, r.Factory, r.Options...)).Reconcile(r.T.Context(), reconcile.Request{NamespacedName: r.Key})
	r.Calls()
	return r.Worker().Status.LastOperation.State
}

// running has two machines in one zone.
func running(t *testing.T) (*rig.Rig, *shell) {
	r := rig.New(t, rig.Pool("cpu", 2, 2, "a"))
	require.Equal(t, gardencorev1beta1.LastOperationStateSucceeded, serve(r))
	return r, newShell(t, r.SDK())
}

func manifestOf(t *testing.T, worker *extensionsv1alpha1.Worker) string {
	worker.SetGroupVersionKind(extensionsv1alpha1.SchemeGroupVersion.WithKind(extensionsv1alpha1.WorkerResource))
	text, err := yaml.Marshal(worker)
	require.NoError(t, err)
	return string(text)
}
