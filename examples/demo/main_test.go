package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	silenceLogs()
	os.Exit(m.Run())
}

func demo(ctx context.Context, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, err strings.Builder
	code = run(ctx, args, console{strings.NewReader(stdin), &out, &err})
	return code, out.String(), err.String()
}

func TestDefaultRunTellsEachStep(t *testing.T) {
	t.Parallel()

	code, stdout, stderr := demo(t.Context(), "")

	require.Zero(t, code, stderr)
	assert.Empty(t, stderr)
	assert.Regexp(t, `(?s)1\. Create.*5 MachineDeployments, 5 Machines`+
		`.*2\. Roll.*5 VMs created, 5 deleted, 5 running`+
		`.*3\. Move.*0 VMs created, 0 deleted, 5 running`+
		`.*4\. Compare.*BEFORE.*AFTER`+
		`.*5\. Lose seed B.*2 VMs created, 0 deleted, 7 running`+
		`.*6\. Recover.*0 VMs created, 0 deleted, 7 running`+
		`.*7\. Delete.*0 VMs created, 7 deleted, 0 running`, stdout)
	assert.Equal(t, 5, strings.Count(stdout, "  kept\n"))
	assert.Equal(t, 2, strings.Count(stdout, "  adopted\n"))
	assert.Equal(t, 5, strings.Count(stdout, " same\n"))
}

func TestUsersWorkersRun(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		text                  string
		deployments, machines int
	}{
		"bare":               {bareWorker, 1, 2},
		"dump":               {readDump(t), 3, 4},
		"minimum 0":          {edited("minimum: 2", "minimum: 0"), 1, 0},
		"maximum 0":          {edited("minimum: 2", "minimum: 0", "maximum: 4", "maximum: 0"), 1, 0},
		"no room to grow":    {edited("maximum: 4", "maximum: 2"), 1, 2},
		"huge maximum":       {edited("maximum: 4", "maximum: 2147483647"), 1, 2},
		"more zones":         {bareWorker + "    zones: [a, b, c]\n", 3, 2},
		"in place":           {bareWorker + "    updateStrategy: AutoInPlaceUpdate\n", 1, 2},
		"manual":             {bareWorker + "    updateStrategy: ManualInPlaceUpdate\n", 1, 2},
		"free-form version":  {edited(`"7.1"`, "nightly"), 1, 2},
		"foreign config":     {bareWorker + "    providerConfig: {tags: [a], spot: {price: 3}}\n", 1, 2},
		"another class":      {bareWorker + "  class: seed\n", 1, 2},
		"distant secret":     {bareWorker + "  secretRef: {name: keys, namespace: vault}\n", 1, 2},
		"Cluster with holes": {bareWorker + "---\nkind: Cluster\nmetadata: {name: shoot--team--lab}\n", 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			code, stdout, stderr := demo(t.Context(), tc.text, "--worker", "-", "--json")

			require.Zero(t, code, stderr)
			const want = `{"deployments":%d,"machines":%d,"move":{"vmsCreated":0,"vmsDeleted":0},"vmsLeft":0}`
			assert.JSONEq(t, fmt.Sprintf(want, tc.deployments, tc.machines), stdout)
			assert.Contains(t, stderr, "stand-in:")
			assert.NotContains(t, stderr, "not-for-printing")
		})
	}
}

func TestCommandLine(t *testing.T) {
	for _, tc := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--help"}, 0, "-worker FILE"},
		{[]string{"--fast"}, 2, "not defined"},
		{[]string{"worker.yaml"}, 2, "write --worker FILE"},
		{[]string{"--worker="}, 2, "give one file"},
		{[]string{"--worker=a", "--worker=b"}, 2, "give one file"},
		{[]string{"--json", "--worker", "absent.yaml"}, 1, "absent.yaml"},
		{[]string{"--json", "--worker", "-"}, 1, "standard input holds no object"},
	} {
		code, stdout, stderr := demo(t.Context(), "", tc.args...)

		assert.Equal(t, tc.code, code, tc.args)
		assert.Empty(t, stdout, tc.args)
		assert.Contains(t, stderr, tc.want)
	}
}

func TestInterruptedRunFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	code, stdout, _ := demo(ctx, "", "--json")

	assert.Equal(t, 1, code)
	assert.Empty(t, stdout)
}
