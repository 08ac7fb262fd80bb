// Package shoot is the part of a Shoot that stays put when its control plane
// moves: the cloud account, as MCM's driver sees it, and the Nodes of its VMs.
package shoot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// nodeLabel tells apart the Nodes of Shoots that share an API server.
const nodeLabel = "test.workerkit.dev/shoot"

// Shoot serves one cloud account to any number of MCM processes.
type Shoot struct {
	// CloudURL is the argument for [NewDriver].
	CloudURL string
	// NodeSelector is a label selector for this Shoot's Nodes.
	NodeSelector string

	server       *http.Server
	serveErr     error
	stopKubelets context.CancelFunc
	running      sync.WaitGroup
}

// Start serves cloud on a loopback port, and keeps a Node with a node agent for
// each of its VMs, until [Shoot.Stop] is called.
func Start(cloud *actuatortest.Cloud, nodes corev1client.NodeInterface) (*Shoot, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("opening the cloud's endpoint: %w", err)
	}
	id := rand.Text()
	ctx, cancel := context.WithCancel(context.Background())
	s := &Shoot{
		CloudURL:     "http://" + listener.Addr().String(),
		NodeSelector: nodeLabel + "=" + id,
		server:       &http.Server{Handler: newEndpoint(cloud), ReadHeaderTimeout: time.Minute},
		stopKubelets: cancel,
	}
	s.running.Go(func() { s.serveErr = s.server.Serve(listener) })
	s.running.Go(func() { newKubelets(cloud, nodes, id).run(ctx) })
	s.running.Go(func() { newNodeAgents(cloud, nodes, s.NodeSelector).run(ctx) })
	return s, nil
}

// Stop closes the endpoint and stops updating Nodes.
func (s *Shoot) Stop() error {
	s.stopKubelets()
	err := s.server.Close()
	s.running.Wait()
	if errors.Is(s.serveErr, http.ErrServerClosed) {
		return err
	}
	return s.serveErr
}
