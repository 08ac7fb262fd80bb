package actuatortest_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper"
	"github.com/workerkit/workerkit/helper/pools"
)

func TestAHandWrittenDelegateWithAChartPasses(t *testing.T) {
	golden := filepath.Join(t.TempDir(), "names.golden")
	require.ErrorContains(t, runAcme(t.Context(), "", nothing, actuatortest.CheckGolden, golden), "there was no golden file")
	a := &acme{groups: map[string]bool{}}
	actuatortest.Conformance(t, a.factory, acmeSample(), withAcmeCluster(), actuatortest.WithGoldenFile(golden))
}

func TestUnusualButCorrectProviderSpecsPass(t *testing.T) {
	type (
		zone = *pools.Zone[struct{}]
		spec = map[string]any
	)
	plain := func(z zone, more ...any) spec {
		s := spec{"zone": z.Name, "type": z.Pool.MachineType, "os": z.Pool.MachineImage.Version}
		for pair := range slices.Chunk(more, 2) {
			s[pair[0].(string)] = pair[1]
		}
		return s
	}
	for name, c := range map[string]struct {
		spec func(zone) (spec, error)
		opts []pools.Option
	}{
		"no volumes": {spec: func(z zone) (spec, error) { return plain(z), nil }},
		"no zones":   {spec: func(z zone) (spec, error) { return plain(z, "zone", nil), nil }},
		"one deployment, in the first zone": {
			spec: func(z zone) (spec, error) { return plain(z, "zone", z.Pool.Zones[0]), nil },
			opts: []pools.Option{pools.WithNaming(pools.OnePerPool)},
		},
		"a list of all zones": {spec: func(z zone) (spec, error) { return plain(z, "peers", z.Pool.Zones), nil }},
		"type and zone in the nodeTemplate alone": {spec: func(z zone) (spec, error) {
			return spec{"image": z.Pool.MachineImage.Version}, nil
		}},
		"CPUs in place of a type": {spec: func(z zone) (spec, error) { return plain(z, "type", z.NodeTemplate.Capacity.Cpu().Value()), nil }},
		"a fake cloud with one ID for everything": {spec: func(z zone) (spec, error) {
			return spec{"zone": z.Name, "flavorID": "f-1", "imageID": "i-1"}, nil
		}},
		"a fake cloud that knows only the sample": {spec: func(z zone) (spec, error) {
			if z.Pool.MachineType != "medium" || z.Pool.MachineImage.Version != "1.0.0" {
				return nil, errors.New("not found")
			}
			return spec{"zone": z.Name, "ids": []int{7, 8}}, nil
		}},
		"a template that is named after the hash": {spec: func(z zone) (spec, error) {
			hash, err := helper.WorkerPoolHash(z.Pool, z.Cluster, nil, nil)
			return spec{"zone": z.Name, "ref": hash}, err
		}},
		"the machine in the secret": {spec: func(z zone) (spec, error) {
			z.SecretData["vm"] = []byte(z.Pool.MachineType + z.Pool.MachineImage.Version)
			return spec{"zone": z.Name}, nil
		}},
		"an ID that differs in each seed": {spec: func(z zone) (spec, error) { return plain(z, "group", z.Worker.Labels["id"]), nil },
			opts: []pools.Option{pools.WithHooks(pools.Hooks{PreReconcile: func(_ context.Context, w *extensionsv1alpha1.Worker, _ *delegate.Cluster) error {
				w.Labels = map[string]string{"id": utilrand.String(8)}
				return nil
			}})}},
		"a minimum disk size": {spec: func(z zone) (spec, error) {
			size, err := helper.DiskSize(z.Pool.Volume.Size)
			return plain(z, "disk", max(size, 128)), err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			factory := func(seed client.Client) delegate.Factory {
				return pools.NewFactory(seed, func(_ context.Context, z zone) (spec, error) { return c.spec(z) }, c.opts...)
			}
			worker := actuatortest.NewWorker("acme", actuatortest.NewPool("cpu", 3, 3, "1", "2", "3"))
			for _, check := range []actuatortest.Check{actuatortest.CheckProviderSpec, actuatortest.CheckImages} {
				assert.NoError(t, actuatortest.RunCheck(t.Context(), check, factory, worker))
			}
		})
	}
}
