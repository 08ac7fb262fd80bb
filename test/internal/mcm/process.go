// Package mcm runs the real machine-controller-manager behind a Deployment on
// an API server that has no controllers of its own.
//
// MCM cannot be stopped, or started twice, within one process. So each run is
// a child: the test binary again, whose TestMain must first call [RunIfChild].
// To run another version of MCM, build ./child with it, and put the program's
// path in WORKERKIT_TEST_MCM_PROGRAM.
package mcm

import (
	"cmp"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
)

// configVariable carries a Config to the child, and tells it that it is one.
const configVariable = "WORKERKIT_TEST_MCM"

// programVariable names a program to run as the child, in place of the test binary.
const programVariable = "WORKERKIT_TEST_MCM_PROGRAM"

// OtherVersion returns the version of MCM in the program that runs in place of the
// test binary, and "" if there is none.
func OtherVersion() (string, error) {
	program := os.Getenv(programVariable)
	if program == "" {
		return "", nil
	}
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", fmt.Errorf("reading the program in %s: %w", programVariable, err)
	}
	for _, module := range info.Deps {
		if module.Path == "github.com/gardener/machine-controller-manager" {
			return module.Version, nil
		}
	}
	return "", fmt.Errorf("%s does not contain MCM: build ./internal/mcm/child", program)
}

// Config says what an MCM manages.
type Config struct {
	// SeedName tells two MCMs of one Shoot apart in messages.
	SeedName string
	// SeedKubeconfig and Namespace locate the machine objects.
	SeedKubeconfig, Namespace string
	// ShootKubeconfig and NodeSelector locate the Nodes.
	ShootKubeconfig, NodeSelector string
	// CloudURL locates the VMs.
	CloudURL string
}

// RunIfChild returns at once in a test process. In a child that this package
// started it runs MCM, and never returns.
func RunIfChild() {
	encoded, isChild := os.LookupEnv(configVariable)
	if !isChild {
		return
	}
	if err := runChild(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(encodedConfig string) error {
	var config Config
	if err := json.Unmarshal([]byte(encodedConfig), &config); err != nil {
		return fmt.Errorf("reading %s: %w", configVariable, err)
	}
	if err := startControllers(config); err != nil {
		return err
	}
	// The parent never writes, so this returns when the parent is gone.
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// process is one run of MCM.
type process struct {
	cmd    *exec.Cmd
	killed atomic.Bool
	exited chan struct{}
}

func startProcess(config Config, log *os.File, crashed func(error)) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	// Should TestMain forget RunIfChild, the child must not run the tests again.
	cmd := exec.Command(cmp.Or(os.Getenv(programVariable), self), "-test.run=^$")
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(),
		configVariable+"="+string(encoded),
		// Many of these share few cores.
		"GOMAXPROCS=1",
		// An etcd that is too old for streaming lists would delay every informer.
		"KUBE_FEATURE_WatchListClient=false",
	)
	// cmd holds the pipe open until the child has exited.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting MCM: %w", err)
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		if err := cmd.Wait(); !p.killed.Load() {
			crashed(err)
		}
	}()
	return p, nil
}

// kill returns once the process is gone.
func (p *process) kill() {
	p.killed.Store(true)
	// The only failure is that it has already exited.
	_ = p.cmd.Process.Kill()
	<-p.exited
}
