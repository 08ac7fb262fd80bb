// Package e2e tests workerkit against real API servers and the real MCM.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/controller"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/scenario"
	"github.com/workerkit/workerkit/test/internal/extension"
	"github.com/workerkit/workerkit/test/internal/mcm"
	"github.com/workerkit/workerkit/test/internal/world"
)

// parallelism replaces go test's default of one test a core: these tests spend
// nearly all their time waiting for MCM's fixed retry periods.
const parallelism = "16"

// realWorld is shared by all tests, because it takes seconds to start.
var realWorld *world.World

func TestMain(m *testing.M) {
	mcm.RunIfChild()
	extension.RunIfChild()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run leaves the tests' verdict with m, which exits with it when TestMain returns.
func run(m *testing.M) (err error) {
	// Set before the command line is parsed, so that -parallel still wins.
	if err := flag.Set("test.parallel", parallelism); err != nil {
		return err
	}
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))

	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), actuator.AddToScheme(scheme)); err != nil {
		return err
	}
	if realWorld, err = world.Start(context.Background(), scheme); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, realWorld.Stop()) }()
	for _, seed := range []scenario.Seed{scenario.SeedA, scenario.SeedB} {
		if err := realWorld.Seed(seed).RunManager(controller.ManagerOptions(manager.Options{}), addProvider); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func addProvider(mgr manager.Manager) error {
	return provider.AddToManager(mgr)
}
