package apiserver

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	_ "github.com/gardener/gardener/example/seed-crds" // Keeps the module with the CRDs in go.mod, and downloaded.
)

// Files says where to find what a [Server] is made of.
type Files struct {
	// Binaries is the folder with kube-apiserver and etcd.
	Binaries string
	// CRDs lists manifests, or folders of them.
	CRDs []string
}

// FindFiles locates a seed's files, and fetches those that are missing. The
// CRDs come from the dependencies themselves, so they always match the Go types.
func FindFiles(ctx context.Context) (Files, error) {
	binaries, err := findBinaries(ctx)
	if err != nil {
		return Files{}, err
	}
	mcm, err := moduleDir(ctx, "github.com/gardener/machine-controller-manager")
	if err != nil {
		return Files{}, err
	}
	gardener, err := moduleDir(ctx, "github.com/gardener/gardener")
	if err != nil {
		return Files{}, err
	}
	return Files{Binaries: binaries, CRDs: []string{
		filepath.Join(mcm, "kubernetes", "crds"),
		filepath.Join(gardener, "example", "seed-crds", "10-crd-extensions.gardener.cloud_clusters.yaml"),
		filepath.Join(gardener, "example", "seed-crds", "10-crd-extensions.gardener.cloud_workers.yaml"),
	}}, nil
}

// SeedCRDs returns the paths of further CRDs that Gardener installs in a seed, such as
// "autoscaling.k8s.io_verticalpodautoscalers".
func SeedCRDs(ctx context.Context, names ...string) (paths []string, _ error) {
	gardener, err := moduleDir(ctx, "github.com/gardener/gardener")
	for _, name := range names {
		paths = append(paths, filepath.Join(gardener, "example", "seed-crds", "10-crd-"+name+".yaml"))
	}
	return paths, err
}

func findBinaries(ctx context.Context) (string, error) {
	root, err := moduleDir(ctx, "github.com/workerkit/workerkit")
	if err != nil {
		return "", err
	}
	return output(ctx, filepath.Join(root, "hack", "envtest-assets"))
}

func moduleDir(ctx context.Context, module string) (string, error) {
	return output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
