package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/provider"
)

// RunIfChild returns at once in a test process. In a child that this package
// started it runs the extension, and never returns.
func RunIfChild() {
	encoded, isChild := os.LookupEnv(configVariable)
	if !isChild {
		return
	}
	go func() {
		// The parent never writes, so this returns when the parent is gone.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	fmt.Fprintln(os.Stderr, "The extension has ended:", runChild(encoded))
	os.Exit(1)
}

func runChild(encodedConfig string) error {
	var config Config
	if err := json.Unmarshal([]byte(encodedConfig), &config); err != nil {
		return fmt.Errorf("reading %s: %w", configVariable, err)
	}
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	mgr, err := newManager(config)
	if err != nil {
		return err
	}
	if err := controller.Add(mgr, config.Type, provider.New(mgr)); err != nil {
		return err
	}
	return mgr.Start(context.Background())
}

// newManager returns one that opens no port.
func newManager(config Config) (manager.Manager, error) {
	// Unlike clientcmd's other loaders, this has no fallback that could reach a real cluster.
	file, err := clientcmd.LoadFromFile(config.Kubeconfig)
	if err != nil {
		return nil, err
	}
	seed, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	seed.QPS = -1
	if config.Halt != nil {
		seed.Wrap(func(next http.RoundTripper) http.RoundTripper { return &halter{Halt: config.Halt, next: next} })
	}
	scheme := runtime.NewScheme()
	if err := actuator.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return manager.New(seed, controller.ManagerOptions(manager.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{config.Namespace: {}}},
		Metrics: metricsserver.Options{BindAddress: "0"},
	}))
}

// halter sends the requests that it counts one at a time, so that none is under
// way when it halts.
type halter struct {
	*Halt
	next http.RoundTripper
	mu   sync.Mutex
}

func (h *halter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != h.Method || !strings.Contains(request.URL.Path+"/", "/machines/") {
		return h.next.RoundTrip(request)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	response, err := h.next.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		h.Requests--
		if h.Requests == 0 {
			fmt.Println("halted")
			select {}
		}
	}
	return response, err
}
