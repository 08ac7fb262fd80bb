package main

import (
	"strings"
	"testing"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/workerkit/workerkit/internal/rig"
)

func running(t *testing.T) *rig.Rig {
	t.Helper()
	r := rig.Running(t, rig.Pool("cpu", 2, 2, "a"))
	r.StoreCluster()
	r.Calls() // Forgets those of the Reconcile.
	return r
}

// editedManifest returns the stored Worker as YAML, with one text replaced.
func editedManifest(t *testing.T, r *rig.Rig, from, to string) string {
	t.Helper()
	worker := r.Worker()
	worker.SetGroupVersionKind(extensionsv1alpha1.SchemeGroupVersion.WithKind(extensionsv1alpha1.WorkerResource))
	text, err := yaml.Marshal(worker)
	require.NoError(t, err)
	require.Contains(t, string(text), from)
	return strings.ReplaceAll(string(text), from, to)
}

func TestPlanOfAStoredWorker(t *testing.T) {
	r := running(t)
	var out strings.Builder
	require.NoError(t, (&planCommand{key: r.Key}).print(t.Context(), r.SDK(), streams{out: &out}))
	assert.Regexp(t, `cpu-z1 +cpu +unchanged +2`, out.String())
	assert.Empty(t, r.Writes())

	missing := planCommand{key: client.ObjectKey{Namespace: r.Key.Namespace, Name: "typo"}}
	assert.ErrorContains(t, missing.print(t.Context(), r.SDK(), streams{out: &out}), "reading Worker "+missing.key.String())
}

func TestPlanOfAFile(t *testing.T) {
	for name, tc := range map[string]struct{ from, to, table, warning, refusal string }{
		"a larger disk":  {from: "50Gi", to: "80Gi", table: `cpu-z1 +cpu +roll`},
		"more machines":  {from: "imum: 2", to: "imum: 3", table: `cpu-z1 +cpu +scale +2 -> 3`},
		"a typo":         {from: "region:", to: "regoin: x\n  region:", table: `unchanged`, warning: "unknown field spec.regoin"},
		"another type":   {from: "type: sim", to: "type: aws", refusal: `has spec.type "aws"`},
		"another kind":   {from: "kind: Worker", to: "kind: Shoot", refusal: "standard input holds 0 Workers"},
		"no namespace":   {from: "namespace:", to: "generateName:", refusal: "set metadata.namespace"},
		"a wrong number": {from: "maximum: 2", to: "maximum: two", refusal: "spec.pools[0].maximum"},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t)
			var out, warnings strings.Builder
			in := strings.NewReader(editedManifest(t, r, tc.from, tc.to))
			err := (&planCommand{file: "-"}).print(t.Context(), r.SDK(), streams{in, &out, &warnings})
			assert.Empty(t, r.Writes())
			if tc.refusal != "" {
				require.ErrorContains(t, err, tc.refusal)
				assert.Empty(t, out.String())
				return
			}
			require.NoError(t, err)
			assert.Regexp(t, tc.table, out.String())
			assert.Equal(t, tc.warning == "", warnings.Len() == 0, "warnings: %s", &warnings)
			assert.Contains(t, warnings.String(), tc.warning)
		})
	}
}
