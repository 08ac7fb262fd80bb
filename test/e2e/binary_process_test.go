package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/scenario"
	"github.com/workerkit/workerkit/test/internal/logtail"
)

// These are the names in the extension's manifests.
const (
	extensionNamespace = "provider-sim"
	extensionUser      = "system:serviceaccount:provider-sim:provider-sim"
	extensionLease     = "provider-sim-leader-election"
)

// deployedExtension is a run of examples/extension that has only the rights of its rbac.yaml.
type deployedExtension struct {
	binary, kubeconfig, log string
	health, metrics         string
	admin                   client.Client
	// terminate sends SIGTERM, and returns how the process ended.
	terminate func() error
}

// deployExtension returns when the extension is ready and leads.
func deployExtension(t *testing.T, binary string, in scenario.Seed, flags ...string) *deployedExtension {
	t.Helper()
	seed := realWorld.Seed(in)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: extensionNamespace}}
	require.NoError(t, client.IgnoreAlreadyExists(seed.Client.Create(t.Context(), namespace)))
	// Nothing runs the Deployment here, but the server validates it.
	createAll(t, seed.Client, "rbac.yaml")
	createAll(t, seed.Client, "deployment.yaml")
	user, err := seed.AddUser(extensionUser)
	require.NoError(t, err)

	e := &deployedExtension{binary: binary, kubeconfig: user.Kubeconfig, log: filepath.Join(t.TempDir(), "extension.log"), admin: seed.Client}
	e.health, e.metrics = freeAddresses(t)
	e.start(t, flags)
	realWorld.Eventually(t, func() error {
		_, liveErr := fetch(t, e.health, "/healthz")
		_, readyErr := fetch(t, e.health, "/readyz")
		if e.leaseHolder(t) == "" {
			return errors.New("nobody holds the Lease")
		}
		return errors.Join(liveErr, readyErr)
	})
	return e
}

func (e *deployedExtension) start(t *testing.T, flags []string) {
	t.Helper()
	log, err := os.Create(e.log)
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	logtail.OnFailure(t, "the extension binary", e.log, func(string) bool { return true })

	cmd := exec.CommandContext(t.Context(), e.binary, "--kubeconfig", e.kubeconfig, "--extension-classes", string(binaryClass),
		"--leader-election-namespace", extensionNamespace, "--health-bind-address", e.health, "--metrics-bind-address", e.metrics)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stderr = log
	require.NoError(t, cmd.Start())
	e.terminate = sync.OnceValue(func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) })
	t.Cleanup(func() { _ = e.terminate() })
}

func (e *deployedExtension) plan(t *testing.T, stdin []byte, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), e.binary, append([]string{"plan", "--kubeconfig", e.kubeconfig}, args...)...)
	cmd.Stdin = bytes.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func (e *deployedExtension) leaseHolder(t *testing.T) string {
	t.Helper()
	var lease coordinationv1.Lease
	err := e.admin.Get(t.Context(), client.ObjectKey{Namespace: extensionNamespace, Name: extensionLease}, &lease)
	require.NoError(t, client.IgnoreNotFound(err))
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// requireCleanLog also covers the shutdown, which the metrics cannot.
func (e *deployedExtension) requireCleanLog(t *testing.T) {
	t.Helper()
	log, err := os.ReadFile(e.log)
	require.NoError(t, err)
	require.NotEmpty(t, log)
	for line := range strings.Lines(string(log)) {
		require.True(t, json.Valid([]byte(line)), "not JSON: %s", line)
		require.NotContains(t, strings.ToLower(line), "forbidden")
	}
}

func createAll(t *testing.T, c client.Client, name string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(extensionDir, name))
	require.NoError(t, err)
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		require.NoError(t, client.IgnoreAlreadyExists(c.Create(t.Context(), &object, client.FieldValidation(metav1.FieldValidationStrict))))
	}
}

// freeAddresses holds the first port while it picks the second, so that they differ.
func freeAddresses(t *testing.T) (first, second string) {
	t.Helper()
	var addresses [2]string
	for i := range addresses {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { assert.NoError(t, listener.Close()) }()
		addresses[i] = listener.Addr().String()
	}
	return addresses[0], addresses[1]
}

func fetch(t *testing.T, address, path string) (string, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, http.NoBody)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s: %s", path, response.Status, body)
	}
	return string(body), err
}
