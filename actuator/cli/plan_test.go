package cli_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate"
	"github.com/workerkit/workerkit/helper/pools"
	"github.com/workerkit/workerkit/internal/testing/provider"
	"github.com/workerkit/workerkit/internal/testing/rig"
)

func TestPlanOfAStoredWorker(t *testing.T) {
	r, sh := running(t)
	for _, line := range []string{"plan", "plan worker -n " + namespace, "plan -name worker -namespace " + namespace} {
		assert.Regexp(t, `cpu-z1 +cpu +unchanged +2`, sh.run(0, line).out)
	}
	assert.Contains(t, sh.run(1, "plan typo").err, "reading Worker "+namespace+"/typo")
	assert.Contains(t, sh.run(1, "plan -n default").err, "there is no Worker in namespace default")

	r.NewImage()
	assert.Regexp(t, `cpu-z1 +cpu +roll`, sh.run(3, "plan").out)
	sh.run(0, "plan --name worker --namespace "+namespace)
	assert.Empty(t, r.Writes())
}

func TestPlanOfAFile(t *testing.T) {
	for name, c := range map[string]struct {
		from, to, table, message string
		code                     int
	}{
		"a larger disk":   {from: "50Gi", to: "80Gi", table: `cpu-z1 +cpu +roll`, message: "would be replaced", code: 3},
		"fewer machines":  {from: "imum: 2", to: "imum: 1", table: `1 machine would be deleted`, message: "or removed", code: 3},
		"more machines":   {from: "imum: 2", to: "imum: 3", table: `cpu-z1 +cpu +scale +2 -> 3`},
		"a typo":          {from: "region:", to: "regoin: x\n  region:", table: `unchanged`, message: "unknown field spec.regoin"},
		"another type":    {from: "type: sim", to: "type: aws", message: `has spec.type "aws"`, code: 1},
		"another kind":    {from: "kind: Worker", to: "kind: Shoot", message: "standard input holds 0 Workers", code: 1},
		"no namespace":    {from: "namespace:", to: "generateName:", message: "set metadata.namespace", code: 1},
		"a mistyped name": {from: "name: worker", to: "name: wrker", message: "this seed has no Worker " + namespace + "/wrker", code: 1},
		"a repeated key":  {from: "      version: 1.0.0", to: "      version: 2.0.0\n      version: 1.0.0", message: "already set", code: 1},
		"a wrong number":  {from: "maximum: 2", to: "maximum: two", message: "spec.pools.maximum", code: 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, sh := running(t)
			sh.stdin = manifestOf(t, r.Worker())
			require.Contains(t, sh.stdin, c.from)
			sh.stdin = strings.ReplaceAll(sh.stdin, c.from, c.to)
			got := sh.run(c.code, "plan -f -")
			assert.Regexp(t, c.table, got.out)
			assert.Contains(t, got.err, c.message)
			assert.Equal(t, c.message == "", got.err == "", got.err)
			sh.run(c.code%3, "plan --file -")
			assert.Empty(t, r.Writes())
		})
	}
}

func TestPlanCannotClearAProviderWithoutAPreview(t *testing.T) {
	r := rig.New(t, rig.Pool("cpu", 1, 1, "a"))
	sh := newShell(t, r.Client)
	sh.provider.NewFactory = func(c client.Client) delegate.Factory {
		return pools.NewFactory(c, func(context.Context, *pools.Zone[struct{}]) (struct{}, error) { return struct{}{}, nil },
			pools.WithHooks(pools.Hooks{PreReconcile: func(context.Context, *extensionsv1alpha1.Worker, *delegate.Cluster) error { return nil }}))
	}
	r.Factory = sh.provider.NewFactory(r.Client)
	serve(r)
	assert.Contains(t, sh.run(3, "plan").out, "unknown")
}

// addWorker reconciles a further Worker in the rig's seed, and then applies the edit.
func addWorker(r *rig.Rig, n int, edit func(*extensionsv1alpha1.WorkerSpec)) {
	ctx, worker := r.T.Context(), actuatortest.NewWorker(provider.Type, rig.Pool("cpu", 1, 1, "a"))
	worker.Namespace = fmt.Sprintf("shoot--%d", n)
	worker.Spec.SecretRef.Namespace = worker.Namespace
	cluster := actuatortest.NewCluster(worker)
	require.NoError(r.T, r.Seed.Host(ctx, worker.Namespace, actuatortest.NewCloud()))
	require.NoError(r.T, actuatortest.Install(ctx, r.Client, worker, cluster))
	require.NoError(r.T, actuator.New(r.Client, provider.NewFactory(r.Client)).Reconcile(ctx, logr.Discard(), worker, cluster))
	rig.Edit(r, worker, func(w *extensionsv1alpha1.Worker) { edit(&w.Spec) })
}

func TestOneBrokenWorkerHidesNoOther(t *testing.T) {
	r, sh := running(t)
	addWorker(r, 1, func(s *extensionsv1alpha1.WorkerSpec) {
		s.Pools[0].ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"spto":true}`)}
	})
	addWorker(r, 2, func(s *extensionsv1alpha1.WorkerSpec) { s.Type = "other" })
	got := sh.run(1, "plan -A")
	assert.Contains(t, got.out, "shoot--1/worker\nNo plan: ")
	assert.Contains(t, got.out, "2 Workers: 0 would lose or roll nodes, 0 would change otherwise, 1 unchanged, 1 without a plan")

	addWorker(r, 3, func(s *extensionsv1alpha1.WorkerSpec) { s.Pools[0].Volume.Size = "80Gi" })
	type plan struct {
		Namespace, Error string
		Rolls            bool
	}
	plans := items[plan](sh, 3, "plan -A")
	assert.Contains(t, plans[0].Error, "spto")
	assert.Equal(t, []plan{{Namespace: "shoot--3", Rolls: true}, {Namespace: namespace}}, plans[1:])
}

func TestAllNamespacesListsEachKindOnce(t *testing.T) {
	r, sh := running(t)
	for n := range 3 {
		addWorker(r, n, func(*extensionsv1alpha1.WorkerSpec) {})
	}
	sh.provider.NewFactory = func(client.Client) delegate.Factory { return provider.NewFactory(r.Client) }
	for line, code := range map[string]int{"plan -A": 0, "status -A": 0, "check -A": 3} {
		r.Calls()
		sh.run(code, line)
		counts := map[string]int{}
		for _, call := range r.Calls() {
			counts[call.Kind]++
			assert.Equal(t, "list", call.Verb, line)
			assert.Equal(t, 1, counts[call.Kind], "%s: %s", line, call.Kind)
		}
		assert.Contains(t, counts, "Machine")
	}
}

func TestPlanDropsNoInput(t *testing.T) {
	r, sh := running(t)
	unchanged := filepath.Join(t.TempDir(), "unchanged.yaml")
	require.NoError(t, os.WriteFile(unchanged, []byte(manifestOf(t, r.Worker())+"---\nkind: Cluster\n"), 0o600))
	sh.stdin = strings.ReplaceAll(manifestOf(t, r.Worker()), "50Gi", "80Gi")
	assert.Contains(t, sh.run(3, "plan -f - -f "+unchanged).err, "(Cluster) is ignored")
	sh.run(1, "plan --filename=")
}

func TestPlanShowsADeploymentThatIsBeingDeleted(t *testing.T) {
	r, sh := running(t)
	deleteDeployment(r)
	assert.Contains(t, sh.run(3, "plan").out, "2 machines would be deleted")
}
