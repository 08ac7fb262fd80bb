package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/examples/provider"
	"github.com/workerkit/workerkit/internal/steps"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/apiserver"
)

// countRequests returns a kubeconfig, and a function that returns the requests made with it
// since its last call, by resource. Those for one namespace or one object end in " each".
func countRequests(t *testing.T, config *rest.Config) (kubeconfig string, counted func() map[string]int) {
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	var mu sync.Mutex
	counts := map[string]int{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if _, rest, namespaced := strings.Cut(r.URL.Path, "/namespaces/"); namespaced {
			counts[strings.Split(rest, "/")[1]+" each"]++
		} else if depth := strings.Count(r.URL.Path, "/"); depth == 4 {
			counts[path.Base(r.URL.Path)]++
		} else if depth > 4 {
			counts[path.Base(path.Dir(r.URL.Path))+" each"]++
		}
		mu.Unlock()
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"seed": {Server: proxy.URL}}, Contexts: map[string]*clientcmdapi.Context{"seed": {Cluster: "seed"}}, CurrentContext: "seed",
	}, kubeconfig))
	return kubeconfig, func() map[string]int {
		mu.Lock()
		defer mu.Unlock()
		taken := counts
		counts = map[string]int{}
		return taken
	}
}

func TestCommandsListEachKindOnceOnAFullSeed(t *testing.T) {
	t.Parallel()
	const full = 250
	files, err := apiserver.FindFiles(t.Context())
	require.NoError(t, err)
	server, err := apiserver.Start(files)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	c, err := client.New(server.Admin().Config, client.Options{Scheme: realWorld.Seed(scenario.SeedA).Client.Scheme()})
	require.NoError(t, err)
	var namespaces []string
	for i := range full {
		namespaces = append(namespaces, fmt.Sprintf("shoot--full--%03d", i))
	}
	require.NoError(t, steps.EachInParallel(t.Context(), namespaces, func(ctx context.Context, namespace string) error {
		worker := actuatortest.NewWorker(provider.Type, actuatortest.NewPool("cpu", 1, 1, "a"))
		worker.Namespace = namespace
		if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
			return err
		}
		return actuatortest.Install(ctx, c, worker, actuatortest.NewCluster(worker))
	}))

	kubeconfig, counted := countRequests(t, server.Admin().Config)
	extension := program{t: t, binary: buildExample(t, "extension"), kubeconfig: kubeconfig}
	once := map[string]int{"workers": 1, "clusters": 1, "deployments": 1, "machineclasses": 1, "machinedeployments": 1, "machinesets": 1, "machines": 1}
	assert.Contains(t, extension.run(0, "status", "-A"), namespaces[full-1])
	assert.Equal(t, once, counted())

	assert.Contains(t, extension.run(0, "plan", "-A"), "250 Workers: 0 would lose or roll nodes, 250 would change otherwise")
	once["machineclasses each"] = full // The delegate reads the slots of its zones from them.
	assert.Equal(t, once, counted())
}
