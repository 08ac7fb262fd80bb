package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

func parsed(t *testing.T, args ...string) serveCommand {
	t.Helper()
	var cmd serveCommand
	require.NoError(t, parse(&cmd, args, io.Discard))
	return cmd
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, serveCommand{
		leaderElection: true, leaseName: "provider-sim-leader-election",
		healthAddress: "127.0.0.1:8081", metricsAddress: "127.0.0.1:8080",
		concurrency: 5, classes: classList{"shoot"}, logLevel: slog.LevelInfo,
	}, parsed(t))
}

func TestFlags(t *testing.T) {
	assert.Equal(t, serveCommand{
		kubeconfig: "seed.yaml", leaseName: "lease", leaseNamespace: "home",
		healthAddress: "[::1]:9000", metricsAddress: "0",
		concurrency: 12, ignoreAnnotation: true, classes: classList{"seed", "garden", "shoot"}, logLevel: slog.LevelDebug,
	}, parsed(t,
		"--kubeconfig=seed.yaml", "--leader-election=false", "--leader-election-id=lease", "--leader-election-namespace=home",
		"--health-bind-address=[::1]:9000", "--metrics-bind-address=0", "--worker-max-concurrent-reconciles=12",
		"--ignore-operation-annotation", "--extension-classes=seed, garden", "--extension-classes=shoot", "--log-level=debug"))
}

func TestCommandLine(t *testing.T) {
	// Should a refusal fail, the command stops here and reaches no cluster.
	missing := filepath.Join(t.TempDir(), "missing")
	for _, tc := range []struct {
		args string
		code int
		want string
	}{
		{"--help", 0, "-extension-classes"},
		{"plan --help", 0, "-file path"},
		{"--extension-classes=shoots", 2, `"shoots" is no extension class; choose from shoot,seed,garden`},
		{"--extension-classes=", 2, `"" is no extension class`},
		{"--worker-max-concurrent-reconciles=0", 2, "give at least 1"},
		{"--metrics-bind-address=8080", 2, "write it as 127.0.0.1:8080"},
		{"--health-bind-address=127.0.0.1:99999", 2, "write it as 127.0.0.1:8080"},
		{"--log-level=loud", 2, "log-level"},
		{"--leader-election false", 2, `unexpected argument "false"`},
		{"--log-level=info plan", 2, "put plan before all flags"},
		{"plan --name=worker", 2, "give --namespace and --name, or --file"},
		{"plan --file=- --name=worker", 2, "leave --namespace and --name out"},
		{"--leader-election=false", 1, "give the seed's with --kubeconfig"},
		{"plan --file=-", 1, "give the seed's with --kubeconfig"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			var output strings.Builder
			args := append(strings.Fields(tc.args), "--kubeconfig", missing)
			assert.Equal(t, tc.code, run(t.Context(), args, streams{out: &output, err: &output}))
			assert.Contains(t, output.String(), tc.want)
		})
	}
}

func TestDeploymentProbesWhereItsFlagsListen(t *testing.T) {
	text, err := os.ReadFile("deployment.yaml")
	require.NoError(t, err)
	var deployment appsv1.Deployment
	require.NoError(t, yaml.UnmarshalStrict(text, &deployment))
	container := deployment.Spec.Template.Spec.Containers[0]
	ports := map[string]address{}
	for _, port := range container.Ports {
		ports[port.Name] = address(fmt.Sprintf(":%d", port.ContainerPort))
	}

	cmd := parsed(t, container.Args...)
	assert.Equal(t, cmd.healthAddress, ports[container.LivenessProbe.HTTPGet.Port.StrVal])
	assert.Equal(t, cmd.healthAddress, ports[container.ReadinessProbe.HTTPGet.Port.StrVal])
	assert.Equal(t, cmd.metricsAddress, ports["metrics"])
}
