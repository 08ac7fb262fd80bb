package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/actuator/cli"
)

func TestReleasedFlagsKeepTheirDefaultsAndBothSpellings(t *testing.T) {
	for _, flag := range []struct{ name, fallback, value, want string }{
		{"kubeconfig", "", "seed.yaml", "seed.yaml"},
		{"leader-election", "true", "false", "false"},
		{"leader-election-id", "provider-sim-leader-election", "lease", "lease"},
		{"leader-election-namespace", "", "home", "home"},
		{"health-bind-address", "127.0.0.1:8081", "[::1]:9000", "[::1]:9000"},
		{"metrics-bind-address", "127.0.0.1:8080", "0", "0"},
		{"worker-max-concurrent-reconciles", "5", "12", "12"},
		{"ignore-operation-annotation", "false", "true", "true"},
		{"extension-classes", "", "seed, garden", "seed,garden"},
		{"log-level", "INFO", "debug", "DEBUG"},
	} {
		for _, dashes := range []string{"-", "--"} {
			root := cli.NewRoot(example)
			root.RunE = func(*cobra.Command, []string) error { return nil }
			got := execute(t.Context(), root, "", dashes+flag.name+"="+flag.value)
			require.Equal(t, 0, got.code, got.err)
			assert.Equal(t, flag.fallback, root.Flag(flag.name).DefValue)
			assert.Equal(t, flag.want, root.Flag(flag.name).Value.String())
		}
	}
}

func TestAWrongCommandLineNamesItsRemedy(t *testing.T) {
	// Should a refusal fail, the command stops here and reaches no cluster.
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"--help", 0, "--extension-classes"},
		{"-help", 0, "Available Commands"},
		{"plan -h", 0, "--file path"},
		{"--extension-classes=shoots", 2, `"shoots" is no extension class; choose from shoot,seed,garden`},
		{"--extension-classes=", 2, `"" is no extension class`},
		{"--worker-max-concurrent-reconciles=0", 2, "give at least 1"},
		{"--metrics-bind-address=8080", 2, "write it as 127.0.0.1:8080"},
		{"--health-bind-address=127.0.0.1:99999", 2, "write it as 127.0.0.1:8080"},
		{"--log-level=loud", 2, "log-level"},
		{"--leader-election false", 2, `unexpected argument "false"`},
		{"--log-level=info plan", 2, "unknown flag: --log-level"},
		{"--sidecar-image=driver", 2, "needs both --sidecar-image and --webhook-namespace"},
		{"stats", 2, "give a command that --help lists"},
		{"plan -name worker", 2, "give --namespace and --name, or --file"},
		{"plan --file=- --name=worker", 2, "leave --namespace and --name out"},
		{"plan -A -f -", 2, "give only one of"},
		{"status -A worker", 2, "leave the name"},
		{"status -o wide", 2, "choose json or yaml"},
		{"move", 2, "name the destination"},
		{"move --to-context b --timeout 0s", 2, "such as 10m"},
		{"recover", 2, "give the backup with -f"},
		{"recover -f backup.yaml", 2, "--source-fenced"},
		{"recover -f - --source-fenced", 2, "add --yes"},
		{"pause --pools=", 2, "--pools is empty"},
		{"--leader-election=false", 1, "give the seed's with --kubeconfig"},
		{"plan -file -", 1, "give the seed's with --kubeconfig"},
	} {
		t.Run(c.args, func(t *testing.T) {
			got := execute(t.Context(), cli.NewRoot(example), "", append(strings.Fields(c.args), "--kubeconfig", missing)...)
			assert.Equal(t, c.code, got.code)
			assert.Contains(t, got.out+got.err, c.want)
		})
	}
}

func TestASingleCommandWorksUnderAnotherRoot(t *testing.T) {
	_, sh := running(t)
	run := func(args ...string) (string, error) {
		var out strings.Builder
		root := &cobra.Command{Use: "acme"}
		root.AddCommand(cli.Status())
		root.SetArgs(args)
		root.SetOut(&out)
		root.SetErr(&out)
		err := root.ExecuteContext(sh.ctx)
		return out.String(), err
	}
	out, err := run("status")
	require.NoError(t, err)
	assert.Contains(t, out, "Running")
	_, err = run("status", "--unknown")
	assert.Equal(t, 2, cli.ExitCode(err))
}

func TestNamesAndContextsAreCompleted(t *testing.T) {
	_, sh := running(t)
	for want, args := range map[string][]string{"worker": {"status"}, namespace: {"check", "-n"}, "a": {"move", "--to-context"}} {
		got := execute(sh.ctx, cli.NewRoot(example), "", append(append([]string{cobra.ShellCompRequestCmd}, args...), "")...)
		assert.Equal(t, want+"\n:4\n", got.out)
	}
}
