// Package upgrade moves Workers between the programs of release 6a8beee and
// today's, on real API servers with the real MCM. It builds the release from the
// repository's history.
package upgrade

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/test/internal/mcm"
	"github.com/workerkit/workerkit/test/internal/world"
)

// realWorld runs no extension but those that a test starts.
var realWorld *world.World

func TestMain(m *testing.M) {
	mcm.RunIfChild()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// These tests mostly wait for MCM. The command line is parsed later, so -parallel still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), actuator.AddToScheme(scheme)); err != nil {
		return err
	}
	if realWorld, err = world.Start(context.Background(), scheme); err != nil {
		return err
	}
	m.Run()
	return realWorld.Stop()
}
