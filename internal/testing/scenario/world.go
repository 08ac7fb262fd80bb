// Package scenario holds the lifecycle scenarios that must pass in two worlds:
// against the simulator, and against real API servers with the real MCM.
package scenario

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
)

// Seed names one of a world's two seed clusters.
type Seed int

// The seeds of a world.
const (
	SeedA Seed = iota
	SeedB
)

// World is two seeds, each of which runs the test provider's controller.
type World interface {
	// Host gives a Shoot a place in a seed until the test ends: the namespace,
	// and in it the Deployment machine-controller-manager at 0 replicas, with
	// an MCM behind it that keeps its VMs in cloud. Calls with the same cloud
	// are the same Shoot, whatever the seed and namespace. The client that it
	// returns is uncached.
	Host(t *testing.T, seed Seed, namespace string, cloud *actuatortest.Cloud) client.Client

	// Eventually blocks until check returns nil, and fails the test with the
	// last error if that takes too long for this world.
	Eventually(t *testing.T, check func() error)
}

// NodeWorld is a world in which a test can also act on a Shoot's nodes.
type NodeWorld interface {
	World

	// SelectForUpdate does what a user does to have a machine of a manual
	// in-place pool updated.
	SelectForUpdate(t *testing.T, seed Seed, machine client.ObjectKey)
}

// VersionLabel names, on MCM's Deployment, the version that runs behind it. It is
// not set for the newest.
const VersionLabel = "app.kubernetes.io/version"

// OldMCM is the oldest supported version of MCM.
const OldMCM = "v0.62.1"
