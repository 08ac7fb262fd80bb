package world

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/workerkit/workerkit/test/internal/apiserver"
)

// Seed is an API server and the controllers that run against it in this process.
type Seed struct {
	*apiserver.Server
	// Client is an administrator's, uncached and without a rate limit.
	Client client.WithWatch

	name      string
	clientset kubernetes.Interface
	// log takes what the managers say. A failed test shows its own lines.
	log          *os.File
	managers     errgroup.Group
	stopManagers []context.CancelFunc
}

func startSeed(name string, files apiserver.Files, scheme *runtime.Scheme) (*Seed, error) {
	server, err := apiserver.Start(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s := &Seed{Server: server, name: name}
	var clientErr, clientsetErr, logErr error
	s.Client, clientErr = client.NewWithWatch(server.Admin().Config, client.Options{Scheme: scheme})
	s.clientset, clientsetErr = kubernetes.NewForConfig(server.Admin().Config)
	s.log, logErr = os.Create(filepath.Join(server.Dir(), "managers.log"))
	if err := errors.Join(clientErr, clientsetErr, logErr); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), server.Stop())
	}
	return s, nil
}

// RunManager runs a manager with the controllers that add gives it, until the
// world stops. The manager opens no port. Call it from TestMain.
func (s *Seed) RunManager(options manager.Options, add func(manager.Manager) error) error {
	mgr, err := s.newManager(options, add)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopManagers = append(s.stopManagers, cancel)
	s.managers.Go(func() error { return mgr.Start(ctx) })
	return nil
}

// StartManager is RunManager for one test. The manager runs until the test ends
// or calls stop, which returns when its controllers have ended.
func (s *Seed) StartManager(t *testing.T, options manager.Options, add func(manager.Manager) error) (stop func()) {
	t.Helper()
	mgr, err := s.newManager(options, add)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})
	t.Cleanup(stop)
	return stop
}

func (s *Seed) newManager(options manager.Options, add func(manager.Manager) error) (manager.Manager, error) {
	options.Scheme = s.Client.Scheme()
	options.Logger = logr.FromSlogHandler(slog.NewTextHandler(s.log, nil))
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.HealthProbeBindAddress = "0"
	// Both seeds run controllers of the same names in one process.
	options.Controller.SkipNameValidation = new(true)

	mgr, err := manager.New(s.Admin().Config, options)
	if err != nil {
		return nil, fmt.Errorf("creating a manager for %s: %w", s.name, err)
	}
	if err := add(mgr); err != nil {
		return nil, fmt.Errorf("adding controllers to %s: %w", s.name, err)
	}
	return mgr, nil
}

func (s *Seed) stop() error {
	for _, cancel := range s.stopManagers {
		cancel()
	}
	return errors.Join(s.managers.Wait(), s.log.Close(), s.Stop())
}
