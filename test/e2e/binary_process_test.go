package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/logtail"
)

// deployedExtension is examples/extension as its chart deploys it, with only the chart's rights.
type deployedExtension struct {
	binary, kubeconfig string
	args               []string
	admin              client.Client

	mu       sync.Mutex
	replicas []*replica
}

// replica is a process that stands in for a pod.
type replica struct {
	log, health, metrics, webhook string
	// end sends a signal, and returns how the process ended.
	end func(os.Signal) error
}

// deployExtension returns when the replicas are ready, and one leads.
func deployExtension(t *testing.T, binary string, in scenario.Seed, replicas int, flags ...string) *deployedExtension {
	t.Helper()
	seed := realWorld.Seed(in)
	e := &deployedExtension{binary: binary, admin: seed.Client}
	container := installChart(t, seed, map[string]any{
		"replicas": replicas, "extensionClasses": []string{string(binaryClass)}, "extraArgs": flags, "webhook": map[string]any{"servicePort": e.balance(t)},
	})
	// The API server finds the balancer by this name, and still expects the Service's certificate.
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: extensionNamespace, Name: extensionName}}
	require.NoError(t, seed.Client.Patch(t.Context(), service, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"type":"ExternalName","externalName":"localhost"}}`))))
	user, err := seed.AddUser("system:serviceaccount:" + extensionNamespace + ":" + extensionName)
	require.NoError(t, err)
	e.kubeconfig, e.args = user.Kubeconfig, container.Args
	for range replicas {
		e.start(t)
	}
	e.awaitReady(t)
	return e
}

// balance does a Service's job for the webhook, and returns its port.
func (e *deployedExtension) balance(t *testing.T) int {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			go e.forward(t.Context(), in)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func (e *deployedExtension) forward(ctx context.Context, in net.Conn) {
	defer func() { _ = in.Close() }()
	for _, r := range e.running() {
		if out, err := new(net.Dialer).DialContext(ctx, "tcp", r.webhook); err == nil {
			go func() { _, _ = io.Copy(out, in) }()
			_, _ = io.Copy(in, out)
			_ = out.Close()
			return
		}
	}
}

func (e *deployedExtension) running() []*replica {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.replicas)
}

func (e *deployedExtension) start(t *testing.T) {
	t.Helper()
	addresses := freeAddresses(t, 3)
	r := &replica{log: filepath.Join(t.TempDir(), "extension.log"), health: addresses[0], metrics: addresses[1], webhook: addresses[2]}
	log, err := os.Create(r.log)
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	logtail.OnFailure(t, "the extension binary", r.log, func(string) bool { return true })

	cmd := exec.CommandContext(t.Context(), e.binary, slices.Concat(e.args, []string{
		"--kubeconfig", e.kubeconfig, "--health-bind-address", r.health, "--metrics-bind-address", r.metrics, "--webhook-bind-address", r.webhook,
	})...)
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "TMPDIR="+filepath.Dir(r.log))
	require.NoError(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	r.end = func(signal os.Signal) error { return errors.Join(cmd.Process.Signal(signal), wait()) }
	t.Cleanup(func() { _ = r.end(os.Kill) })
	e.mu.Lock()
	defer e.mu.Unlock()
	e.replicas = append(e.replicas, r)
}

// awaitReady returns the leader.
func (e *deployedExtension) awaitReady(t *testing.T) (leader *replica) {
	t.Helper()
	realWorld.Eventually(t, func() error {
		err := errors.New("no replica leads")
		for _, r := range e.running() {
			if _, readyErr := fetch(t, r.health, "/readyz"); readyErr != nil {
				return readyErr
			}
			if metrics, _ := fetch(t, r.metrics, "/metrics"); strings.Contains(metrics, `leader_election_master_status{name="`+extensionLease+`"} 1`) {
				leader, err = r, nil
			}
		}
		return err
	})
	return leader
}

// killLeader also starts a new replica, as the Deployment would.
func (e *deployedExtension) killLeader(t *testing.T) {
	t.Helper()
	leader := e.awaitReady(t)
	leader.requireNothingForbidden(t)
	require.EqualError(t, leader.end(os.Kill), "signal: killed")
	e.mu.Lock()
	e.replicas = slices.DeleteFunc(e.replicas, func(r *replica) bool { return r == leader })
	e.mu.Unlock()
	e.start(t)
}

// terminate ends all replicas as a kubelet does.
func (e *deployedExtension) terminate(t *testing.T) {
	t.Helper()
	leader := e.awaitReady(t)
	// The leader goes last, so that no other takes the Lease that it gives up.
	for _, r := range append(kube.Filter(e.running(), func(r *replica) bool { return r != leader }), leader) {
		r.requireNothingForbidden(t)
		require.NoError(t, r.end(syscall.SIGTERM), "SIGTERM ends it with 0")
		for line := range strings.Lines(string(readFile(t, r.log))) {
			require.True(t, json.Valid([]byte(line)), "not JSON: %s", line)
			require.NotContains(t, strings.ToLower(line), "forbidden")
		}
	}
	assert.Empty(t, ptr.Deref(e.lease(t, extensionLease).Spec.HolderIdentity, ""), "it gives the Lease up")
}

func (r *replica) requireNothingForbidden(t *testing.T) {
	t.Helper()
	metrics, err := fetch(t, r.metrics, "/metrics")
	require.NoError(t, err)
	require.Contains(t, metrics, `rest_client_requests_total{code="200"`)
	require.NotContains(t, metrics, `rest_client_requests_total{code="403"`, "a call was forbidden")
}

const extensionLease = "provider-sim-leader-election"

func (e *deployedExtension) lease(t *testing.T, name string) *coordinationv1.Lease {
	t.Helper()
	lease := &coordinationv1.Lease{}
	require.NoError(t, e.admin.Get(t.Context(), client.ObjectKey{Namespace: extensionNamespace, Name: name}, lease))
	return lease
}

// freeAddresses holds each port while it picks the next, so that they differ.
func freeAddresses(t *testing.T, n int) (addresses []string) {
	t.Helper()
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { assert.NoError(t, listener.Close()) }()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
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
