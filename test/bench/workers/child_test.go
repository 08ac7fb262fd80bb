package workers

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/state"
)

// childVariable carries a childConfig to the child, and tells it that it is one.
const childVariable = "WORKERKIT_BENCH_CHILD"

type childConfig struct {
	Kubeconfig     string
	Implementation implementation
	// Slots is for Gardener's controller, and Owner for ours.
	Slots int
	Owner state.Owner
	// Timeout, if set, replaces the default for each wait of ours.
	Timeout time.Duration
	// Health turns the implementation's health check on.
	Health bool
	// Profile, if set, is the file for a CPU profile from the first question on.
	Profile string
}

// usage is what a child has used so far.
type usage struct {
	CPU time.Duration
	// Resident is in bytes.
	Resident   int
	Goroutines int
}

// child is a controller in a process of its own, so that its usage is its own.
type child struct {
	questions io.Writer
	answers   *json.Decoder
	stop      func()
}

func (s *seed) startChild(b *testing.B, wanted childConfig) *child {
	b.Helper()
	of := wanted.Implementation
	wanted.Kubeconfig = s.Kubeconfig
	self, err := os.Executable()
	require.NoError(b, err)
	config, err := json.Marshal(wanted)
	require.NoError(b, err)
	logFile, err := os.Create(filepath.Join(b.TempDir(), "controller.log"))
	require.NoError(b, err)
	defer func() { _ = logFile.Close() }()

	cmd := exec.Command(self, "-test.run=^$")
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(config)), logFile
	stdin, err := cmd.StdinPipe()
	require.NoError(b, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	c := &child{questions: stdin, answers: json.NewDecoder(stdout), stop: sync.OnceFunc(func() {
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil || b.Failed() {
			logged, _ := os.ReadFile(logFile.Name())
			b.Errorf("the controller of %s ended with %v, and its log with:\n%s", of, err, logged[max(0, len(logged)-2000):])
		}
	})}
	b.Cleanup(c.stop)
	return c
}

func (c *child) usage(b *testing.B) (u usage) {
	b.Helper()
	_, err := fmt.Fprintln(c.questions)
	require.NoError(b, err)
	require.NoError(b, c.answers.Decode(&u))
	return u
}

// runIfChild never returns in a child.
func runIfChild() {
	encoded, isChild := os.LookupEnv(childVariable)
	if !isChild {
		return
	}
	var config childConfig
	ended := make(chan error, 1)
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		ended <- err
	}
	go func() { ended <- runController(config) }()
	go func() { ended <- answer(config.Profile) }()
	if err := <-ended; err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runController(config childConfig) error {
	log.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)))
	// Unlike clientcmd's other loaders, this has no fallback that could reach a real cluster.
	file, err := clientcmd.LoadFromFile(config.Kubeconfig)
	if err != nil {
		return err
	}
	server, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return err
	}
	server.QPS = -1
	mgr, err := config.Implementation.newManager(server)
	if err != nil {
		return err
	}
	ctx := context.Background()
	if err := config.addControllers(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// answer gives the usage for each line that the parent sends, until it is gone.
func answer(profile string) error {
	defer pprof.StopCPUProfile()
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); profile = "" {
		if profile != "" {
			file, err := os.Create(profile)
			if err := cmp.Or(err, pprof.StartCPUProfile(file)); err != nil {
				return err
			}
		}
		var used syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
			return err
		}
		statm, err := os.ReadFile("/proc/self/statm")
		if err != nil {
			return fmt.Errorf("measuring memory needs Linux: %w", err)
		}
		var mapped, resident int
		if _, err := fmt.Sscan(string(statm), &mapped, &resident); err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(usage{
			CPU: time.Duration(used.Utime.Nano() + used.Stime.Nano()), Resident: resident * os.Getpagesize(), Goroutines: runtime.NumGoroutine(),
		}); err != nil {
			return err
		}
	}
	return nil
}
