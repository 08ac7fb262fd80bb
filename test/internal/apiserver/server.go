// Package apiserver runs a real kube-apiserver and etcd on the loopback
// interface, with the CRDs of a seed.
//
// Nothing creates a Deployment's pods. Nothing collects garbage or empties a
// deleted namespace either, unless a test calls [Server.StartControllerManager].
package apiserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	loopback = "127.0.0.1"
	// startTimeout allows for a small machine that is still compiling other tests.
	startTimeout = 2 * time.Minute
)

// Server is a running API server.
type Server struct {
	env    *envtest.Environment
	dir    string
	tether *tether
	admin  User
	// usersMu guards the certificate authority, which counts serial numbers.
	usersMu sync.Mutex
}

// User is a way to reach a [Server] under one identity.
type User struct {
	// Config has no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file for child processes.
	Kubeconfig string
}

// Start runs a server until [Server.Stop] is called or this process ends.
func Start(files Files) (*Server, error) {
	dir, err := os.MkdirTemp("", "workerkit-apiserver-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err := s.start(files); err != nil {
		return nil, errors.Join(fmt.Errorf("starting an API server from %s: %w", files.Binaries, err), s.Stop())
	}
	return s, nil
}

func (s *Server) start(files Files) (err error) {
	if s.tether, err = newTether(s.dir); err != nil {
		return err
	}
	controlPlane, err := s.controlPlane(files.Binaries)
	if err != nil {
		return err
	}
	s.env = &envtest.Environment{
		ControlPlane: controlPlane,
		// Left unset, an environment variable could aim the tests at a real cluster.
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        files.CRDs,
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: startTimeout},
		ControlPlaneStartTimeout: startTimeout,
	}
	if _, err := s.env.Start(); err != nil {
		return err
	}
	s.admin, err = s.AddUser("admin", "system:masters")
	return err
}

func (s *Server) controlPlane(binaries string) (envtest.ControlPlane, error) {
	etcdPath, etcdErr := s.tether.wrap(filepath.Join(binaries, "etcd"))
	apiPath, apiErr := s.tether.wrap(filepath.Join(binaries, "kube-apiserver"))

	api := &envtest.APIServer{Path: apiPath}
	api.Configure().
		Set("bind-address", loopback).
		Set("advertise-address", loopback).
		// The default reconciler refuses to advertise a loopback address.
		Set("endpoint-reconciler-type", "none").
		// Nothing here would create service accounts or lift a new Node's taint.
		Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition").
		// Parallel tests must not be throttled on each other's account.
		Set("enable-priority-and-fairness", "false")
	return envtest.ControlPlane{APIServer: api, Etcd: &envtest.Etcd{Path: etcdPath}}, errors.Join(etcdErr, apiErr)
}

// Admin returns a user who may do anything. The caller may change its Config.
func (s *Server) Admin() User {
	return User{Config: rest.CopyConfig(s.admin.Config), Kubeconfig: s.admin.Kubeconfig}
}

// AddUser returns a user who may do only what RBAC grants to that name or those groups.
func (s *Server) AddUser(name string, groups ...string) (User, error) {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	user, err := s.env.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{QPS: -1})
	if err != nil {
		return User{}, fmt.Errorf("adding user %s: %w", name, err)
	}
	kubeconfig, err := user.KubeConfig()
	if err != nil {
		return User{}, fmt.Errorf("making a kubeconfig for %s: %w", name, err)
	}
	file, err := os.CreateTemp(s.dir, "kubeconfig-")
	if err != nil {
		return User{}, err
	}
	_, err = file.Write(kubeconfig)
	return User{Config: user.Config(), Kubeconfig: file.Name()}, errors.Join(err, file.Close())
}

// Dir returns a folder that lasts as long as the server.
func (s *Server) Dir() string {
	return s.dir
}

// Stop ends the server and removes its data.
func (s *Server) Stop() error {
	var errs []error
	if s.env != nil {
		errs = append(errs, s.env.Stop())
	}
	if s.tether != nil {
		errs = append(errs, s.tether.cut())
	}
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}
