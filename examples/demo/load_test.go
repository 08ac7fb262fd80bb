package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/workerkit/workerkit/internal/manifest"
)

// bareWorker has only what no landscape can supply. Tests append to its pool.
const bareWorker = `apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: lab
  namespace: shoot--team--lab
spec:
  type: basement
  region: south
  pools:
  - name: main
    machineType: tiny
    machineImage: {name: lab-os, version: "7.1"}
    minimum: 2
    maximum: 4
`

func edited(oldNew ...string) string {
	return strings.NewReplacer(oldNew...).Replace(bareWorker)
}

func readDump(t *testing.T) string {
	t.Helper()
	dump, err := os.ReadFile("testdata/dump.yaml")
	require.NoError(t, err)
	return string(dump)
}

func loadText(t *testing.T, text string) (*shoot, error) {
	t.Helper()
	file, err := manifest.Parse("in.yaml", strings.NewReader(text))
	require.NoError(t, err)
	return load(file)
}

func TestLoadReportsEveryStandIn(t *testing.T) {
	s, err := loadText(t, edited("  namespace: shoot--team--lab\n", "")+"    updateStrategy: AutoInPlaceUpdate\n    userData: aGk=\n")

	require.NoError(t, err)
	notes := strings.Join(s.notes, "\n")
	for _, want := range []string{
		"ignored: spec.pools[0].userData", "stand-in: namespace", "stand-in: zone south-a", "stand-in: node-agent secret name",
		"stand-in: node template", "stand-in: maxSurge", "stand-in: credentials secret", "stand-in: user-data secret",
		"stand-in: Cluster", "stand-in: Kubernetes version",
	} {
		assert.Contains(t, notes, want)
	}
}

func TestLoadLeavesACompleteWorkerAlone(t *testing.T) {
	s, err := loadText(t, builtInWorker)

	require.NoError(t, err)
	assert.NotRegexp(t, "ignored|for pool", strings.Join(s.notes, "\n"))
}

func TestLoadStartsADumpAfresh(t *testing.T) {
	s, err := loadText(t, readDump(t))

	require.NoError(t, err)
	assert.Zero(t, s.worker.Status)
	assert.Empty(t, s.worker.Annotations)
	assert.Empty(t, s.worker.Finalizers)
	assert.Nil(t, s.worker.DeletionTimestamp)
	assert.Equal(t, "shoot--old--name", s.cluster.Shoot.Status.TechnicalID)
	assert.Equal(t, "1.33.2", *s.worker.Spec.Pools[1].KubernetesVersion)
	notes := strings.Join(s.notes, "\n")
	for _, want := range []string{"server metadata", "hibernation", "failed last operation", "force-deletion", "status.gardener.version", "yours are not used"} {
		assert.Contains(t, notes, want)
	}
	assert.NotContains(t, notes, "stand-in: Cluster")
}

func TestLoadRefuses(t *testing.T) {
	var zones []string
	for i := range maxDeployments + 1 {
		zones = append(zones, fmt.Sprint("zone-", i))
	}
	pool := bareWorker[strings.Index(bareWorker, "  - name"):]

	for name, tc := range map[string]struct{ text, want string }{
		"no Worker":          {"kind: Shoot\n---\nkind: Secret\n", `in.yaml holds no Worker, only kind "Secret", kind "Shoot"; get one`},
		"two Workers":        {bareWorker + "---\n" + edited("name: lab\n", "name: shop\n"), "document 2 (Worker shop)"},
		"another API":        {edited("extensions.gardener.cloud", "jobs.example.com"), "write extensions.gardener.cloud/v1alpha1"},
		"no name":            {edited("  name: lab\n", ""), "metadata.name: Required"},
		"no type":            {edited("  type: basement\n", ""), "spec.type: Required"},
		"no pool":            {edited(pool, ""), "spec.pools: Required"},
		"empty pool":         {edited(pool, "  -\n"), "spec.pools[0].name: Required"},
		"same pool twice":    {bareWorker + pool, `spec.pools[1].name: Duplicate value: "main"`},
		"pool name":          {edited("name: main", "name: Main_Pool"), "spec.pools[0].name: Invalid"},
		"no image":           {edited("name: lab-os, ", ""), "machineImage.name: Required"},
		"unquoted version":   {edited(`"7.1"`, "7.10"), "machineImage.version of type string"},
		"misspelt minimum":   {edited("minimum", "min"), "minimum: Required"},
		"negative minimum":   {edited("minimum: 2", "minimum: -2"), "must not be negative"},
		"maximum too low":    {edited("maximum: 4", "maximum: 1"), "at least the minimum, 2"},
		"too many machines":  {edited("minimum: 2", "minimum: 2000000000", "maximum: 4", "maximum: 2000000000"), "lower them"},
		"too many zones":     {bareWorker + "    zones: [" + strings.Join(zones, ",") + "]\n", "remove some"},
		"same zone twice":    {bareWorker + "    zones: [a, a]\n", "zones[1]: Duplicate"},
		"surge in words":     {bareWorker + "    maxSurge: half\n", "maxSurge: Invalid"},
		"absurd surge":       {bareWorker + "    maxSurge: 2147483647\n", "maxSurge: Invalid"},
		"no room to roll":    {bareWorker + "    maxSurge: 0%\n", "no machine can be updated"},
		"unknown strategy":   {bareWorker + "    updateStrategy: Recreate\n", "AutoRollingUpdate"},
		"Kubernetes version": {bareWorker + "    kubernetesVersion: latest\n", "kubernetesVersion: Invalid"},
		"broken Cluster":     {bareWorker + "---\nkind: Cluster\nmetadata: {name: shoot--team--lab}\nspec: {shoot: 3}\n", "leave the Cluster out"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := loadText(t, tc.text)

			assert.ErrorContains(t, err, "in.yaml")
			assert.ErrorContains(t, err, tc.want)
		})
	}
}
